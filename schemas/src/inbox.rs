//! What a person should know of: results, and whatever waits or has gone wrong.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{NoticeId, PageRequest, RunId, ScheduleId, SessionId, Timestamp};

named! {
    pub enum NoticeKind {
        Result,
        Failure,
        /// A run waits for a person.
        Parked,
        Approval,
        Budget,
        Incident,
    }
}

impl NoticeKind {
    /// Such a notice is listed for as long as its cause stands, and cannot be marked.
    pub fn stands(self) -> bool {
        self >= Self::Approval
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub id: NoticeId,
    pub kind: NoticeKind,
    pub title: String,
    pub text: String,
    /// The dashboard's page for it.
    pub page: String,
    pub schedule_id: Option<ScheduleId>,
    pub run_id: Option<RunId>,
    pub session_id: Option<SessionId>,
    pub is_read: bool,
    pub created_at: Timestamp,
}

/// The caller's own. The first page begins with what stands, and the rest is newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListInbox {
    pub only_unread: bool,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = []))]
pub struct MarkRead {
    /// Without it, all of them.
    pub id: Option<NoticeId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Marked {
    pub marked: u64,
}
