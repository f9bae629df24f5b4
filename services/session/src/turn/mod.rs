//! The turn loop, with no tokio, NATS or clock in it.
//!
//! A [`Session`] is a fold over its log. [`Session::plan`] turns inputs into the next entry, and
//! [`Session::actions`] says what should be happening now. Actions come from the state and not from the step that
//! reached it, so a worker that replays a log knows exactly what its dead predecessor was doing.

mod answer;
mod branch;
mod children;
mod clip;
pub mod compaction;
mod custody;
mod delegation;
mod erasure;
mod fit;
mod fork;
pub mod output;
mod past;
mod perimeter;
pub mod prompt;
pub mod recollection;
mod repeats;
mod replay;
mod running;
mod squeeze;
mod standing;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod transition;
mod view;
pub mod weight;

use std::{sync::Arc, time::Duration};

pub use branch::{Cut, Redo};
pub use custody::Custody;
pub use delegation::last_news;
pub use fit::{Conversation, Fit};
pub use past::Past;
pub(crate) use replay::is_set_aside;
pub use replay::successor_of;
use schemas::{
    ApprovalId, CallId, Problem, QuestionId, TaskId, Timestamp,
    call::ToolOutput,
    event::{OfferedTool, Submission},
    llm::Completion,
    memory::Recollection,
    permissions::Edit,
    session::WakeReason,
};
pub(crate) use state::tasks_in;
pub use state::{Ended, Session, task_of};
pub use transition::IllegalTransition;

/// When a task is stopped.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub model_calls: u32,
    pub tokens: u64,
    pub work: Duration,
    pub repeats: u32,
    /// How many levels of subagents there may be.
    pub depth: u8,
}

/// Work for the session's driver. Each is safe to repeat, and is dropped as soon as the session stops asking for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Action {
    /// Find the tools to offer the next task.
    Prepare {
        task_id: TaskId,
    },
    Think {
        task_id: TaskId,
        round: u32,
    },
    /// Summarise the first `replaces` messages of the history.
    Summarise {
        task_id: TaskId,
        round: u32,
        replaces: usize,
    },
    /// Take a call through the gate, and through the membrane if it has leave.
    Call {
        call_id: CallId,
        round: u32,
    },
    /// Queue [`Session::children_of`] the call.
    Dispatch {
        call_id: CallId,
    },
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Prepared(Vec<OfferedTool>),
    /// No request was sent, since the log must first know what the prompt will hold.
    Recalled(Recollection),
    Replied(Completion),
    /// A reply to a request of this weight.
    Weighed {
        reply: Completion,
        weight: u64,
    },
    /// No request was sent, since [`Conversation::fit`] wants a summary first.
    Crowded {
        replaces: usize,
        forks: bool,
    },
    Summarised {
        reply: Result<Completion, Problem>,
        room: compaction::Room,
    },
    Held {
        approval_id: ApprovalId,
        expires_at: Timestamp,
    },
    Edited(Edit),
    InDoubt,
    Parked {
        question_id: QuestionId,
        expires_at: Timestamp,
    },
    Finished(ToolOutput),
    Dispatched,
    Failed(Problem),
}

#[derive(Debug, Clone)]
pub enum Input {
    /// With `tools`, an idle session starts the task in the same entry that accepts it.
    Task {
        submission: Submission,
        tools: Option<Vec<OfferedTool>>,
    },
    Wake(WakeReason),
    Done(Action, Outcome),
    /// Fails a task whose message keeps failing, whether or not the log has accepted it.
    GiveUp {
        submission: Arc<Submission>,
        reason: Problem,
    },
    /// The time that [`Session::deadline`] named has come.
    Deadline,
}
