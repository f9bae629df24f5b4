//! A session that has moved passes every message on to its successor's driver, unacknowledged. So a crash at any point
//! brings the message back here, and each step is done again or found done.

use kit::fail_point::fail_point;
use schemas::{Problem, SessionId, session::WakeReason};

use super::{Driver, Hold};
use crate::{
    drivers::{self, Parcel},
    report::Report,
    turn::Input,
};

impl Driver {
    pub(super) async fn hand_over(&mut self, to: SessionId) -> Result<(), Problem> {
        self.align_actions();
        if self.holds.is_empty() {
            return Ok(());
        }
        // Before the report, which tells the door where to send this session's tasks.
        self.sessions.settle_successor(&self.session, &to).await?;
        self.report_all().await?;
        fail_point("session.before_hand_over");
        for Hold { delivery, input, strikes, .. } in std::mem::take(&mut self.holds) {
            let input = self.for_successor(input, &to).await?;
            let parcel = Parcel { delivery, input, strikes, entering: None };
            drivers::deliver(&self.sessions, self.session.org().clone(), to.clone(), parcel);
        }
        Ok(())
    }

    pub(super) async fn report_all(&mut self) -> Result<(), Problem> {
        while let Some(done) = self.reports.join_next().await {
            done.map_err(Problem::internal)??;
        }
        let report = Report::of(&self.session, &std::mem::take(&mut self.owed));
        self.withdrawals.extend(report.withdrawal(&self.sessions));
        report.send(self.sessions.clone()).await?;
        while let Some(done) = self.withdrawals.join_next().await {
            done.map_err(Problem::internal)??;
        }
        Ok(())
    }

    /// A message about a task that ended here still goes on, with nothing to say: it may be the one that drives.
    async fn for_successor(&self, input: Input, to: &SessionId) -> Result<Input, Problem> {
        let about = match &input {
            Input::Task { submission, .. } => Some(&submission.task_id),
            Input::Wake(WakeReason::Cancel { task_id, .. }) => Some(task_id),
            _ => None,
        };
        if about.is_some_and(|task| self.session.ended(task).is_some()) {
            return Ok(Input::Wake(WakeReason::Resume));
        }
        let Input::Task { submission, .. } = input else { return Ok(input) };
        if !submission.attachments.is_empty() {
            self.sessions.bequeath(&self.session, to).await?;
        }
        Ok(Input::Task { submission: self.session.readdress(&submission, to), tools: None })
    }
}
