//! Requests to `session`, and the messages that wake a parked one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Audience, CallId, GroupId, LetterId, PageRequest, Problem, SessionId, TaskId, Timestamp,
    delegation::{ChildNews, TaskRef},
    event::SessionState,
    fork::ForkOrigin,
    message::Message,
    perimeter::Labels,
    task::{NewTask, Surface, Task, TaskStatus, Usage},
};

/// Queues a task, and replies once it is stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SubmitTask {
    /// Chosen by the sender, so that a repeated request makes no second task.
    pub id: TaskId,
    /// The id stands for a client's idempotency key, so its use with another body is a conflict.
    pub keyed: bool,
    pub task: NewTask,
    pub surface: Surface,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetTask {
    pub id: TaskId,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListTasks {
    pub status: Option<TaskStatus>,
    pub session_id: Option<SessionId>,
    /// Words that the start of the prompt must all hold, whatever their case and accents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// Created at this time or later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Created before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    pub page: PageRequest,
}

/// The same list, with each task's prompt in place of its answer.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct BrowseTasks {
    pub filter: ListTasks,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskRow {
    pub id: TaskId,
    pub session_id: SessionId,
    pub status: TaskStatus,
    /// The start of its prompt, on one line. Empty if the task was refused unread.
    pub title: String,
    pub usage: Usage,
    pub error: Option<Problem>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

/// Stores the wish to cancel, and replies with the task as it stands. A notice follows when it has ended.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelTask {
    pub id: TaskId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetSession {
    pub id: SessionId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetTranscript {
    pub id: SessionId,
}

/// Most recently used first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListSessions {
    /// Words that the start of one of its prompts must all hold, whatever their case and accents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionSummary {
    pub id: SessionId,
    /// The start of its first prompt.
    pub title: String,
    pub state: SessionState,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Set on a fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<ForkOrigin>,
    /// The conversation has outgrown this session. A task that is sent here goes to that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<SessionId>,
    /// Set on a subagent's session, which lists leave out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_task: Option<TaskId>,
    /// Of all that it has read. The highest counts.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(flatten)]
    pub home: Home,
}

/// What a session is given when it begins, and keeps.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SessionHome")]
pub struct Home {
    /// Without it, the session is private to the organisation's built-in owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Audience>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// Answers the tasks that name no agent. Without it, `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// An evaluation made it, so nothing may go on from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rehearsal: bool,
}

impl SessionSummary {
    pub fn new(id: SessionId, title: String, at: Timestamp) -> Self {
        let (state, origin, moved_to, parent_task, labels, home) = Default::default();
        Self { id, title, state, created_at: at, updated_at: at, origin, moved_to, parent_task, labels, home }
    }
}

/// A session with every message in its log, compacted ones included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    #[serde(flatten)]
    pub session: SessionSummary,
    pub messages: Vec<Message>,
    /// Pass it as `Last-Event-ID` to follow the session from here.
    pub last_event_id: u64,
}

/// Makes a session look again. It carries no authority: a woken call goes through the gate as before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wake {
    pub session_id: SessionId,
    pub reason: WakeReason,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum WakeReason {
    /// The call's approval was decided or has expired, or its effect was resolved.
    Call { call_id: CallId },
    /// The pause that a provider asked for is over.
    Model { until: Timestamp },
    /// Only `session` may send this one.
    Cancel {
        task_id: TaskId,
        created_at: Timestamp,
        /// Must hear of the end, even if the cancel overtakes its task.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<TaskRef>,
        /// The task's, for the same reason.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        visibility: Option<Audience>,
    },
    /// Only `session` may send this one.
    Child(ChildNews),
    /// A person has replayed this dead letter. Only `session` may send it.
    Replay { letter: LetterId },
    /// Carry on with whatever can run.
    Resume,
}

impl WakeReason {
    pub fn cancel(task: &Task) -> Self {
        let Task { id, created_at, parent, visibility, .. } = task.clone();
        Self::Cancel { task_id: id, created_at, parent, visibility }
    }
}
