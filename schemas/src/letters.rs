//! Dead letters: messages that kept failing, and were set aside for a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, LetterId, PageRequest, SessionId, TaskId, Timestamp};

/// How many times a message must fail, with no progress in between, before it is set aside.
pub const MAX_FAILURES: u32 = 5;
/// How much of a message its letter shows. A replay uses all of it.
pub const EXCERPT_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LetterStatus {
    Pending,
    Replayed,
    Discarded,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub id: LetterId,
    pub status: LetterStatus,
    /// The subject that it was queued on, or `outbox.SERVICE` if it could not be sent.
    pub source: String,
    /// The start of the message, as text.
    pub message: String,
    /// Why it last failed.
    pub cause: String,
    pub failures: u32,
    /// The task that failed with it.
    pub task_id: Option<TaskId>,
    pub session_id: Option<SessionId>,
    pub created_at: Timestamp,
    pub decided_by: Option<ActorId>,
    /// The task that carries the work on, after a replay.
    pub replay_task_id: Option<TaskId>,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListDeadLetters {
    pub status: Option<LetterStatus>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetDeadLetter {
    pub id: LetterId,
}

/// A letter is replayed once. A repeat changes nothing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReplayDeadLetter {
    pub id: LetterId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiscardDeadLetter {
    pub id: LetterId,
}

/// Lists an outbox row that cannot be sent. Its service keeps the row, and repeats this to learn what was decided.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReportUnsent {
    pub id: LetterId,
    pub message: String,
    pub cause: String,
}
