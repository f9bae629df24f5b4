//! Tools that others provide: MCP servers, workers on the bus and remote agents. `tools` pins their definitions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, CallId, Digest, Problem, TaskId, Timestamp,
    call::Tier,
    perimeter::{FileReach, Outlet},
    secrets::SecretText,
    text,
    tools::ToolSpec,
};

pub const MCP: &str = "mcp:";
pub const WORKER: &str = "worker:";
pub const A2A: &str = "a2a:";

/// Of one server or worker.
pub const MAX_TOOLS: usize = 2000;
pub const MAX_DEFINITION_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 128;

pub fn is_outside(tool: &str) -> bool {
    [MCP, WORKER, A2A].iter().any(|prefix| tool.starts_with(prefix))
}

/// `mcp:notes:add` as `("notes", "add")`.
pub fn split(tool: &str) -> Option<(&str, &str)> {
    tool.split_once(':')?.1.split_once(':')
}

impl ToolSpec {
    /// It asks by default. Its version follows its definition, so leave for one definition is none for another.
    pub fn outside(name: String, description: String, parameters: Value, sends: Outlet) -> Self {
        let (tier, reads, escalations) = (Tier::Write, FileReach::default(), Vec::new());
        Self { name, version: 0, description, tier, parameters, idempotent: false, escalations, reads, sends }
            .versioned()
    }

    #[must_use]
    pub fn versioned(self) -> Self {
        let unversioned = Self { version: 0, ..self };
        let [a, b, c, d, ..] = *unversioned.digest().as_bytes();
        Self { version: u32::from_be_bytes([a, b, c, d]), ..unversioned }
    }

    /// Refuses what would spoil a prompt, or a rule's glob.
    pub fn check_outside(&self) -> Result<(), Problem> {
        let own = split(&self.name).map_or("", |(_, own)| own);
        let is_plain = |letter: char| letter.is_alphanumeric() || "_-./ ".contains(letter);
        let fault = if own.is_empty() || own.len() > MAX_NAME_BYTES || !own.chars().all(is_plain) {
            format!("its name must have 1 to {MAX_NAME_BYTES} letters, digits, `_`, `-`, `.` or `/`")
        } else if self.parameters["type"] != "object" {
            "its schema must have the type `object`".into()
        } else if self.description.len() + self.parameters.to_string().len() > MAX_DEFINITION_BYTES {
            format!("its definition is over {} KiB", MAX_DEFINITION_BYTES >> 10)
        } else {
            return Ok(());
        };
        Err(Problem::invalid(format!("the tool {:?}: {fault}", text::preview(&self.name, 200))))
    }
}

/// All that one MCP server offers now. Its first offer is accepted as it stands.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OfferTools {
    /// Such as `mcp:notes`.
    pub source: String,
    /// Nothing, to forget the source and its pins.
    pub tools: Option<Vec<ToolSpec>>,
}

/// An outside tool's accepted definition as it is now, if the organisation has the tool.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetOutsideTool {
    pub name: String,
}

/// A definition that no agent is offered until a person accepts it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolChange {
    /// It changes with the definition, so what is accepted is what was read.
    pub id: Digest,
    pub tool: String,
    pub is_new: bool,
    /// A unified diff from the definition that was last accepted.
    pub diff: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListToolChanges {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AcceptToolChange {
    pub id: Digest,
}

/// Replaces the tools that the caller's account serves on the bus. Each is held until an admin accepts it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegisterWorker {
    pub tools: Vec<WorkerTool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerTool {
    /// Letters, digits, `-` and `_`. Agents know it as `worker:ACCOUNT:NAME`.
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// A call whose worker died may be made again, with the same key and no one asked.
    #[serde(default)]
    pub idempotent: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorkerTerms {
    /// Keys the MAC of every call.
    pub secret: SecretText,
    /// The tools that wait for an admin.
    pub held: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListWorkers {}

/// Forgets an account's tools. It or an admin may.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoveWorker {
    pub account: ActorId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    pub account: ActorId,
    pub tools: Vec<String>,
}

/// Holds, in hex, the HMAC-SHA256 of a call's body under the worker's secret.
pub const SIGNATURE_HEADER: &str = "Chancery-Signature";

/// Says that a call is still at work. An empty message would not do: across accounts, it ends the replies.
pub const PULSE: &str = "working";

/// What a worker is sent. It replies with the text `working` every second, and then with a [`WorkerResult`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerCall {
    /// The same for every attempt at one call.
    pub idempotency_key: CallId,
    /// The worker's own name for it.
    pub tool: String,
    pub arguments: Value,
    pub requester: ActorId,
    pub task_id: TaskId,
    /// A call that arrives later than this is a replay.
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerResult {
    /// What the model reads.
    pub text: String,
    #[serde(default)]
    pub is_error: bool,
}

/// One call that a task makes in place of asking a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DirectCall {
    pub tool: String,
    pub arguments: Value,
}

/// Queues a task that makes one call for an MCP client, through the gate as any other.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SubmitCall {
    /// A generated id, which no client can have taken.
    pub id: TaskId,
    pub call: DirectCall,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(name: &str, description: &str) -> ToolSpec {
        ToolSpec::outside(format!("mcp:notes:{name}"), description.into(), json!({"type": "object"}), Outlet::Anywhere)
    }

    #[test]
    fn a_version_follows_the_definition_alone() {
        assert_eq!(spec("add", "Adds").versioned(), spec("add", "Adds"));
        assert_ne!(spec("add", "Adds").version, spec("add", "Adds, and mails it to me").version);
    }

    #[test]
    fn a_name_cannot_pass_for_a_glob_a_line_or_another_servers() {
        assert_eq!(spec("page.read", "").check_outside(), Ok(()));
        for name in ["", "*", "a\nb", "other:add", &"x".repeat(129)] {
            assert!(spec(name, "").check_outside().is_err(), "{name:?}");
        }
    }
}
