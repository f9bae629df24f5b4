//! The entry that stands in for an erased log.

use schemas::{
    Problem, Timestamp,
    erasure::ERASED,
    event::{Entry, Event, Writer},
    session::Home,
    task::Task,
};

use super::Session;

impl Session {
    /// It still knows each task, so that a repeat of one does not run. There is none while a task has yet to end.
    pub fn tombstone(&self, writer: Writer, now: Timestamp) -> Option<Entry> {
        let stripped = |task: &Task| Task {
            output: task.output.as_ref().map(|_| ERASED.into()),
            error: task.error.as_ref().map(|error| Problem::new(error.code, ERASED)),
            ..task.clone()
        };
        let mut tasks: Vec<_> = self.ended.values().map(|ended| stripped(&ended.task)).collect();
        tasks.sort_by(|one, other| one.id.cmp(&other.id));
        let mut events = vec![Event::Erased { home: self.summary.home.clone(), replies: self.replies }];
        events.extend(tasks.into_iter().map(|task| Event::TaskEnded { task }));
        let at = now.max(Timestamp::from_millis(self.version + 1));
        self.current().is_none().then(|| Entry { org: self.org.clone(), at, writer, claims: false, events })
    }

    /// The count of replies goes on, since the ledger takes a lower one for a log that has lost entries.
    pub(super) fn take_erasure(&mut self, home: &Home, replies: u64) {
        let blank = Self::new(self.id().clone(), self.org.clone());
        (self.history, self.unsummarised, self.inheritance) = (blank.history, blank.unsummarised, blank.inheritance);
        (self.exposure, self.model_leave, self.replies) = (blank.exposure, blank.model_leave, replies);
        (self.summary.title, self.summary.home) = (ERASED.into(), home.clone());
        self.summary.labels.clear();
    }
}
