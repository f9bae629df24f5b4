//! The evaluator.

mod rules;

pub use rules::{BLANKET_TIER, Match, Rules};
