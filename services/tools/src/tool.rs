//! What a tool is.

use std::{fmt, future::Future, time::Duration};

use schemars::JsonSchema;
use schemas::call::{Tier, ToolOutput};
use schemas::perimeter::{FileReach, Outlet};
use schemas::questions::Inquiry;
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

    /// Which files' labels its results have.
    const READS: FileReach = FileReach::Nothing;

    /// A tool of the network's tier that does not say is taken to reach any host.
    fn sends(&self) -> Outlet {
        if Self::TIER == Tier::Network { Outlet::Anywhere } else { Outlet::Nowhere }
    }

    /// For a tool whose description depends on the configuration.
    fn description(&self) -> String {
        Self::DESCRIPTION.into()
    }

    fn escalations(&self) -> Vec<Escalation> {
        Vec::new()
    }

    /// An optional argument that this installation cannot honour. It is left out of the schema, and so refused.
    fn withheld_argument(&self) -> Option<&str> {
        None
    }

    /// How long a call may run, in place of `tools.timeout_seconds`.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Says what the call would do. It runs without leave, so it must change nothing.
    fn preview(&self, arguments: Self::Arguments) -> impl Future<Output = anyhow::Result<Plan>> + Send;

    /// Returns an error soon after [`AdmittedCall::stop`] is cancelled, unless the work is done by then.
    /// To wait for a person, it fails with [`Park`].
    fn run(
        &self,
        call: &AdmittedCall,
        arguments: Self::Arguments,
    ) -> impl Future<Output = anyhow::Result<ToolOutput>> + Send;
}

/// Ends an attempt with a question, so that nothing is held while a person thinks. Once the question is answered or has
/// expired, the tool runs again, on any replica, with [`AdmittedCall::resumption`]. It may then ask another.
#[derive(Debug)]
pub(crate) struct Park(pub(crate) Inquiry);

impl fmt::Display for Park {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call needs a person's answer")
    }
}

impl std::error::Error for Park {}

/// Ends an attempt that cannot tell whether it took effect. No outcome is recorded, so the call is treated as after a
/// crash. Without this, the model would read a failure and might do the thing twice.
#[derive(Debug)]
pub(crate) struct Doubt(pub(crate) String);

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; it may have taken effect", self.0)
    }
}

impl std::error::Error for Doubt {}

/// How an attempt ends.
pub(crate) enum Ending {
    Output(ToolOutput),
    Question(Inquiry),
    Doubt(Doubt),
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
