//! The one table that every change of a session's state passes through.

use schemas::event::SessionState;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    TaskStarted,
    CallsMade,
    CallsAnswered,
    /// No open call can move by itself, and a person must act on one or for a subagent.
    CallsParked,
    /// A call can move again, or only subagents are left to wait for.
    CallWoken,
    Overflowed,
    Compacted,
    Answered,
    /// The task goes on in a fork.
    Moved,
    Cancelled,
    Failed,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a session that is {from} cannot take {trigger:?}")]
pub struct IllegalTransition {
    from: SessionState,
    trigger: Trigger,
}

pub(super) fn next(from: SessionState, trigger: Trigger) -> Result<SessionState, IllegalTransition> {
    use SessionState::*;
    Ok(match (from, trigger) {
        (Idle | Error, Trigger::TaskStarted) => Thinking,
        (Thinking | Compacting, Trigger::CallsMade) => ToolWait,
        (Thinking, Trigger::Overflowed) => Compacting,
        (Thinking, Trigger::Answered | Trigger::Moved) => Idle,
        (Compacting, Trigger::Compacted) => Thinking,
        (ToolWait | ApprovalWait, Trigger::CallsAnswered) => Thinking,
        (ToolWait | ApprovalWait, Trigger::CallsParked) => ApprovalWait,
        (ToolWait | ApprovalWait, Trigger::CallWoken) => ToolWait,
        (Thinking | ToolWait | ApprovalWait | Compacting, Trigger::Cancelled) => Idle,
        (Thinking | ToolWait | ApprovalWait | Compacting, Trigger::Failed) => Error,
        _ => return Err(IllegalTransition { from, trigger }),
    })
}
