//! The one table that every change of a session's state passes through.

use schemas::event::SessionState;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    TaskStarted,
    CallsMade,
    CallsAnswered,
    /// No open call can move without a person.
    CallsParked,
    CallWoken,
    Overflowed,
    Compacted,
    Answered,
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
        (Thinking, Trigger::CallsMade) => ToolWait,
        (Thinking, Trigger::Overflowed) => Compacting,
        (Thinking, Trigger::Answered) => Idle,
        (Compacting, Trigger::Compacted) => Thinking,
        (ToolWait, Trigger::CallsAnswered) => Thinking,
        (ToolWait, Trigger::CallsParked) => ApprovalWait,
        (ToolWait | ApprovalWait, Trigger::CallWoken) => ToolWait,
        (Thinking | ToolWait | ApprovalWait | Compacting, Trigger::Cancelled) => Idle,
        (Thinking | ToolWait | ApprovalWait | Compacting, Trigger::Failed) => Error,
        _ => return Err(IllegalTransition { from, trigger }),
    })
}
