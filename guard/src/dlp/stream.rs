//! Redacting a text that is still being written. Its end is held back, since the next piece may complete a match.

use schemas::dlp::DlpAction;

use super::{Scanner, merged, redacted};

/// A match is caught if this much of its start matches already.
const HELD_BYTES: usize = 256;

pub struct Sieve {
    scanner: Scanner,
    text: String,
    /// How much of the text has been let through.
    passed: usize,
    is_blocked: bool,
}

impl Sieve {
    pub fn new(scanner: &Scanner) -> Self {
        let scanner = scanner.only(&[DlpAction::Redact, DlpAction::Block]);
        Self { scanner, text: String::new(), passed: 0, is_blocked: false }
    }

    /// Takes the next piece, and returns what may now be shown. With no rule that changes text, that is the piece.
    pub fn push(&mut self, piece: String) -> String {
        if self.scanner.is_empty() {
            return piece;
        }
        self.text.push_str(&piece);
        self.pass(self.text.floor_char_boundary(self.text.len().saturating_sub(HELD_BYTES)))
    }

    /// The rest, once the text is whole.
    pub fn finish(&mut self) -> String {
        self.pass(self.text.len())
    }

    fn pass(&mut self, mut end: usize) -> String {
        if self.is_blocked || end <= self.passed {
            return String::new();
        }
        let mut spans = merged(self.scanner.spans(&self.text, self.passed));
        while let Some(cut) = spans.iter().find(|span| span.context.start < end && end < span.context.end) {
            end = cut.context.start;
        }
        spans.retain(|span| span.context.end <= end);
        self.is_blocked = spans.iter().any(|span| span.rule.action == DlpAction::Block);
        let start = std::mem::replace(&mut self.passed, end);
        if self.is_blocked { String::new() } else { redacted(&self.text, start..end, &spans) }
    }
}
