//! How a call's arguments raise its tier.

use std::sync::OnceLock;

use regex::Regex;
use schemas::{call::Tier, tools::ToolSpec};
use serde_json::Value;

#[derive(Debug)]
pub(super) struct Tool {
    pub(super) spec: ToolSpec,
    /// One for each escalation. Compiled at first use, since a catalogue is reloaded often and most tools lie idle.
    patterns: OnceLock<Vec<Option<Regex>>>,
}

impl Tool {
    pub(super) fn new(spec: ToolSpec) -> Self {
        Self { spec, patterns: OnceLock::new() }
    }

    /// The call's tier, and the reason if that is above the tool's own.
    pub(super) fn tier_of(&self, arguments: &Value) -> (Tier, Option<&str>) {
        let escalations = &self.spec.escalations;
        let patterns =
            self.patterns.get_or_init(|| escalations.iter().map(|raise| Regex::new(&raise.pattern).ok()).collect());
        let mut highest = (self.spec.tier, None);
        for (raise, pattern) in escalations.iter().zip(patterns) {
            // A pattern that does not compile matches everything, so the mistake costs a question and not a file.
            let applies = |argument| pattern.as_ref().is_none_or(|pattern| matches(pattern, argument));
            if raise.tier > highest.0 && arguments.get(&raise.argument).is_some_and(applies) {
                highest = (raise.tier, Some(raise.reason.as_str()));
            }
        }
        highest
    }
}

fn matches(pattern: &Regex, argument: &Value) -> bool {
    match argument {
        Value::String(text) => pattern.is_match(text),
        Value::Bool(flag) => pattern.is_match(&flag.to_string()),
        Value::Array(items) => items.iter().any(|item| matches(pattern, item)),
        _ => false,
    }
}
