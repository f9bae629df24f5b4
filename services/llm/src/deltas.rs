//! Live text for a session's followers: the first piece at once, then at most 20 messages a second.

use std::{pin::pin, time::Duration};

use bus::Bus;
use schemas::{MessageId, event::Delta, llm::Complete, subject, text};
use tokio::sync::mpsc::UnboundedReceiver;

const INTERVAL: Duration = Duration::from_millis(50);
/// Well inside one bus message.
const MAX_BYTES: usize = 256 * 1024;

pub(crate) struct Deltas<'a> {
    bus: &'a Bus,
    subject: String,
    next: Delta,
    pieces: UnboundedReceiver<String>,
}

impl<'a> Deltas<'a> {
    pub(crate) fn new(bus: &'a Bus, request: &Complete, id: MessageId, pieces: UnboundedReceiver<String>) -> Self {
        let next = Delta { task_id: request.task_id.clone(), message_id: id, offset: 0, text: String::new() };
        Self { bus, subject: subject::session_delta(&request.session_id), next, pieces }
    }

    /// Relays text while `work` runs. What is left when it succeeds goes at once, ahead of the stored reply.
    pub(crate) async fn during<E>(mut self, work: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        let (mut work, mut rest) = (pin!(work), pin!(tokio::time::sleep(INTERVAL)));
        let mut resting = false;
        loop {
            tokio::select! {
                biased;
                done = &mut work => break done?,
                () = &mut rest, if resting => resting = false,
                Some(piece) = self.pieces.recv(), if !resting => {
                    self.send(piece).await;
                    rest.set(tokio::time::sleep(INTERVAL));
                    resting = true;
                }
            }
        }
        self.send(String::new()).await;
        Ok(())
    }

    /// Sends `pending` and whatever has arrived behind it.
    async fn send(&mut self, mut pending: String) {
        pending.extend(std::iter::from_fn(|| self.pieces.try_recv().ok()));
        while !pending.is_empty() {
            let rest = pending.split_off(text::prefix(&pending, MAX_BYTES).len());
            self.next.text = std::mem::replace(&mut pending, rest);
            self.bus.announce(self.subject.as_str(), &self.next).await;
            self.next.offset += self.next.text.len();
        }
    }
}
