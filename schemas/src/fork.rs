//! Sessions that start from another's messages, and tasks that go on from earlier work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    SessionId, TaskId,
    call::{ToolCall, ToolOutput},
    event::Submission,
    message::Message,
    perimeter::Exposure,
    session::Home,
    task::{Surface, Usage},
};

/// Where a fork came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ForkOrigin {
    pub session_id: SessionId,
    /// The conversation outgrew that session. Otherwise a person forked it.
    pub automatic: bool,
    /// The number of the message that the person named, if they named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<usize>,
}

/// The first event of a fork.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forked {
    pub origin: ForkOrigin,
    pub title: String,
    /// What the model had before it at that point: a summary stands for whatever had been compacted.
    pub messages: Vec<Message>,
    /// What was cut when summarising failed, and waits for the next summary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsummarised: Vec<Message>,
    #[serde(default)]
    pub home: Home,
    /// What that session had read.
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub exposure: Exposure,
}

/// The conversation goes on in another session, and so do this task and those queued behind it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub task_id: TaskId,
    pub to: SessionId,
}

/// What a task takes over from earlier work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sequel {
    /// The task whose answer it replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<TaskId>,
    /// Set if the history has its prompt already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<PromptPlace>,
    /// If it makes one of these calls again, it gets the same result and nothing runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<MadeCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PromptPlace {
    /// Counted from 0.
    pub at: usize,
    /// How many messages the history has. With any other number, the prompt is put again.
    pub of: usize,
}

/// A call that ran, or may have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MadeCall {
    pub call: ToolCall,
    pub output: ToolOutput,
}

/// How far a task had come when it moved. Its limits go on counting from here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TaskProgress")]
pub struct Progress {
    pub task_id: TaskId,
    pub usage: Usage,
    pub worked_millis: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFork {
    /// The number of the last message to keep, from 1. A call's results are kept with it. Without it, all are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<usize>,
    /// Who sees the fork: `private` (the default), `team:ID`, `workspace` or `organisation`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<String>,
}

/// Replies once the fork is stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ForkSession {
    /// Chosen by the sender, so that a repeated request makes no second fork.
    pub id: SessionId,
    pub from: SessionId,
    pub fork: NewFork,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRetry {
    /// The task to answer again. Without it, the latest. An earlier one is answered in a fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    /// A model's name, a tier or `auto`. Without it, whatever the task asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// Queues a task that answers an earlier prompt again, and replies once it is stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RetryAnswer {
    /// Of the new task. Chosen by the sender, so that a repeated request makes no second one.
    pub id: TaskId,
    pub session_id: SessionId,
    pub retry: NewRetry,
    pub surface: Surface,
}

/// Lets a fork read the artifacts that its origin can.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InheritArtifacts {
    pub from: SessionId,
    pub to: SessionId,
    /// The tasks that came after the point of the fork.
    pub without: Vec<TaskId>,
}

impl Submission {
    /// Set if the task began in another session. A replay of it copies its submission, but starts afresh.
    pub fn progress(&self) -> Option<&Progress> {
        self.sequel.as_ref()?.progress.as_ref().filter(|progress| progress.task_id == self.task_id)
    }
}
