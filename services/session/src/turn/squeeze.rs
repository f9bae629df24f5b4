//! The steps that make a conversation fit its window.

use schemas::{Problem, TaskId, event::Event, llm::Completion};

use super::{
    compaction,
    running::Turn,
    step::{Step, Stepped},
    transition::Trigger,
};

const MAX_COMPACTIONS_IN_A_ROW: u32 = 3;

impl Step<'_> {
    pub(super) fn compact(&mut self, task_id: TaskId, overflow: &Problem) -> Stepped {
        let turn = self.turn().filter(|turn| turn.compactions < MAX_COMPACTIONS_IN_A_ROW);
        let is_last_try = |turn: &Turn| turn.compactions + 1 == MAX_COMPACTIONS_IN_A_ROW;
        match turn.and_then(|turn| compaction::cut(&self.session.history, turn.prompt_at, is_last_try(turn))) {
            Some(replaces) => {
                self.emit(Event::CompactionStarted { task_id, replaces });
                self.transition(Trigger::Overflowed)
            }
            None => self.fail(overflow.clone()),
        }
    }

    pub(super) fn take_summary(&mut self, task_id: TaskId, replaces: usize, reply: &Completion) -> Stepped {
        let summary = compaction::summary(&self.session.history[..replaces], &reply.text);
        self.emit(Event::Compacted { task_id, summary, usage: reply.usage });
        self.transition(Trigger::Compacted)?;
        self.check_spending()
    }
}
