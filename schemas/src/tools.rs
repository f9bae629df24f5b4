//! Requests to `tools`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    CallId, Digest, OrgId, QuestionId, Timestamp,
    call::{Tier, ToolCall, ToolOutput},
    perimeter::{FileReach, Outlet, is_default},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    pub name: String,
    /// Rises when the same arguments would do something else, which ends the leave given for them.
    pub version: u32,
    pub description: String,
    pub tier: Tier,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Running a call twice leaves the same state as running it once.
    pub idempotent: bool,
    /// Data, not code, so that the gate applies them without trusting the caller or asking `tools`.
    #[serde(default)]
    pub escalations: Vec<Escalation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads: FileReach,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sends: Outlet,
}

/// Raises a call's tier when an argument matches. A boolean is matched as `true` or `false`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Escalation {
    pub argument: String,
    /// A regular expression, found anywhere in the argument.
    pub pattern: String,
    pub tier: Tier,
    /// Completes "This call …", for the approver.
    pub reason: String,
}

impl ToolSpec {
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    /// What leave is bound to. `permissions` and `tools` each work it out for themselves.
    pub fn fingerprint(&self, arguments: &Value, scope: &OrgId, directory: &str) -> Digest {
        Digest::of_json(&json!({
            "tool": self.name,
            "version": self.version,
            "arguments": arguments,
            "scope": scope,
            "directory": directory,
        }))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetCatalogue {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Catalogue {
    /// In a fixed order.
    pub tools: Vec<ToolSpec>,
    /// Where relative paths start.
    pub directory: String,
}

impl Catalogue {
    pub fn find(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetInstructions {}

/// `SOUL.md` and `AGENTS.md` from the first root, where they exist.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instructions {
    pub persona: Option<InstructionFile>,
    pub project: Option<InstructionFile>,
    /// `session` adds these, which `identity` keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<InstructionFile>,
}

pub const MAX_INSTRUCTION_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstructionFile {
    pub name: String,
    /// At most [`MAX_INSTRUCTION_BYTES`].
    pub text: String,
    /// The size of the whole file, if `text` is only its start.
    pub cut_from_bytes: Option<u64>,
}

/// Checks a call and describes it for an approver, without running it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PreviewCall {
    pub tool: String,
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Preview {
    Valid {
        /// One line: what will happen.
        summary: String,
        /// A unified diff, for a call that changes a file.
        diff: Option<String>,
    },
    /// The call could never run, so no one is asked. The reason is for the model.
    Invalid { reason: String },
}

/// Runs a call if the ledger admits it. A repeated request gets the first result.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Execute {
    pub call: ToolCall,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Execution {
    Finished {
        output: ToolOutput,
    },
    /// A person must say what happened. `receipts` wakes the session when one has.
    InDoubt,
    /// The policy has changed since the call was allowed, so it must be decided again.
    Undecided,
    /// The call has asked a person. `receipts` wakes the session when the question is answered or has expired.
    Parked {
        question_id: QuestionId,
        expires_at: Timestamp,
    },
}

/// Stops these calls wherever they are running.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelCalls {
    pub calls: Vec<CallId>,
}
