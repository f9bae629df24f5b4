//! What must hold of any answer that is cut into messages.

use super::{Prose, Style};
use crate::platforms;

/// Each character but white space, with its style.
pub(super) fn ink<'a>(pieces: impl IntoIterator<Item = &'a Prose>) -> Vec<(char, &'a Style)> {
    let runs = pieces.into_iter().flat_map(Prose::runs);
    runs.flat_map(|run| run.text.chars().filter(|letter| !letter.is_whitespace()).map(|letter| (letter, &run.style)))
        .collect()
}

/// The most messages that any platform needs for this Markdown.
///
/// # Panics
/// If a message is blank or past its platform's limit, or any text or style is lost.
pub fn split_answer(markdown: &str) -> usize {
    let prose = Prose::parse(markdown);
    let messages = platforms::LIMITS.map(|(platform, fits)| {
        let pieces: Vec<_> = prose.split(fits).collect();
        assert!(pieces.iter().all(|piece| fits(piece) && !piece.is_blank()), "{platform}");
        assert_eq!(ink(&pieces), ink([&prose]), "{platform}");
        pieces.len()
    });
    messages.into_iter().fold(0, usize::max)
}
