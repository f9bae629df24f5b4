//! Who drives a session.
//!
//! While a session has work, one queued message stays unacknowledged on its behalf, and the log names it. If its
//! holder dies, the broker hands that message to another worker, whose claim fences the first one off. Any other
//! message is written to the log and acknowledged, and the driver picks it up from there.

use std::time::Duration;

use schemas::{
    Timestamp,
    event::{Entry, Writer},
};

use super::{Limits, Session};

/// How long past a task's deadline a silent driver is still believed in.
const GRACE: Duration = Duration::from_secs(60);

/// What the holder of a message must do with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Custody {
    /// Keep it, and perform the session's actions.
    Drive,
    /// Append [`Session::claim`].
    TakeOver,
    /// A later delivery of it has the session, or a message that took it for lost. Let go without acknowledging.
    Yield,
    /// Report what changed under it, then acknowledge it.
    Finish,
}

impl Session {
    pub fn driver(&self) -> Option<&Writer> {
        self.driver.as_ref()
    }

    pub fn custody(&self, holder: &Writer, now: Timestamp, limits: &Limits) -> Custody {
        let Some(driver) = &self.driver else { return Custody::Finish };
        // One claim for each delivery, so that two workers cannot take a session from each other for ever.
        let may_claim = !self.claims.contains(holder);
        if driver == holder {
            Custody::Drive
        } else if driver.input == holder.input {
            if may_claim && holder.delivery >= driver.delivery { Custody::TakeOver } else { Custody::Yield }
        } else if may_claim && now.since(self.driven_at) > limits.work.saturating_add(GRACE) {
            // A live driver would have ended the task by now, so the broker must have lost its message.
            Custody::TakeOver
        } else if self.driven_by.contains(&holder.input) {
            // The message that took over was nobody's duty to keep, so its acknowledgement may be on its way already.
            Custody::Yield
        } else {
            Custody::Finish
        }
    }

    pub fn claim(&self, holder: &Writer, now: Timestamp) -> Entry {
        Entry { org: self.org.clone(), at: now, writer: holder.clone(), claims: true, events: Vec::new() }
    }
}
