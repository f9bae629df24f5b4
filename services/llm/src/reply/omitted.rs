//! The parts of a request that a provider may refuse, and that the call can do without.

use super::Reply;
use crate::failure::{Failure, Kind};

const SCHEMA_WORDINGS: &[&str] =
    &["schema", "response_format", "output_config", "text.format", "mime type", "json mode"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Omitted {
    /// Signatures go stale when anything before them changes.
    pub reasoning: bool,
    /// Each provider takes its own subset of JSON Schema. The prompt has the schema too, and `session` checks it.
    pub output_schema: bool,
}

impl Reply<'_> {
    /// What another attempt should leave out, if that might mend this failure. It is always more than this one did.
    pub(crate) fn to_omit_after(&self, failure: &Failure) -> Option<Omitted> {
        if failure.kind != Kind::Rejected || !failure.declined {
            return None;
        }
        let words = failure.detail.to_lowercase();
        if self.sent.output_schema && SCHEMA_WORDINGS.iter().any(|wording| words.contains(wording)) {
            return Some(Omitted { output_schema: true, ..self.omitted });
        }
        // No provider has a code for a stale signature, and a refused request costs nothing.
        self.sent.reasoning.then_some(Omitted { reasoning: true, ..self.omitted })
    }
}

/// Which of those parts the driver took for its request.
#[derive(Debug, Default)]
pub(super) struct Sent {
    pub reasoning: bool,
    pub output_schema: bool,
}
