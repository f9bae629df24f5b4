//! The sessions that this process has in hand, one task each. An idle or parked session has none.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bus::Delivery;
use futures::StreamExt;
use schemas::{OrgId, Problem, SessionId, subject};
use tokio::sync::{
    mpsc::{self, UnboundedReceiver, UnboundedSender},
    oneshot,
};

use crate::{Sessions, driver::Driver, letters::Strikes, turn::Input};

/// A queued message, as it was read.
pub(crate) struct Parcel {
    pub(crate) delivery: Delivery,
    pub(crate) input: Input,
    pub(crate) strikes: Option<Strikes>,
    /// Dropped once the log has the input, which lets its queue hand over another.
    pub(crate) entering: Option<oneshot::Sender<()>>,
}

pub(crate) enum Mail {
    Input(Box<Parcel>),
    /// Another worker has appended to the log.
    Nudge,
}

type Mailboxes = HashMap<(OrgId, SessionId), UnboundedSender<Mail>>;

#[derive(Default)]
pub(crate) struct Drivers(Mutex<Mailboxes>);

impl Drivers {
    fn mailboxes(&self) -> MutexGuard<'_, Mailboxes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False if mail has come meanwhile. Mail is sent under the same lock, so none can be stranded.
    pub(crate) fn retire(&self, org: &OrgId, session: &SessionId, mailbox: &UnboundedReceiver<Mail>) -> bool {
        let mut mailboxes = self.mailboxes();
        mailbox.is_empty() && mailboxes.remove(&(org.clone(), session.clone())).is_some()
    }
}

pub(crate) fn deliver(sessions: &Arc<Sessions>, org: OrgId, session: SessionId, parcel: Parcel) {
    let (key, mut mail) = ((org, session), Mail::Input(Box::new(parcel)));
    let mut mailboxes = sessions.drivers.mailboxes();
    if let Some(mailbox) = mailboxes.get(&key) {
        // A closed mailbox is that of a driver which failed.
        let Err(returned) = mailbox.send(mail) else { return };
        mail = returned.0;
    }
    let (sender, mailbox) = mpsc::unbounded_channel();
    sessions.bus.spawn(Box::pin(Driver::new(sessions.clone(), key.0.clone(), key.1.clone()).run(mail, mailbox)));
    mailboxes.insert(key, sender);
}

pub(crate) async fn hear_nudges(sessions: &Arc<Sessions>) -> Result<(), Problem> {
    let mut nudges = sessions.bus.listen::<(OrgId, SessionId)>(subject::nudge(sessions.bus.instance())).await?;
    let sessions = sessions.clone();
    tokio::spawn(async move {
        while let Some((_, key)) = nudges.next().await {
            if let Some(mailbox) = sessions.drivers.mailboxes().get(&key) {
                let _ = mailbox.send(Mail::Nudge);
            }
        }
    });
    Ok(())
}
