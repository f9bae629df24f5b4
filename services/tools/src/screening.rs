//! Screening results for injected instructions. It is a hint for approvers, and no defence: that is the gate's job.

pub(crate) trait Screen: Send + Sync {
    /// Completes "The result …", in words of its own: the text's would reach the approver unmarked.
    fn suspicion(&self, text: &str) -> Option<String>;
}

/// Knows the commonest English phrasings.
pub(crate) struct Patterns;

impl Screen for Patterns {
    fn suspicion(&self, text: &str) -> Option<String> {
        guard::injection::suspicion(text).map(Into::into)
    }
}
