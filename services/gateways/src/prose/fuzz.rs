//! What must hold of any answer that is cut into messages.

use super::{Prose, Style};
use crate::platforms;

/// Each character but white space, with its style.
pub(super) fn ink<'a>(pieces: impl IntoIterator<Item = &'a Prose>) -> Vec<(char, &'a Style)> {
    let runs = pieces.into_iter().flat_map(Prose::runs);
    runs.flat_map(|run| run.text.chars().filter(|letter| !letter.is_whitespace()).map(|letter| (letter, &run.style)))
        .collect()
}

/// A limit that a fuzzer's short inputs reach too.
fn is_tiny(piece: &Prose) -> bool {
    piece.runs().iter().map(|run| run.text.len()).sum::<usize>() <= 48
}

/// The most messages that any platform needs for this Markdown.
///
/// # Panics
/// If a message is blank or past its platform's limit, or any text or style is lost.
pub fn split_answer(markdown: &str) -> usize {
    let prose = Prose::parse(markdown);
    let tiny: (&str, platforms::Fits) = ("tiny", is_tiny);
    let messages = platforms::LIMITS.into_iter().chain([tiny]).map(|(platform, fits)| {
        let pieces: Vec<_> = prose.split(fits).collect();
        assert!(pieces.iter().all(|piece| fits(piece) && !piece.is_blank()), "{platform}");
        assert_eq!(ink(&pieces), ink([&prose]), "{platform}");
        pieces.len()
    });
    messages.fold(0, usize::max)
}
