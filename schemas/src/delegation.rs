//! Subagents: tasks that another task has started.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CallId, SessionId, TaskId};

/// Where a child task came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    pub session_id: SessionId,
    pub call_id: CallId,
    /// The child's ancestors, from the task that a person sent down to its parent.
    pub lineage: Vec<TaskId>,
}

/// A call has started children, and waits for them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delegated {
    pub task_id: TaskId,
    pub call_id: CallId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildEnded {
    pub task_id: TaskId,
    pub call_id: CallId,
}
