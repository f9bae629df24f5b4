//! `Idempotency-Key`. The gateway keeps no record of one: it derives the new thing's id from it.

use schemars::JsonSchema;
use schemas::TaskId;

use crate::{Caller, params::HeaderField};

/// For 7 days, a repeat with the same key and body gets the first task, and another body answers 409.
#[derive(JsonSchema)]
pub(crate) struct IdempotencyKey(#[schemars(length(min = 1, max = 255))] pub(crate) String);

impl HeaderField for IdempotencyKey {
    const NAME: &str = "Idempotency-Key";
    const EXPECTED: &str = "1 to 255 ASCII characters";

    fn parse(text: &str) -> Option<Self> {
        (1..=255).contains(&text.len()).then(|| Self(text.into()))
    }
}

/// What an id is derived from, so that a key stands for one request of one person.
pub(crate) fn keyed<'a>(purpose: &'a str, caller: &'a Caller, key: &'a IdempotencyKey) -> [&'a str; 4] {
    [purpose, caller.context.org.as_str(), caller.context.actor.as_str(), &key.0]
}

impl Caller {
    /// The task that an `Idempotency-Key` of theirs stands for.
    pub(crate) fn keyed_task(&self, key: &str) -> TaskId {
        TaskId::derive(&[self.context.org.as_str(), self.context.actor.as_str(), key])
    }
}
