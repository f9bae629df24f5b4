//! Keeping results to a size that a model can take in.

use schemas::{call::ToolOutput, text};

pub(crate) const MAX_RESULT_BYTES: usize = 64 << 10;
/// What a tool that pages for itself may fill. The rest is room for the note on how to read on.
pub(crate) const PAGE_BYTES: usize = MAX_RESULT_BYTES - 512;

/// The last resort, for a tool that does not page for itself.
pub(crate) fn bounded(mut output: ToolOutput) -> ToolOutput {
    let whole = output.text.len();
    if whole > MAX_RESULT_BYTES {
        let shown = text::prefix(&output.text, PAGE_BYTES).len();
        output.text.truncate(shown);
        add_note(&mut output.text, &format!("Cut after {shown} of {whole} bytes. To read on, ask for a smaller part."));
    }
    output
}

/// Adds Chancery's own remark, on a line of its own.
pub(crate) fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}

/// Keeps a name or a summary on one line, whatever it holds.
pub(crate) fn one_line(text: &str) -> String {
    text::escape_controls(text).replace('\n', "\\n")
}

/// Lines, until they fill a page.
#[derive(Default)]
pub(crate) struct Listing {
    text: String,
    is_full: bool,
}

impl Listing {
    pub(crate) fn push(&mut self, line: &str) {
        self.is_full |= self.text.len() + line.len() >= PAGE_BYTES;
        if !self.is_full {
            self.text.extend([line, "\n"]);
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(crate) fn finish(mut self, if_empty: &str, to_read_on: &str) -> String {
        if self.is_full {
            add_note(&mut self.text, &format!("Cut at 64 KiB. To read on, {to_read_on}."));
        } else if self.text.is_empty() {
            add_note(&mut self.text, if_empty);
        }
        self.text
    }
}
