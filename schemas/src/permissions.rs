//! Requests to `permissions`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, ApprovalId, CallId, GrantId, PageRequest, SessionId, TaskId, Timestamp,
    call::{Tier, ToolCall},
};

/// Asks for leave. It is asked again after each wake-up, and then answers with what the person decided.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decide {
    pub call: ToolCall,
}

/// Every verdict has its receipt before it is sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// The reason is for the model.
    Deny {
        reason: String,
    },
    /// The wake-up for its expiry is already stored.
    Held {
        approval_id: ApprovalId,
        expires_at: Timestamp,
    },
}

/// Ends the approvals and the unspent leave of calls whose task has ended. None of them is admitted afterwards.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Withdraw {
    pub calls: Vec<ToolCall>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    /// This call alone.
    Once,
    /// The same call again in this session, for 24 hours.
    Session,
    /// Any call of this tool that is not destructive, until the grant is revoked.
    Always,
    Deny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Denied,
    Expired,
    /// Its task ended first.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: ApprovalId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub call_id: CallId,
    pub tool: String,
    pub arguments: Value,
    pub tier: Tier,
    /// Why the call was held.
    pub reason: String,
    /// What will happen, in one line.
    pub summary: String,
    /// A unified diff, for a call that changes a file.
    pub diff: Option<String>,
    pub requester: ActorId,
    pub status: ApprovalStatus,
    pub decision: Option<Choice>,
    pub decided_by: Option<ActorId>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetApproval {
    pub id: ApprovalId,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListApprovals {
    pub status: Option<ApprovalStatus>,
    pub session_id: Option<SessionId>,
    pub page: PageRequest,
}

/// Fails with `already_decided` unless the approval is pending.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResolveApproval {
    pub id: ApprovalId,
    pub decision: Choice,
    /// The same on each retry of one request, which is therefore no second decision.
    pub ticket: String,
}

/// Standing leave from a `session` or an `always` decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub id: GrantId,
    pub tool: String,
    /// The highest tier that it covers.
    pub tier: Tier,
    /// Set on a grant that covers one exact call in one session.
    pub session_id: Option<SessionId>,
    pub granted_by: ActorId,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// The grants in force, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListGrants {
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RevokeGrant {
    pub id: GrantId,
}
