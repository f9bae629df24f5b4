//! A reply's thinking, and its place among the text and the calls.

use serde::{Deserialize, Serialize};

use crate::{providers::layout::Slot, reply::Reply};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Thought {
    Signed { thinking: String, signature: String },
    Redacted(String),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Layout(pub Vec<Slot<Thought>>);

impl Layout {
    pub(super) fn add_text(&mut self, more: usize) {
        match self.0.last_mut() {
            Some(Slot::Text { bytes, .. }) => *bytes += more,
            _ => self.0.push(Slot::Text { bytes: more, mark: None }),
        }
    }

    pub(super) fn add_thinking(&mut self, more: &str, more_signature: &str) {
        if let Some(Slot::Block(Thought::Signed { thinking, signature })) = self.0.last_mut() {
            thinking.push_str(more);
            signature.push_str(more_signature);
        }
    }

    pub(super) fn keep(mut self, reply: &mut Reply) {
        // Thinking that was cut short has no signature, and would be refused.
        self.0.retain(|slot| !matches!(slot, Slot::Block(Thought::Signed { signature, .. }) if signature.is_empty()));
        if self.0.iter().any(|slot| matches!(slot, Slot::Block(_))) {
            reply.keep_reasoning(&self);
        }
    }
}
