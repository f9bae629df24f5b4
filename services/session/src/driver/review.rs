//! A driver does nothing for a task that is held for review. It lets its message go, and a decision brings another.

use schemas::{Problem, Timestamp, event::Writer};

use super::Driver;
use crate::persist;

impl Driver {
    pub(super) async fn stand_down_if_held(&mut self) -> Result<(), Problem> {
        let (Some(writer), Some(current)) = (self.driving().cloned(), self.session.current()) else { return Ok(()) };
        let (sessions, org, task) = (self.sessions.clone(), self.session.org().clone(), current.task_id.clone());
        if self.free_task.as_ref() == Some(&task) {
            return Ok(());
        }
        if sessions.hold_on(&org, &task).await?.is_some() {
            persist(|| sessions.store.stand_down(&writer.input)).await?;
            // A decision from before that row would have found a driver, and left the session to it.
            if sessions.hold_on(&org, &task).await?.is_some() {
                self.owe(vec![task]);
                self.report_all().await?;
                for hold in self.holds.extract_if(.., |hold| hold.writer == writer).collect::<Vec<_>>() {
                    hold.delivery.ack().await;
                }
                return Ok(());
            }
        }
        self.free_task = Some(task);
        Ok(())
    }

    pub(super) async fn relieve_stood_down(&mut self, writer: &Writer) -> Result<(), Problem> {
        while let Some(driver) = self.session.driver().filter(|driver| driver.input != writer.input)
            && persist(|| self.sessions.store.has_stood_down(&driver.input)).await?
        {
            self.append(&self.session.claim(writer, Timestamp::now())).await?;
        }
        Ok(())
    }
}
