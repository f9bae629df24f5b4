//! Taking work from a durable queue. A delivery stays with its holder for as long as the holder lives.

use std::time::Duration;

use async_nats::{
    Client, HeaderMap, Subject,
    jetstream::{self, consumer::PullConsumer},
};
use bytes::Bytes;
use futures::StreamExt;
use schemas::{Context, Problem, ServiceName, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::mpsc, task::AbortHandle};

use crate::{
    Bus,
    seal::{Binding, Opened, Packet},
    unavailable,
};

/// The one durable consumer of each queue, shared by all replicas.
pub(crate) const CONSUMER: &str = "session";
/// How long after its holder's last sign of life a message goes to another.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(3);
const PROGRESS: Duration = Duration::from_millis(750);

/// Its length is bounded by the consumer's limit on unacknowledged messages.
pub type Queue = mpsc::UnboundedReceiver<Delivery>;

/// Dropping one without [`Delivery::ack`] hands it back after a few seconds.
pub struct Delivery {
    /// The same on every delivery of one message.
    pub id: String,
    /// Counts from 1.
    pub attempt: u64,
    pub subject: String,
    packet: Packet,
    client: Client,
    ack_to: Subject,
    progress: AbortHandle,
}

/// A delivery as it can be stored, seal included.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub id: String,
    attempt: u64,
    subject: String,
    headers: Vec<(String, String)>,
    #[serde(with = "hex")]
    payload: Vec<u8>,
}

/// The queue that a [`Delivery::id`] names, and the message's sequence in it.
pub fn place_in_queue(id: &str) -> (&str, u64) {
    let mut parts = id.split(':');
    (parts.next().unwrap_or_default(), parts.next().and_then(|sequence| sequence.parse().ok()).unwrap_or_default())
}

impl Delivery {
    fn hold(client: &Client, message: &jetstream::Message) -> Option<Self> {
        let (info, ack_to) = (message.info().ok()?, message.reply.clone()?);
        let progress = tokio::spawn(report_progress(client.clone(), ack_to.clone())).abort_handle();
        Some(Self {
            // The time tells apart two messages that got one sequence because the broker lost the first.
            id: format!("{}:{}:{}", info.stream, info.stream_sequence, info.published.unix_timestamp_nanos()),
            attempt: info.delivered.try_into().ok()?,
            subject: message.subject.to_string(),
            // A copy, since the original would keep the connection's whole read buffer for as long as the task runs.
            packet: Packet { payload: Bytes::copy_from_slice(&message.payload), ..Packet::of(message) },
            client: client.clone(),
            ack_to,
            progress,
        })
    }

    /// By the broker's clock.
    pub fn queued_at(&self) -> Timestamp {
        let nanoseconds = self.id.rsplit(':').next().and_then(|time| time.parse::<i64>().ok());
        Timestamp::from_millis(nanoseconds.unwrap_or_default() / 1_000_000)
    }

    /// The bytes as a client sent them.
    pub fn payload(&self) -> &Bytes {
        &self.packet.payload
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let named = self.packet.headers.iter().find(|(key, _)| AsRef::<str>::as_ref(key).eq_ignore_ascii_case(name));
        Some(named?.1.first()?.as_str())
    }

    pub fn keep(&self) -> Kept {
        let (id, attempt, subject) = (self.id.clone(), self.attempt, self.subject.clone());
        let headers = self.packet.headers.iter();
        let headers =
            headers.flat_map(|(name, values)| values.iter().map(|value| (name.to_string(), value.to_string())));
        Kept { id, attempt, subject, headers: headers.collect(), payload: self.packet.payload.to_vec() }
    }

    /// Makes this a later delivery of a message that was kept. Acknowledging it still settles the one that came.
    pub fn stand_for(&mut self, kept: Kept) {
        let mut headers = HeaderMap::new();
        for (name, value) in &kept.headers {
            headers.append(name.as_str(), value.as_str());
        }
        (self.id, self.attempt, self.subject) = (kept.id, kept.attempt + self.attempt, kept.subject);
        self.packet = Packet { headers, payload: kept.payload.into() };
    }

    /// A lost acknowledgement only costs a redelivery, which finds nothing to do.
    pub async fn ack(self) {
        let _ = self.client.publish(self.ack_to.clone(), Bytes::new()).await;
    }

    /// Hands the message back at once.
    pub async fn release(self) {
        let _ = self.client.publish(self.ack_to.clone(), Bytes::from_static(b"-NAK")).await;
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.progress.abort();
    }
}

async fn report_progress(client: Client, ack_to: Subject) {
    loop {
        tokio::time::sleep(PROGRESS).await;
        let _ = client.publish(ack_to.clone(), Bytes::from_static(b"+WPI")).await;
    }
}

impl Bus {
    /// Delivers a stream's messages until the process stops, through any outage of the bus.
    pub fn consume(&self, stream: String) -> Queue {
        let (sender, queue) = mpsc::unbounded_channel();
        let bus = self.clone();
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            while let Err(problem) = bus.pull(&stream, &sender).await {
                tracing::debug!(stream, %problem, "pulling again");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }));
        queue
    }

    async fn pull(&self, stream: &str, sender: &mpsc::UnboundedSender<Delivery>) -> Result<(), Problem> {
        let found = self.jetstream.get_consumer_from_stream(CONSUMER, stream);
        let consumer: PullConsumer =
            tokio::time::timeout(Duration::from_secs(1), found).await.map_err(unavailable)?.map_err(unavailable)?;
        // A short-lived pull, so that a paused replica soon stops being handed messages.
        let pull = consumer.stream().max_messages_per_batch(256).expires(Duration::from_secs(2));
        let mut messages = pull.heartbeat(Duration::from_millis(900)).messages().await.map_err(unavailable)?;
        loop {
            let message = messages.next().await.ok_or_else(|| unavailable("the pull ended"))?.map_err(unavailable)?;
            if let Some(delivery) = Delivery::hold(&self.client, &message)
                && sender.send(delivery).is_err()
            {
                return Ok(());
            }
        }
    }

    /// Reads a message that `sender` queued with [`Bus::enqueue`]. Fails with `forbidden` if anyone else did.
    pub async fn open<T: DeserializeOwned>(
        &self,
        delivery: &Delivery,
        sender: ServiceName,
    ) -> Result<(Context, T), Problem> {
        let from = Binding { peer: sender, subject: &delivery.subject, reply: "" };
        let Opened { context, body } = self.unseal(from, &delivery.packet).await?;
        Ok((context, body))
    }
}
