//! The steps that make a conversation fit its window, and their fold.

use std::sync::Arc;

use schemas::{Code, Problem, TaskId, event::Event, message::Message, task::Usage};

use super::{
    Outcome, Session,
    compaction::{self, MAX_IN_A_ROW, Room},
    running::Turn,
    step::{Step, Stepped},
    transition::Trigger,
};

impl Step<'_> {
    /// For a request that was refused as too long, which an estimate cannot rule out.
    pub(super) fn compact(&mut self, task_id: TaskId, overflow: &Problem) -> Stepped {
        let turn = self.turn().filter(|turn| turn.compactions < MAX_IN_A_ROW);
        let is_last_try = |turn: &Turn| turn.compactions + 1 == MAX_IN_A_ROW;
        match turn.and_then(|turn| compaction::cut(&self.session.history, turn.prompt_at, is_last_try(turn))) {
            Some(replaces) => self.start_compaction(task_id, replaces, false),
            None => self.fail(overflow.clone()),
        }
    }

    pub(super) fn start_compaction(&mut self, task_id: TaskId, replaces: usize, forks: bool) -> Stepped {
        self.emit(Event::CompactionStarted { task_id, replaces, forks });
        self.transition(Trigger::Overflowed)
    }

    /// The turn goes on whether or not there is a summary.
    pub(super) fn take_summary(&mut self, task_id: TaskId, replaces: usize, outcome: &Outcome) -> Stepped {
        let (reply, room) = match outcome {
            Outcome::Summarised { reply, room } => (reply.as_ref(), *room),
            Outcome::Replied(reply) => (Ok(reply), Room::UNKNOWN),
            Outcome::Failed(problem) => (Err(problem), Room::UNKNOWN),
            _ => return self.fail(Problem::internal("a summary had an outcome of another kind")),
        };
        match reply {
            Err(refusal) if refusal.code == Code::ModelRateLimited && self.can_defer(refusal) => {
                return self.defer(task_id, refusal);
            }
            Err(refusal) if refusal.code == Code::NeedsLeave => return self.seek_leave(task_id, refusal),
            Err(refusal) if refusal.code == Code::Halted => return self.fail(refusal.clone()),
            _ => {}
        }
        let written = match reply.map(|reply| reply.text.trim()) {
            Ok("") => Err(Problem::new(Code::InvalidOutput, "the model wrote no summary")),
            written => written.map_err(Problem::clone),
        };
        let Some(conversation) = self.session.conversation() else { return Ok(()) };
        let summary = compaction::summary(&conversation.older(replaces), written.as_ref().ok().copied(), room.summary);
        // After a cut the session stays, since it holds what the next summary needs.
        let forks = written.is_ok() && self.turn().is_some_and(|turn| turn.forks_when_compacted);
        let usage = reply.map(|reply| reply.usage).unwrap_or_default();
        self.emit(Event::Compacted { task_id: task_id.clone(), summary, usage, failure: written.err() });
        self.transition(Trigger::Compacted)?;
        self.check_spending()?;
        if forks { self.move_on(task_id) } else { Ok(()) }
    }
}

impl Session {
    pub(super) fn take_summary(&mut self, summary: &Message, usage: Usage, is_cut: bool) {
        let Some(turn) = &mut self.turn else { return };
        let Some(replaces) = turn.compacting.take() else { return };
        turn.usage += usage;
        turn.round += 1;
        if is_cut {
            let hidden = (0..replaces).filter(|&at| compaction::can_go(&self.history, turn.prompt_at, at));
            compaction::put_by(&mut self.unsummarised, hidden.map(|at| &self.history[at]));
        } else {
            self.unsummarised.clear();
        }
        let mut head = vec![Arc::new(summary.clone())];
        // What the task was asked to do stays word for word.
        if turn.prompt_at < replaces {
            head.push(self.history[turn.prompt_at].clone());
        }
        turn.prompt_at = 1 + turn.prompt_at.saturating_sub(replaces);
        self.history.splice(..replaces, head);
        self.calibration.keep_density();
    }
}
