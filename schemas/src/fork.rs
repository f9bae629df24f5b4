//! Sessions that start from another's messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SessionId, TaskId, message::Message};

/// The first event of a fork.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forked {
    pub from: SessionId,
    pub messages: Vec<Message>,
}

/// The conversation goes on in another session, and so does this task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub task_id: TaskId,
    pub to: SessionId,
}
