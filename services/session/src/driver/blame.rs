//! Which of a driver's messages answers for a failure, and what is done with one that has failed too often.

use std::sync::Arc;

use schemas::{
    Problem, Timestamp,
    event::{Submission, Writer},
    letters::DeadLetter,
    session::WakeReason,
};

use super::{Driver, Hold};
use crate::{
    letters::{self, Remedy, Strikes},
    persist,
    turn::{Input, is_set_aside},
};

impl Driver {
    /// The message that the session's work is done for.
    pub(super) fn lead(&self) -> Option<&Hold> {
        self.holds.iter().find(|hold| self.session.driver() == Some(&hold.writer)).or(self.holds.first())
    }

    pub(super) fn watch<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.sessions.witness.watch(self.suspect(), work)
    }

    pub(super) fn suspect(&self) -> Option<String> {
        letters::suspect(&self.lead()?.delivery)
    }

    /// A message that has moved its session on starts with a clean record.
    pub(super) async fn pardon(&mut self, writer: &Writer) -> Result<(), Problem> {
        if let Some(hold) = self.holds.iter_mut().find(|hold| hold.writer == *writer && hold.strikes.is_some()) {
            let store = &self.sessions.store;
            persist(|| store.clear_strikes(&writer.input)).await?;
            hold.strikes = None;
        }
        Ok(())
    }

    /// Fails the task that the message was working on. The message then drives whatever is queued behind it.
    pub(super) async fn give_up(&mut self, input: &Input, writer: &Writer, strikes: &Strikes) -> Result<(), Problem> {
        self.refresh().await?;
        if self.session.moved_to().is_some() {
            return Ok(());
        }
        let (sessions, org) = (self.sessions.clone(), self.session.org().clone());
        let (store, unchanged) = (sessions.store.of(&org), || Problem::internal(&strikes.cause));
        let delivery = &self.holds.iter().find(|hold| hold.writer == *writer).ok_or_else(unchanged)?.delivery;
        let id = strikes.letter(delivery, "").id;
        // An earlier try may have failed its task already, and the next in line must not take its place.
        let submission = match persist(|| store.remedy(&id)).await? {
            Some(Remedy::Succeed(submission)) => submission,
            _ => self.victim(input, writer).ok_or_else(unchanged)?,
        };
        let letter = DeadLetter {
            task_id: Some(submission.task_id.clone()),
            session_id: Some(submission.session_id.clone()),
            ..strikes.letter(delivery, &submission.prompt)
        };
        let remedy = Remedy::Succeed(submission.clone());
        persist(|| store.file_letter(&letter, &remedy)).await?;
        tracing::error!(letter = %letter.id, task = %submission.task_id, cause = letter.cause, "set a task aside");
        self.commit(&[Input::GiveUp { submission, reason: letters::reason(&letter) }], writer).await?;
        self.pardon(writer).await
    }

    /// Takes the session from a message that was set aside while it drove, since that will not be delivered again.
    /// A task that is shown as failed is not resumed here: it waits for the decision on its letter.
    pub(super) async fn relieve_dead_driver(&mut self, writer: &Writer) -> Result<(), Problem> {
        let (sessions, org) = (self.sessions.clone(), self.session.org().clone());
        while let Some(driver) = self.session.driver().filter(|driver| driver.input != writer.input)
            && let Some(next) = self.session.current()
            && persist(|| sessions.store.strikes(&driver.input)).await?.is_some_and(|strikes| strikes.bar_driver())
            && !persist(|| sessions.store.of(&org).task(&next.task_id)).await?.as_ref().is_some_and(is_set_aside)
        {
            self.append(&self.session.claim(writer, Timestamp::now())).await?;
        }
        Ok(())
    }

    fn victim(&self, input: &Input, writer: &Writer) -> Option<Arc<Submission>> {
        let current = self.session.current().cloned();
        if self.session.driver().is_some_and(|driver| driver.input == writer.input) {
            return current;
        }
        match input {
            Input::Task { submission, .. } => {
                self.session.ended(&submission.task_id).is_none().then(|| Arc::new(submission.clone()))
            }
            Input::Wake(WakeReason::Call { call_id }) => self.session.open_call(call_id).and(current),
            Input::Wake(WakeReason::Model { until }) => {
                current.filter(|_| self.session.deferred_until() == Some(*until))
            }
            Input::Wake(WakeReason::Child(news)) => current.filter(|_| self.session.awaits(&news.child_id)),
            Input::Wake(WakeReason::Cancel { task_id, .. }) => current.filter(|current| current.task_id == *task_id),
            _ => None,
        }
    }
}
