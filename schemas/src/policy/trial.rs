//! Trying policy out: on one call, and on those of the past.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PolicyDraft, PolicyFinding, PolicyRule, PolicyScope, PolicyWarning, Setting};
use crate::{
    ActorId, CallId, GroupId, PageRequest, PolicyName, TaskId, Timestamp,
    call::Tier,
    perimeter::{Exposure, Labels},
    receipts::Decision,
};

/// How many of the latest calls a simulation or a suggestion reads, unless it is told.
pub const USUAL_HISTORY: u32 = 5000;
pub const MAX_HISTORY: u32 = 20_000;

/// What the policy in force makes of a call: a past one by its `call_id`, or one that is described. Nothing is run or
/// recorded, and no grant, approval or outside authority counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainCall {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<CallId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// Whom the agent acts for. By default, the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub person: Option<ActorId>,
    /// Of what the session has read.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Whether it has read untrusted content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub tool: String,
    pub tier: Tier,
    /// The session's highest, with what the call itself reads.
    pub label: String,
    /// The one that decides.
    #[serde(flatten)]
    pub finding: PolicyFinding,
    /// Every rule that has something to say, strictest first.
    pub findings: Vec<PolicyFinding>,
    /// For a past call, what was decided then.
    pub recorded: Option<Outcome>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PolicyOutcome")]
pub struct Outcome {
    pub decision: Decision,
    pub basis: String,
}

/// Checks a draft, and decides the latest calls under the policy in force and again under the draft.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SimulatePolicy {
    /// The draft takes the place of any policy with this name.
    pub name: PolicyName,
    /// Without one, the policy is removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<PolicyDraft>,
    /// How many calls: 5,000 by default, and at most 20,000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Simulation {
    pub replayed: u32,
    /// When the oldest of them was made.
    pub since: Option<Timestamp>,
    pub changed: u32,
    /// The newest 500 of those.
    pub changes: Vec<ChangedCall>,
    pub warnings: Vec<PolicyWarning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedCall {
    pub call_id: CallId,
    pub task_id: TaskId,
    pub at: Timestamp,
    pub requester: ActorId,
    pub agent: String,
    pub tool: String,
    /// The start of their JSON.
    pub arguments: String,
    pub before: Outcome,
    pub after: Outcome,
}

/// The most often approved first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuggestRules {}

/// A rule that would have spared people these approvals, and matches nothing that one of them denied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suggestion {
    pub scope: PolicyScope,
    pub rule: PolicyRule,
    pub approvals: u32,
    pub last_at: Timestamp,
}

/// The calls whose content is kept, newest first. A page may be short and have a `next`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListPastCalls {
    pub call_id: Option<CallId>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastCall {
    pub id: CallId,
    pub task_id: TaskId,
    pub at: Timestamp,
    pub requester: ActorId,
    pub tool: String,
    pub arguments: Value,
    pub setting: Setting,
    pub exposure: Exposure,
    /// The latest. Its basis is empty if an earlier release decided it.
    pub outcome: Outcome,
}
