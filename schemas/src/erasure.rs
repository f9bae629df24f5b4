//! Erasing content. Ids, times, costs and receipts stay.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, CallId, SessionId, TaskId};

/// Stands where erased text was.
pub const ERASED: &str = "(erased)";

/// Erases every session that is private to a person or that they have sent a task to. The wish is stored before any of
/// it is done. Fails with `legal_hold` under one, and with `busy` while a task in those sessions has not ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasePerson {
    pub person: ActorId,
    /// Only count the sessions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Erasure {
    pub person: ActorId,
    /// How many had content.
    pub sessions: u64,
    /// How many of those are still to be erased. That goes on by itself.
    pub pending: u64,
    /// Their memories, and the edges that they made.
    #[serde(default)]
    pub memories: u64,
}

/// The arguments, results, questions and salts of these calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EraseCalls {
    pub calls: Vec<CallId>,
}

/// What approvers were shown of these calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EraseApprovals {
    pub calls: Vec<CallId>,
}

/// The files of these tasks, but for those that another task holds too or a fork has inherited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EraseArtifacts {
    pub session_id: SessionId,
    pub tasks: Vec<TaskId>,
}
