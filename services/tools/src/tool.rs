//! What a tool is.

use std::future::Future;

use schemars::JsonSchema;
use schemas::call::{Tier, ToolOutput};
use schemas::tools::Escalation;
use serde::de::DeserializeOwned;

use crate::membrane::AdmittedCall;

/// An error from either method is a result that the model reads, so it names the cause and the remedy.
pub(crate) trait Tool: Send + Sync + 'static {
    /// Its JSON Schema is what the model is offered, with the fields' doc comments as descriptions.
    type Arguments: DeserializeOwned + JsonSchema + Send;

    const NAME: &str;
    /// Raise it when the same arguments would do something else.
    const VERSION: u32 = 1;
    const DESCRIPTION: &str;
    const TIER: Tier;
    /// Whether a call that a crash interrupted may run again with no one asked.
    const IDEMPOTENT: bool;

    fn escalations(&self) -> Vec<Escalation> {
        Vec::new()
    }

    /// Says what the call would do. It runs without leave, so it must change nothing.
    fn preview(&self, arguments: Self::Arguments) -> impl Future<Output = anyhow::Result<Plan>> + Send;

    /// Returns an error soon after [`AdmittedCall::stop`] is cancelled, unless the work is done by then.
    fn run(
        &self,
        call: &AdmittedCall,
        arguments: Self::Arguments,
    ) -> impl Future<Output = anyhow::Result<ToolOutput>> + Send;
}

/// What an approver is shown.
pub(crate) struct Plan {
    pub(crate) summary: String,
    pub(crate) diff: Option<String>,
}

impl From<String> for Plan {
    fn from(summary: String) -> Self {
        Self { summary, diff: None }
    }
}
