//! Live text for a session's followers: the first piece at once, then at most 20 messages a second. A follower that
//! came late, or missed a piece, asks for a recap and gets the text again from its start.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bus::Bus;
use futures::StreamExt;
use guard::dlp::Sieve;
use schemas::{MessageId, Problem, SessionId, event::Delta, llm::Complete, subject, text};
use tokio::sync::{Notify, mpsc::UnboundedReceiver};

use crate::Llm;

const INTERVAL: Duration = Duration::from_millis(50);
/// Well inside one bus message.
const MAX_BYTES: usize = 256 * 1024;

/// Passes each request for a recap to the session's newest attempt here. One subscription serves them all.
#[derive(Clone, Default)]
pub(crate) struct Recaps(Arc<Mutex<HashMap<SessionId, Arc<Notify>>>>);

impl Recaps {
    pub(crate) async fn listen(bus: &Bus) -> Result<Self, Problem> {
        let requests = bus.listen::<SessionId>(subject::RECAP.into()).await?;
        let (recaps, stopping) = (Self::default(), bus.stopping().clone().cancelled_owned());
        let shared = recaps.clone();
        bus.spawn(requests.take_until(stopping).for_each(move |(_, session)| {
            if let Some(wanted) = shared.attempts().get(&session) {
                wanted.notify_one();
            }
            std::future::ready(())
        }));
        Ok(recaps)
    }

    fn attempts(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<Notify>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Deltas<'a> {
    llm: &'a Llm,
    request: &'a Complete,
    id: MessageId,
    pieces: UnboundedReceiver<String>,
    sieve: Sieve,
    /// As followers may see it.
    text: String,
    /// How much of the text has been announced.
    sent: usize,
    recap: Arc<Notify>,
}

impl<'a> Deltas<'a> {
    pub(crate) fn new(
        llm: &'a Llm,
        request: &'a Complete,
        id: MessageId,
        pieces: UnboundedReceiver<String>,
        sieve: Sieve,
    ) -> Self {
        let recap = Arc::new(Notify::new());
        llm.recaps.attempts().insert(request.session_id.clone(), recap.clone());
        Self { llm, request, id, pieces, sieve, text: String::new(), sent: 0, recap }
    }

    /// Relays text while `work` runs. What is left when it succeeds goes at once, ahead of the stored reply.
    pub(crate) async fn during<E>(mut self, work: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        let (mut work, mut rest) = (pin!(work), pin!(tokio::time::sleep(INTERVAL)));
        let mut resting = false;
        loop {
            tokio::select! {
                biased;
                done = &mut work => match done {
                    Ok(()) => break,
                    Err(error) => {
                        self.withdraw().await;
                        return Err(error);
                    }
                },
                () = &mut rest, if resting => resting = false,
                () = self.recap.notified(), if !resting => self.sent = 0,
                Some(piece) = self.pieces.recv(), if !resting => self.take(piece),
            }
            if self.sent < self.text.len() {
                self.send().await;
                rest.set(tokio::time::sleep(INTERVAL));
                resting = true;
            }
        }
        self.take(String::new());
        self.text += &self.sieve.finish();
        self.send().await;
        Ok(())
    }

    /// Takes a piece, and whatever has arrived behind it.
    fn take(&mut self, mut piece: String) {
        piece.extend(std::iter::from_fn(|| self.pieces.try_recv().ok()));
        self.text += &self.sieve.push(piece);
    }

    /// Followers drop an attempt's text when a later one begins, and the next real one may be minutes away.
    async fn withdraw(&self) {
        if !self.text.is_empty() {
            let task_id = self.request.task_id.clone();
            let blank = Delta { task_id, message_id: MessageId::generate(), offset: 0, text: String::new() };
            self.llm.bus.announce(subject::session_delta(&self.request.session_id), &blank).await;
        }
    }

    async fn send(&mut self) {
        while self.sent < self.text.len() {
            let text = text::prefix(self.text.split_at(self.sent).1, MAX_BYTES).to_owned();
            let (task_id, message_id) = (self.request.task_id.clone(), self.id.clone());
            let delta = Delta { task_id, message_id, offset: self.sent, text };
            self.llm.bus.announce(subject::session_delta(&self.request.session_id), &delta).await;
            self.sent += delta.text.len();
        }
    }
}

impl Drop for Deltas<'_> {
    fn drop(&mut self) {
        let mut attempts = self.llm.recaps.attempts();
        // A later attempt may have taken the place of one that was abandoned.
        if attempts.get(&self.request.session_id).is_some_and(|newest| Arc::ptr_eq(newest, &self.recap)) {
            attempts.remove(&self.request.session_id);
        }
    }
}
