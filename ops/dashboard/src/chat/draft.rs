//! A reply as it is being written. The work and the bytes sent grow in step with its length: whole blocks are sent
//! once, and a long open block is rendered again only when it has grown by a share of itself.

use schemas::{MessageId, TaskId, event::Delta};
use serde::Serialize;

use crate::markdown;

/// An open block up to this size is rendered again with each piece.
const SHORT_BYTES: usize = 2048;
const GROWTH: usize = 16;

#[derive(Default)]
pub(super) struct Draft {
    /// The text after the last whole block.
    open: String,
    /// How much of it was there when it was last rendered.
    rendered: usize,
}

#[derive(Serialize)]
pub(super) struct Stroke {
    task: TaskId,
    message: MessageId,
    /// It replaces any live text that the page has.
    first: bool,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Change {
    /// HTML in place of the open block: what is now whole, and the new open block.
    Blocks { whole: String, open: String },
    /// Plain text for the end of the open block.
    Text { text: String },
}

impl Draft {
    /// Takes an attempt's deltas in order, from offset 0.
    pub(super) fn extend(&mut self, Delta { task_id, message_id, offset, text }: Delta) -> Stroke {
        if offset == 0 {
            *self = Self::default();
        }
        self.open.push_str(&text);
        let change = if self.rendered > SHORT_BYTES && self.open.len() < self.rendered + self.rendered / GROWTH {
            Change::Text { text }
        } else {
            let whole: String = self.open.drain(..markdown::settled(&self.open)).collect();
            self.rendered = self.open.len();
            let whole = if whole.is_empty() { whole } else { markdown::render(&whole).to_string() };
            Change::Blocks { whole, open: markdown::render(&self.open).to_string() }
        };
        Stroke { task: task_id, message: message_id, first: offset == 0, change }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reply_is_shown_once_and_sent_in_bytes_proportional_to_it() {
        for (opening, line) in [("", "Some § words.\n\n"), ("```\n", "let § = words;\n"), ("", "and § on and on ")] {
            let (mut draft, mut offset) = (Draft::default(), 0);
            let (mut sent, mut whole_shown, mut open_shown) = (0, 0, 0);
            let piece = line.repeat(8);
            for (count, text) in std::iter::once(opening).chain(std::iter::repeat_n(&*piece, 300)).enumerate() {
                let (task_id, message_id) = ("t".parse().unwrap(), "m".parse().unwrap());
                let stroke = draft.extend(Delta { task_id, message_id, offset, text: text.into() });
                offset += text.len();
                sent += serde_json::to_string(&stroke).unwrap().len();
                match stroke.change {
                    Change::Blocks { whole, open } => {
                        whole_shown += whole.matches('§').count();
                        open_shown = open.matches('§').count();
                    }
                    Change::Text { text } => open_shown += text.matches('§').count(),
                }
                assert_eq!(whole_shown + open_shown, count * 8);
            }
            assert!(sent < offset * 2 * GROWTH, "{sent} bytes were sent for {offset}");
        }
    }
}
