//! Requests to `receipts` for evidence beyond a whole export: slices, proofs, checkpoints and the alarm.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, CallId, Problem, SessionId, TaskId, Timestamp,
    day::{Day, Days},
    receipts::ReceiptKind,
};

/// Which receipts an auditor wants. All that is given must hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// Written at this time or later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Written before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Who asked, approved, resolved, answered or acted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub person: Option<ActorId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<ActorId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ReceiptKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<CallId>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// From the start of the first day that `since` names to the end of the last that `until` does, in UTC.
    pub fn between(since: Option<&str>, until: Option<&str>, now: Timestamp) -> Result<Self, Problem> {
        let (since, until) = (Days::read("since", since, now)?, Days::read("until", until, now)?);
        let since = since.map(|days| Timestamp::from_millis(days.since.start_millis()));
        let until = until.map(|days| Timestamp::from_millis(days.until.start_millis() + Day::MILLIS));
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err(Problem::invalid("`since` is after `until`"));
        }
        Ok(Self { since, until, ..Self::default() })
    }
}

/// A task's receipts as a slice, followed by the arguments and results that their digests stand for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProveTask {
    pub task_id: TaskId,
    pub session_id: SessionId,
}

/// Replies with one signed line that commits to every chain of every organisation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointInstallation {}

/// Marks a signing key as compromised, for good. The key in use must be replaced first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CompromiseKey {
    pub keyid: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetAlarm {}

/// Accepts the stored receipts as they are. Checks then cover what is written afterwards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClearAlarm {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlarmState {
    /// While there is one, every tool call is refused.
    pub alarm: Option<Alarm>,
    /// When a check of the whole store last ended.
    pub checked_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alarm {
    pub raised_at: Timestamp,
    /// The `serial` of the first broken receipt.
    pub position: u64,
    pub cause: String,
}
