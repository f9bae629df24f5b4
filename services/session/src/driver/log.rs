//! A driver's copy of its session, kept in step with the log: appending, and reading what others have appended.

use std::time::Duration;

use bus::{Appended, LogTail};
use kit::fail_point::fail_point;
use schemas::{
    Code, Problem, Timestamp,
    event::{Entry, Writer},
    subject,
};
use tokio::time::Instant;

use super::Driver;
use crate::{
    persist,
    turn::{Input, task_of},
};

/// How long an entry is offered to a silent log before it is planned afresh.
const STALL: Duration = Duration::from_secs(3);

impl Driver {
    /// The inputs' events are in the log when this returns.
    pub(super) async fn commit(&mut self, inputs: &[Input], writer: &Writer) -> Result<(), Problem> {
        loop {
            // A claim keeps the wait from counting as the task's working time.
            while let Some(driver) = self.driving().filter(|_| self.has_stalled) {
                self.append(&self.session.claim(driver, Timestamp::now())).await?;
            }
            let planned = self.session.plan(inputs, writer, Timestamp::now(), &self.sessions.limits);
            let Some(entry) = planned.map_err(Problem::internal)? else { return Ok(()) };
            if self.append(&entry).await? {
                return self.pardon(writer).await;
            }
        }
    }

    /// False if the log has stalled, or if it had grown. It has then been read, and may turn out to hold this very entry.
    pub(super) async fn append(&mut self, entry: &Entry) -> Result<bool, Problem> {
        let (bus, id) = (self.sessions.bus.clone(), self.session.id().clone());
        let rival = self.session.driver().map(|driver| driver.worker.clone()).filter(|worker| worker != bus.instance());
        fail_point("session.before_append");
        let appended = match bus::retry(STALL, || Box::pin(bus.append(&id, self.sequence, entry))).await {
            Err(problem) if problem.is_transient() || problem.code == Code::Overloaded => {
                self.has_stalled = true;
                if problem.code == Code::Overloaded {
                    self.sessions.room.wait_for_logs(&problem).await;
                }
                return Ok(false);
            }
            appended => appended?,
        };
        fail_point("session.after_append");
        match appended {
            Appended::At(sequence) => {
                (self.sequence, self.checked_at, self.has_stalled) = (sequence, Instant::now(), false);
                crate::measure::appended(entry);
                self.apply(entry)?;
            }
            Appended::Conflict => Box::pin(self.recover()).await?,
        }
        if let Some(rival) = rival {
            bus.announce(subject::nudge(&rival), &(self.session.org(), &id)).await;
        }
        Ok(appended != Appended::Conflict)
    }

    async fn recover(&mut self) -> Result<(), Problem> {
        let expected = self.sequence;
        self.refresh().await?;
        if self.sequence == expected {
            // Nothing newer, so either an append is still on its way to the replicas or the broker has lost the end
            // of the log. Reading it afresh is right in both cases; the ledger keeps an effect from repeating.
            tokio::time::sleep(Duration::from_millis(20)).await;
            self.read_afresh().await?;
        }
        Ok(())
    }

    pub(super) async fn refresh(&mut self) -> Result<(), Problem> {
        let tail = persist(|| Box::pin(self.sessions.bus.read_log(self.session.id(), self.sequence))).await?;
        self.take_tail(&tail)
    }

    pub(super) fn take_tail(&mut self, tail: &LogTail) -> Result<(), Problem> {
        (self.sequence, self.checked_at) = (tail.sequence, Instant::now());
        crate::measure::read(&tail.entries);
        tail.entries.iter().try_for_each(|entry| self.apply(entry))
    }

    fn apply(&mut self, entry: &Entry) -> Result<(), Problem> {
        if entry.org != *self.session.org() {
            return Err(Problem::new(Code::Forbidden, "the session belongs to another organisation"));
        }
        self.session.apply(entry);
        self.memory.note(entry);
        // Whoever wrote it may have died before reporting it, and an acknowledgement from here would end that duty.
        let is_owed = self.holds.iter().any(|hold| hold.writer.input == entry.writer.input);
        self.spans.apply(entry, is_owed);
        if is_owed {
            self.owe(entry.events.iter().filter_map(task_of).cloned().collect());
        }
        Ok(())
    }
}
