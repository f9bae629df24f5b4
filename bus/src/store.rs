//! Publishing to a stream. Everything here returns only once the broker has confirmed storage.

use std::time::Duration;

use async_nats::{
    header::{NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_MESSAGE_ID},
    jetstream::{self, ErrorCode},
};
use bytes::Bytes;
use schemas::{Code, Context, Problem, ServiceName, subject};
use serde::{Deserialize, Serialize};

use crate::{
    Bus,
    seal::{Binding, Envelope, Packet, encode, versioned},
    unavailable,
};

/// The most that one message carries: the broker's 1 MiB, less room for headers.
pub const MAX_INLINE_BYTES: usize = (1 << 20) - 4096;

const BROKER_TIMEOUT: Duration = Duration::from_secs(2);
/// A race lost to a stored message.
const BEATEN: ErrorCode = ErrorCode(10071);
/// A race lost to a message that a cluster has yet to store, and may never.
const CONTESTED: ErrorCode = ErrorCode(10164);
const CONFLICT: [ErrorCode; 2] = [BEATEN, CONTESTED];
/// A cluster has yet to store a message with this id.
const ID_IN_FLIGHT: ErrorCode = ErrorCode(10158);
const FLIGHT_TIME: Duration = Duration::from_millis(250);
/// The stream, the account or the server has no room.
const FULL: [ErrorCode; 3] = [ErrorCode(10077), ErrorCode(10002), ErrorCode(10023)];

pub(crate) enum Stored {
    At(u64),
    Beaten,
    Contested,
}

/// The broker's answer to a publish. The library's type reads it twice, once for each form.
#[derive(Deserialize)]
struct Acknowledgement {
    error: Option<jetstream::Error>,
    seq: Option<u64>,
    #[serde(default)]
    duplicate: bool,
}

impl Acknowledgement {
    fn is_id_in_flight(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.error_code() == ID_IN_FLIGHT)
    }

    /// False if there is any doubt: a write that failed on one node's disk may stand on the others.
    fn is_never_stored(&self) -> bool {
        let Some(error) = &self.error else { return self.duplicate };
        let is_at_limit = FULL.contains(&error.error_code()) && error.to_string().contains("maximum ");
        is_at_limit || CONFLICT.contains(&error.error_code())
    }
}

impl Bus {
    /// Queues a message for `session`. Outside a cluster's outage, the same `id` within two minutes is stored once.
    /// Its `Nats-Msg-Id` starts with `ID#MAC`.
    pub async fn enqueue(
        &self,
        subject: String,
        id: &str,
        context: &Context,
        body: &impl Serialize,
    ) -> Result<(), Problem> {
        let to = Binding { peer: ServiceName::Session, subject: &subject, reply: "" };
        let mut packet = self.seal(to, encode(&Envelope { context, body })?, subject::BODIES_BUCKET).await?;
        packet.headers.insert(NATS_MESSAGE_ID, self.sign_id(to, id)?);
        self.store(subject, packet).await.map(drop)
    }

    /// Stores a plain message, for readers outside Chancery. Its `id` works as in [`Self::enqueue`].
    pub async fn record(&self, subject: String, id: &str, payload: Vec<u8>) -> Result<(), Problem> {
        // The client's own refusal would pass for an outage.
        if payload.len() > MAX_INLINE_BYTES {
            return Err(Problem::new(Code::TooLarge, format!("{} bytes do not fit one message", payload.len())));
        }
        let mut headers = versioned();
        headers.insert(NATS_MESSAGE_ID, id);
        self.store(subject, Packet { headers, payload: payload.into() }).await.map(drop)
    }

    /// Stores a plain message unless its subject has one. Live subscribers get it either way.
    pub async fn record_once(&self, subject: String, content_type: &str, payload: Vec<u8>) -> Result<(), Problem> {
        let mut headers = versioned();
        headers.insert("Content-Type", content_type);
        self.store_once(subject, Packet { headers, payload: payload.into() }).await
    }

    /// The subject has a message when this returns `Ok`.
    pub(crate) async fn store_once(&self, subject: String, packet: Packet) -> Result<(), Problem> {
        match self.store_after(0, subject, packet).await? {
            Stored::Contested => Err(unavailable("an earlier try is still on its way to the replicas")),
            Stored::At(_) | Stored::Beaten => Ok(()),
        }
    }

    /// Sends a plain message to a stream's live subscribers, on a condition that keeps the stream from storing it.
    pub async fn show(&self, subject: String, content_type: &str, payload: Vec<u8>) -> Result<(), Problem> {
        let mut headers = versioned();
        headers.insert("Content-Type", content_type);
        self.store_after(u64::MAX >> 2, subject, Packet { headers, payload: payload.into() }).await.map(drop)
    }

    pub(crate) async fn store_after(&self, last: u64, subject: String, mut packet: Packet) -> Result<Stored, Problem> {
        packet.headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, last.to_string());
        self.store(subject, packet).await
    }

    async fn store(&self, subject: String, mut packet: Packet) -> Result<Stored, Problem> {
        let body = packet.body_at().map(|(bucket, name)| (bucket.to_owned(), name.to_owned()));
        let mut response = self.offer(&subject, &packet).await?;
        if response.is_id_in_flight() {
            tokio::time::sleep(FLIGHT_TIME).await;
            response = self.offer(&subject, &packet).await?;
        }
        // If an election drops a message, its id can stay in flight for two minutes. A duplicate does less harm.
        if let Some(id) = packet.headers.get(NATS_MESSAGE_ID).filter(|_| response.is_id_in_flight()) {
            let fresh = format!("{id}#{:x}", rand::random::<u64>());
            packet.headers.insert(NATS_MESSAGE_ID, fresh);
            response = self.offer(&subject, &packet).await?;
        }
        if let Some((bucket, name)) = body.filter(|_| response.is_never_stored())
            && let Err(problem) = Box::pin(self.erase(&bucket, &name)).await
        {
            tracing::warn!(bucket, name, %problem, "the body of a refused message stays on the disk");
        }
        match response.error {
            None => response.seq.map(Stored::At).ok_or_else(|| unavailable("an acknowledgement has no sequence")),
            Some(error) if error.error_code() == BEATEN => Ok(Stored::Beaten),
            Some(error) if error.error_code() == CONTESTED => Ok(Stored::Contested),
            Some(error) if FULL.contains(&error.error_code()) => {
                Err(Problem::new(Code::Overloaded, format!("the bus has no room: {error}"))
                    .retry_after(Duration::from_secs(5)))
            }
            Some(error) => Err(unavailable(error)),
        }
    }

    async fn offer(&self, subject: &str, packet: &Packet) -> Result<Acknowledgement, Problem> {
        let reply = self.ask_broker(subject.into(), packet.clone()).await?;
        serde_json::from_slice(&reply).map_err(unavailable)
    }

    /// Replaces a body's chunks with one empty message. The library's way needs the right to purge the stream.
    async fn erase(&self, bucket: &str, name: &str) -> Result<(), Problem> {
        let store = self.jetstream.get_object_store(bucket).await.map_err(unavailable)?;
        let chunks = format!("$O.{bucket}.C.{}", store.info(name).await.map_err(unavailable)?.nuid);
        let mut headers = versioned();
        headers.insert("Nats-Rollup", "sub");
        self.ask_broker(chunks, Packet { headers, payload: Bytes::new() }).await.map(drop)
    }

    async fn ask_broker(&self, subject: String, packet: Packet) -> Result<Bytes, Problem> {
        if !self.is_connected() {
            return Err(unavailable("not connected"));
        }
        let request =
            async_nats::Request::new().headers(packet.headers).payload(packet.payload).timeout(Some(BROKER_TIMEOUT));
        Ok(self.client.send_request(subject, request).await.map_err(unavailable)?.payload)
    }
}
