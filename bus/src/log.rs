//! Session logs: conditional appends, and reads that need no consumer.

use std::time::Duration;

use async_nats::{
    header::NATS_SEQUENCE,
    jetstream::{
        message::StreamMessage,
        stream::{self, LastRawMessageErrorKind},
    },
};
use futures::{Stream, StreamExt};
use schemas::{Problem, SessionId, event::Entry, subject};

use crate::{
    Bus,
    seal::{Packet, decode, encode},
    store::Stored,
    unavailable,
};

const BATCH: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    At(u64),
    /// The log has grown. What it gained may be this very entry, from a try whose confirmation was lost.
    Conflict,
}

/// The end of a log.
#[derive(Debug, Default)]
pub struct LogTail {
    pub entries: Vec<Entry>,
    /// What the next append expects, and where the next read starts.
    pub sequence: u64,
}

impl Bus {
    /// Appends if the log still ends at `sequence`, which is 0 for an empty one.
    pub async fn append(&self, session: &SessionId, sequence: u64, entry: &Entry) -> Result<Appended, Problem> {
        let packet = self.pack(encode(entry)?, subject::BODIES_BUCKET).await?;
        Ok(match self.store_after(sequence, subject::session_log(session), packet).await? {
            Stored::At(sequence) => Appended::At(sequence),
            Stored::Beaten | Stored::Contested => Appended::Conflict,
        })
    }

    /// Everything after `sequence`, up to the end as the stream's leader knows it.
    pub async fn read_log(&self, session: &SessionId, sequence: u64) -> Result<LogTail, Problem> {
        self.read_to_end(session, sequence, sequence == 0).await
    }

    /// The same, for a reader that expects more than an entry or two.
    pub async fn read_log_in_batches(&self, session: &SessionId, sequence: u64) -> Result<LogTail, Problem> {
        self.read_to_end(session, sequence, true).await
    }

    async fn read_to_end(&self, session: &SessionId, sequence: u64, in_batches: bool) -> Result<LogTail, Problem> {
        let subject = subject::session_log(session);
        let mut tail = LogTail { entries: Vec::new(), sequence };
        // Batches are quick, but any replica may serve them, so the leader has the last word.
        while in_batches && self.read_batch(&subject, &mut tail).await? == BATCH {}
        let stream = self.jetstream.get_stream_no_info(subject::SESSIONS_STREAM).await.map_err(unavailable)?;
        loop {
            let next = stream.get_first_raw_message_by_subject(&subject, tail.sequence + 1);
            match tokio::time::timeout(READ_TIMEOUT, next).await.map_err(unavailable)? {
                Ok(stored) => {
                    let packet = Packet { headers: stored.headers, payload: stored.payload };
                    self.extend(&mut tail, stored.sequence, &packet).await?;
                }
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => return Ok(tail),
                Err(error) => return Err(unavailable(error)),
            }
        }
    }

    /// One batch of what follows `sequence`. The sequence stays as it was only at the end of the log.
    pub async fn read_log_part(&self, session: &SessionId, sequence: u64) -> Result<LogTail, Problem> {
        let mut part = LogTail { entries: Vec::new(), sequence };
        match self.read_batch(&subject::session_log(session), &mut part).await? {
            0 => self.read_log(session, sequence).await,
            _ => Ok(part),
        }
    }

    /// Overwrites and removes the entries before `sequence`, oldest first, with any bodies that are stored apart.
    pub async fn erase_log_before(&self, session: &SessionId, sequence: u64) -> Result<(), Problem> {
        let subject = subject::session_log(session);
        let stream = self.jetstream.get_stream_no_info(subject::SESSIONS_STREAM).await.map_err(unavailable)?;
        let bodies =
            self.jetstream.get_stream_no_info(format!("OBJ_{}", subject::BODIES_BUCKET)).await.map_err(unavailable)?;
        while let Some(stored) = first(&stream, &subject).await?.filter(|stored| stored.sequence < sequence) {
            if let Some((bucket, name)) = (Packet { headers: stored.headers, payload: stored.payload }).body_at() {
                let store = self.jetstream.get_object_store(bucket).await.map_err(unavailable)?;
                let chunks = format!("$O.{bucket}.C.{}", store.info(name).await.map_err(unavailable)?.nuid);
                while let Some(chunk) = first(&bodies, &chunks).await? {
                    bodies.delete_message(chunk.sequence).await.map_err(unavailable)?;
                }
            }
            stream.delete_message(stored.sequence).await.map_err(unavailable)?;
        }
        Ok(())
    }

    /// Every session that has a log.
    pub async fn list_logs(&self) -> Result<Vec<SessionId>, Problem> {
        let stream = self.jetstream.get_stream_no_info(subject::SESSIONS_STREAM).await.map_err(unavailable)?;
        let mut subjects = stream.info_with_subjects("session.*").await.map_err(unavailable)?;
        let mut sessions = Vec::new();
        while let Some(counted) = subjects.next().await {
            let (subject, _) = counted.map_err(unavailable)?;
            sessions.extend(subject.strip_prefix("session.").and_then(|id| id.parse().ok()));
        }
        Ok(sessions)
    }

    /// Yields after each append. One can be missed, so a follower also reads on a timer.
    pub async fn watch_log(
        &self,
        session: &SessionId,
    ) -> Result<impl Stream<Item = ()> + Send + Unpin + use<>, Problem> {
        Ok(self.client.subscribe(subject::session_stored(session)).await.map_err(unavailable)?.map(drop))
    }

    async fn read_batch(&self, subject: &str, tail: &mut LogTail) -> Result<usize, Problem> {
        let inbox = self.client.new_inbox();
        let mut replies = self.client.subscribe(inbox.clone()).await.map_err(unavailable)?;
        let request = serde_json::json!({
            "seq": tail.sequence + 1, "next_by_subj": subject, "batch": BATCH, "max_bytes": 16 << 20,
        });
        let api = format!("$JS.API.DIRECT.GET.{}", subject::SESSIONS_STREAM);
        self.client.publish_with_reply(api, inbox, request.to_string().into()).await.map_err(unavailable)?;
        let mut count = 0;
        // A status ends the batch, whether it says "no more", "none" or "no responders".
        while let Some(reply) = tokio::time::timeout(READ_TIMEOUT, replies.next()).await.map_err(unavailable)?
            && reply.status.is_none()
        {
            let packet = Packet::of(&reply);
            let sequence = packet.headers.get_last(NATS_SEQUENCE).and_then(|value| value.as_str().parse().ok());
            self.extend(tail, sequence.ok_or_else(|| unavailable("a stored message has no sequence"))?, &packet)
                .await?;
            count += 1;
        }
        Ok(count)
    }

    async fn extend(&self, tail: &mut LogTail, sequence: u64, packet: &Packet) -> Result<(), Problem> {
        if packet.is_ours() {
            tail.entries.push(decode(&self.unpack(packet).await?)?);
        }
        tail.sequence = sequence;
        Ok(())
    }
}

async fn first(stream: &stream::Stream<()>, subject: &str) -> Result<Option<StreamMessage>, Problem> {
    match stream.get_first_raw_message_by_subject(subject, 1).await {
        Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
        found => found.map(Some).map_err(unavailable),
    }
}
