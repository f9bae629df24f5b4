//! Agents: Markdown files with YAML front matter, kept as versions that never change.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Audience, Digest, PageRequest, Timestamp, delegation::Effort};

pub const MAX_AGENT_BYTES: usize = 64 << 10;

/// A handle as it is stored, however it was typed.
pub fn handle(typed: &str) -> String {
    typed.trim().trim_start_matches('@').to_lowercase()
}

/// What a file says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AgentDefinition")]
pub struct Definition {
    pub handle: String,
    pub description: String,
    pub model: Option<String>,
    /// Names or globs.
    pub tools: Vec<String>,
    pub skills: Vec<String>,
    pub knowledge: Vec<String>,
    pub limits: AgentLimits,
    pub persona: String,
}

/// For each task. They can only lower the installation's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentLimits {
    pub model_calls: Option<NonZeroU32>,
    pub tokens: Option<NonZeroU64>,
    pub work_seconds: Option<NonZeroU64>,
}

impl AgentLimits {
    pub fn lower(self, given: Effort) -> Effort {
        Effort {
            model_calls: self.model_calls.map_or(u32::MAX, u32::from).min(given.model_calls),
            tokens: self.tokens.map_or(u64::MAX, u64::from).min(given.tokens),
            work_ms: self.work_seconds.map_or(u64::MAX, u64::from).saturating_mul(1000).min(given.work_ms),
        }
    }
}

/// The version that a task runs. Its log holds this, so no push or rollback reaches it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Charter {
    pub version: u32,
    pub definition: Definition,
}

/// Goes with each call of a registered agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Remit {
    pub version: u32,
    /// The gate denies any tool that matches none of them.
    pub tools: Vec<String>,
    /// The collections that it searches. Without any, all that its person reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub knowledge: Vec<String>,
    /// Names or globs. Without any, all that its person has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub handle: String,
    pub description: String,
    /// The one that new tasks run.
    pub version: u32,
    pub latest_version: u32,
    /// They and admins may change it.
    pub owner: ActorId,
    pub visibility: Audience,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentVersion {
    pub version: u32,
    pub is_current: bool,
    /// The file, with LF line ends and no byte-order mark.
    pub source: String,
    pub digest: Digest,
    pub definition: Definition,
    pub pushed_by: ActorId,
    pub created_at: Timestamp,
}

/// Something wrong with a file, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// From 1.
    pub line: usize,
    pub fault: String,
    pub fix: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}: {}; {}", self.line, self.fault, self.fix)
    }
}

/// Checks a file against the organisation's tools and models, and stores nothing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateAgent {
    /// At most 64 KiB.
    pub source: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// Null unless `errors` is empty.
    pub definition: Option<Definition>,
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

/// Makes a file the current version. One that an earlier version holds already adds none.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushAgent {
    pub source: String,
    /// `private`, `team:ID`, `workspace:ID` or `organisation`. A new agent is private by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<String>,
}

/// Adds a version, and leaves the current one as it is. A new agent is private.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StageAgent {
    pub source: String,
}

/// Makes a stored version the current one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PromoteAgent {
    pub handle: String,
    pub version: u32,
    pub visibility: Option<String>,
}

/// In the order of their handles.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListAgents {
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetAgent {
    pub handle: String,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListAgentVersions {
    pub handle: String,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetAgentVersion {
    pub handle: String,
    /// By default, the current one.
    pub version: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiffAgent {
    pub handle: String,
    /// By default, the one before `to`.
    pub from: Option<u32>,
    /// By default, the current one.
    pub to: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentDiff {
    /// 0 stands for the empty file before the first.
    pub from: u32,
    pub to: u32,
    /// A unified diff.
    pub diff: String,
}

/// Moves the pointer. The version is named, so that a repeat does not move it again.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RollBackAgent {
    pub handle: String,
    pub version: u32,
}

/// No new task can name it. Its versions stay, and a push by its owner brings it back.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RetireAgent {
    pub handle: String,
}
