//! Showing a change to an approver.

use std::time::Duration;

use schemas::text;
use similar::TextDiff;

use crate::output::add_note;

const MAX_DIFF_BYTES: usize = 32 << 10;
/// Comparing takes memory by the line, whatever their length.
const MAX_LINES: usize = 200_000;
/// After this the diff is still true, but no longer the shortest.
const EFFORT: Duration = Duration::from_millis(500);

/// `old` is nothing for a new file. A cut diff says so, since the approver then has not seen the whole change.
pub(crate) fn unified_diff(path: &str, old: Option<&str>, new: &str) -> String {
    if old.into_iter().chain([new]).any(|side| side.matches(['\n', '\r']).nth(MAX_LINES).is_some()) {
        return "[The file has too many lines for a diff. The call's arguments hold the whole change.]".into();
    }
    let changes = TextDiff::configure().timeout(EFFORT).diff_lines(old.unwrap_or_default(), new);
    let mut diff = changes.unified_diff().header(if old.is_some() { path } else { "/dev/null" }, path).to_string();
    let shown = text::prefix(&diff, MAX_DIFF_BYTES).len();
    let hidden = diff.len() - shown;
    if hidden > 0 {
        diff.truncate(shown);
        add_note(&mut diff, &format!("{hidden} more bytes of this diff are not shown."));
    }
    diff
}
