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
use schemas::{Problem, SessionId, event::Entry, partition::Partition, subject};
use tokio::time::timeout;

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
    /// What the next append expects, and where the next read starts: a [position](Partition::position).
    pub sequence: u64,
}

impl LogTail {
    /// The sequence in the partition's stream from which to read on.
    fn next(&self) -> u64 {
        Partition::at(self.sequence).1 + 1
    }
}

impl Bus {
    /// Appends if the log still ends at `sequence`, which is 0 for an empty one.
    pub async fn append(&self, session: &SessionId, sequence: u64, entry: &Entry) -> Result<Appended, Problem> {
        let (home, former) = self.homes(session, sequence).await?;
        for partition in former {
            if !Box::pin(self.read_in(partition, session, 0, false)).await?.entries.is_empty() {
                return Ok(Appended::Conflict);
            }
        }
        let packet = self.pack(encode(entry)?, subject::BODIES_BUCKET).await?;
        Ok(match self.store_after(Partition::at(sequence).1, home.subject(session), packet).await? {
            Stored::At(sequence) => Appended::At(home.position(sequence)),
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
        let (home, former) = self.homes(session, sequence).await?;
        let tail = self.read_in(home, session, sequence, in_batches).await?;
        // Entries say where a log is. A stranger's message moves the sequence too.
        for partition in former.into_iter().filter(|_| tail.entries.is_empty()) {
            let older = Box::pin(self.read_in(partition, session, 0, in_batches)).await?;
            if !older.entries.is_empty() {
                return Ok(older);
            }
        }
        Ok(tail)
    }

    async fn read_in(
        &self,
        partition: Partition,
        session: &SessionId,
        sequence: u64,
        in_batches: bool,
    ) -> Result<LogTail, Problem> {
        let (subject, mut tail) = (partition.subject(session), LogTail { entries: Vec::new(), sequence });
        // Batches are quick, but any replica may serve them, so the leader has the last word.
        while in_batches && self.read_batch(partition, &subject, &mut tail).await? == BATCH {}
        let stream = self.logs_in(partition).await?;
        while let Some(stored) =
            timeout(READ_TIMEOUT, first_from(&stream, &subject, tail.next())).await.map_err(unavailable)??
        {
            let packet = Packet { headers: stored.headers, payload: stored.payload };
            self.extend(&mut tail, partition.position(stored.sequence), &packet).await?;
        }
        Ok(tail)
    }

    /// One batch of what follows `sequence`. The sequence stays as it was only at the end of the log.
    pub async fn read_log_part(&self, session: &SessionId, sequence: u64) -> Result<LogTail, Problem> {
        let (home, former) = self.homes(session, sequence).await?;
        for partition in [home].into_iter().chain(former) {
            let mut part = LogTail { entries: Vec::new(), sequence };
            self.read_batch(partition, &partition.subject(session), &mut part).await?;
            if !part.entries.is_empty() {
                return Ok(part);
            }
        }
        self.read_log(session, sequence).await
    }

    /// Overwrites and removes the entries before `sequence`, oldest first, with any bodies that are stored apart.
    pub async fn erase_log_before(&self, session: &SessionId, sequence: u64) -> Result<(), Problem> {
        let (partition, sequence) = Partition::at(sequence);
        let (stream, subject) = (self.logs_in(partition).await?, partition.subject(session));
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
        let mut sessions = Vec::new();
        for partition in self.layout().await?.partitions() {
            let stream = self.logs_in(partition).await?;
            let mut subjects = stream.info_with_subjects(partition.subject("*")).await.map_err(unavailable)?;
            while let Some(counted) = subjects.next().await {
                let (subject, _) = counted.map_err(unavailable)?;
                sessions.extend(subject.rsplit('.').next().and_then(|id| id.parse().ok()));
            }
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

    /// Where the log is or would begin, and where else it may be. Any sequence but 0 says which partition it is from.
    async fn homes(&self, session: &SessionId, sequence: u64) -> Result<(Partition, Vec<Partition>), Problem> {
        if sequence > 0 {
            return Ok((Partition::at(sequence).0, Vec::new()));
        }
        let mut homes = self.layout().await?.homes(session).into_iter();
        Ok((homes.next().unwrap_or(Partition::FIRST), homes.collect()))
    }

    async fn logs_in(&self, partition: Partition) -> Result<stream::Stream<()>, Problem> {
        self.jetstream.get_stream_no_info(partition.stream()).await.map_err(unavailable)
    }

    async fn read_batch(&self, partition: Partition, subject: &str, tail: &mut LogTail) -> Result<usize, Problem> {
        let inbox = self.client.new_inbox();
        let mut replies = self.client.subscribe(inbox.clone()).await.map_err(unavailable)?;
        let request = serde_json::json!({
            "seq": tail.next(), "next_by_subj": subject, "batch": BATCH, "max_bytes": 16 << 20,
        });
        let api = format!("$JS.API.DIRECT.GET.{}", partition.stream());
        self.client.publish_with_reply(api, inbox, request.to_string().into()).await.map_err(unavailable)?;
        let mut count = 0;
        // A status ends the batch, whether it says "no more", "none" or "no responders".
        while let Some(reply) = timeout(READ_TIMEOUT, replies.next()).await.map_err(unavailable)?
            && reply.status.is_none()
        {
            let packet = Packet::of(&reply);
            let sequence = packet.headers.get_last(NATS_SEQUENCE).and_then(|value| value.as_str().parse().ok());
            let sequence = sequence.ok_or_else(|| unavailable("a stored message has no sequence"))?;
            self.extend(tail, partition.position(sequence), &packet).await?;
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
    first_from(stream, subject, 1).await
}

async fn first_from(
    stream: &stream::Stream<()>,
    subject: &str,
    sequence: u64,
) -> Result<Option<StreamMessage>, Problem> {
    match stream.get_first_raw_message_by_subject(subject, sequence).await {
        Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
        found => found.map(Some).map_err(unavailable),
    }
}
