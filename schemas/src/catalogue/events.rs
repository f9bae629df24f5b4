//! Every event that a client can follow.

#[derive(Debug, Clone, Copy)]
pub struct EventKind {
    pub name: &'static str,
    pub help: &'static str,
}

const fn event(name: &'static str, help: &'static str) -> EventKind {
    EventKind { name, help }
}

/// The kinds of [`crate::event::Event`].
pub const STORED: &[EventKind] = &[
    event("task_accepted", "A task has joined the session, and waits its turn."),
    event("task_started", "The task has begun, with these tools on offer."),
    event(
        "recalled",
        "The task's prompt holds these memories, or must do without any since `memory` is not answering.",
    ),
    event("model_replied", "The model's whole reply, with its calls and usage. It replaces the live text."),
    event("answer_refused", "The answer does not match the task's `output_schema`, and the model is asked once more."),
    event("model_deferred", "The provider asked for a long pause, and the task is parked until then."),
    event("model_resumed", "That pause is over."),
    event("call_held", "A call waits for a person's leave."),
    event("call_edited", "A person changed a held call's arguments, and a new call takes its place."),
    event("call_in_doubt", "No one knows whether a call took effect, and a person must say."),
    event("question_asked", "A call has stopped to ask a person."),
    event("call_woken", "Something about a parked call has changed, so it goes through the gate again."),
    event("call_finished", "A call has its result, which may be a denial or an error."),
    event("compaction_started", "The older part of the history is being summarised."),
    event("compacted", "The summary stands in for that part from now on. With a `failure`, it only marks a cut."),
    event("delegated", "A call has leave to start these subagents, with this share of the task's limits each."),
    event("children_queued", "Those subagents are on the queue, and the call waits for them."),
    event("child_changed", "One of them needs a person, has gone back to work, or has ended."),
    event("forked", "The session starts from these messages of another."),
    event("moved", "The conversation has outgrown the session, and goes on in another."),
    event("leave_sought", "A model's ceiling is below the session's label, so a person is asked."),
    event("erased", "All that came before has been erased."),
    event("task_ended", "The task has completed, failed or been cancelled."),
    event("state_changed", "The session has moved to another state of the turn loop."),
];

pub const DELTA: EventKind = event("delta", "A piece of the reply that the model is writing.");
pub const RESET: EventKind = event("reset", "The live text so far is void: drop it.");
pub const PROBLEM: EventKind = event("problem", "The stream cannot go on. It is the last event.");

/// What a session's stream adds to its log.
pub const LIVE: &[EventKind] = &[DELTA, RESET, PROBLEM];

pub const REQUESTED: EventKind = event("requested", "A call has been put to a person.");
pub const DECIDED: EventKind = event("decided", "The approval is no longer pending, and its `status` says why.");

/// The announcements on `approvals.<session>`.
pub const APPROVALS: &[EventKind] = &[REQUESTED, DECIDED];
