//! A task that was set aside is replayed by a successor, which must not make its calls a second time.

use std::sync::Arc;

use schemas::{
    Code, TaskId,
    call::{ToolCall, ToolOutput},
    llm::ProposedCall,
    task::Task,
};

use super::Session;

/// A call that ran, or may have, with the result that the model was given.
pub(super) type Made = (Arc<ToolCall>, Arc<ToolOutput>);

/// The id of the task that replays this one.
pub fn successor_of(task: &TaskId) -> TaskId {
    TaskId::derive(&["replay of", task.as_str()])
}

/// Such a task is shown as failed, but its log may not have ended it.
pub(crate) fn is_set_aside(task: &Task) -> bool {
    task.error.as_ref().is_some_and(|error| error.code == Code::DeadLetter)
}

impl Session {
    /// The result that this call had in a task which the running one replays.
    pub(super) fn result_before_replay(&self, call: &ProposedCall) -> Option<ToolOutput> {
        let inherited = self.inheritance.get(&self.turn.as_ref()?.submission.task_id)?;
        let (_, output) =
            inherited.iter().rfind(|(made, _)| made.tool == call.tool && made.arguments == call.arguments)?;
        Some(ToolOutput::clone(output))
    }
}
