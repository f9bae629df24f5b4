//! The turn loop's part in forks: starting from another session's messages, going on from a prompt that the history
//! has already, and moving out of a session that the conversation has outgrown.

use std::{sync::Arc, time::Duration};

use schemas::{
    SessionId, TaskId,
    event::{Event, OfferedTool, Submission},
    fork::{Forked, MadeCall, Moved},
    message::{Message, Role},
    perimeter::Exposure,
};

use super::{
    Session,
    replay::Made,
    running::Turn,
    step::{Step, Stepped},
    transition::Trigger,
};

impl Step<'_> {
    /// Ends this session, and its successor starts from the history as it stands. A task that the model has replied to
    /// stays where it is, as its calls are on this session's chain of receipts.
    pub(super) fn move_on(&mut self, task_id: TaskId) -> Stepped {
        if self.turn().is_none_or(|turn| !turn.calls.is_empty() || !turn.made.is_empty() || turn.was_refused) {
            return Ok(());
        }
        let to = SessionId::derive(&["after", self.session.org.as_str(), self.session.id().as_str()]);
        self.emit(Event::Moved(Moved { task_id, to }));
        self.transition(Trigger::Moved)
    }
}

impl Session {
    pub fn moved_to(&self) -> Option<&SessionId> {
        self.summary.moved_to.as_ref()
    }

    pub(super) fn take_fork(&mut self, forked: &Forked) {
        self.summary.origin = Some(forked.origin.clone());
        self.summary.title.clone_from(&forked.title);
        self.summary.home = forked.home.clone();
        let untrusted = forked.exposure.untrusted || forked.messages.iter().any(Message::is_tainted);
        self.expose(Exposure { untrusted, ..forked.exposure.clone() });
        self.history = forked.messages.iter().cloned().map(Arc::new).collect();
        self.unsummarised = forked.unsummarised.iter().cloned().map(Arc::new).collect();
    }

    pub(super) fn take_move(&mut self, moved: &Moved) {
        self.summary.moved_to = Some(moved.to.clone());
        self.turn = None;
        self.queue.clear();
    }

    /// Starts a task whose prompt the history has already, and drops any answer to it. False for any other task.
    pub(super) fn resume(&mut self, submission: &Arc<Submission>, tools: &[OfferedTool]) -> bool {
        let Some(sequel) = &submission.sequel else { return false };
        if !sequel.settled.is_empty() {
            let settled = self.settled_for(submission).into_iter().map(into_made).collect();
            self.inheritance.insert(submission.task_id.clone(), settled);
        }
        let is_prompt = |at: usize| self.history.get(at).is_some_and(|message| message.role == Role::User);
        let Some(place) = sequel.place.filter(|place| place.of == self.history.len() && is_prompt(place.at)) else {
            return false;
        };
        let mut turn = Turn::new(submission.clone(), tools, place.at);
        match submission.progress() {
            Some(progress) => {
                (turn.usage, turn.worked) = (progress.usage, Duration::from_millis(progress.worked_millis))
            }
            None => {
                // The calls stay, with their results: what they did is not undone.
                let results = self.history.iter().rposition(|message| message.role == Role::Tool);
                turn.displaced = self.history.split_off(1 + results.unwrap_or(0).max(place.at));
            }
        }
        self.turn = Some(turn);
        true
    }

    /// The calls that a task must not make again: those that it names, and those of a task that it replays.
    pub(super) fn settled_for(&self, submission: &Submission) -> Vec<MadeCall> {
        let mut settled = submission.sequel.as_ref().map(|sequel| sequel.settled.clone()).unwrap_or_default();
        for inherited in self.inheritance.get(&submission.task_id).into_iter().flat_map(|made| made.iter()) {
            if settled.iter().all(|known| known.call.id != inherited.0.id) {
                settled.push(made_call(inherited));
            }
        }
        settled
    }
}

pub(super) fn made_call((call, output): &Made) -> MadeCall {
    MadeCall { call: call.as_ref().clone(), output: output.as_ref().clone() }
}

fn into_made(MadeCall { call, output }: MadeCall) -> Made {
    (Arc::new(call), Arc::new(output))
}
