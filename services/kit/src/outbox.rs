//! Messages that must follow a change to a row. They are written in that row's transaction and sent at least once.
//! A durable timer is such a message with a later due time.

mod stuck;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use schemas::{
    Context, OrgId, Problem, SessionId, Timestamp, letters::LetterStatus, receipts::RecordNote, session::Wake, subject,
};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use self::stuck::{Fate, Stuck};
use crate::{
    fail_point::fail_point,
    params, sql,
    sql::{Database, Json, Transaction},
};

/// A service with an outbox lists this among its migrations.
pub const MIGRATION: &str = "
CREATE TABLE outbox (name TEXT PRIMARY KEY, due_at BIGINT NOT NULL, message TEXT NOT NULL);
CREATE INDEX outbox_by_due_time ON outbox (due_at);";

/// How soon a replica finds what another left behind.
const POLL: Duration = Duration::from_secs(1);
const BATCH: usize = 128;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Outgoing {
    Wake {
        context: Context,
        wake: Wake,
    },
    /// A receipt for the change.
    Note {
        context: Context,
        note: RecordNote,
    },
    /// A stored message for readers outside Chancery. It must fit in one bus message.
    Record {
        subject: String,
        body: serde_json::Value,
    },
}

/// Replaces any unsent message with the same name. Call [`Outbox::flush`] after the commit.
pub async fn put(tx: &mut Transaction, name: &str, due_at: Timestamp, message: &Outgoing) -> Result<(), Problem> {
    let upsert = "INSERT INTO outbox (name, due_at, message) VALUES ($1, $2, $3)
                  ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at, message = excluded.message";
    tx.execute(sql!(upsert, name, due_at, Json(message))).await.map(drop)
}

/// Cancels a timer, unless it has fired.
pub async fn remove(tx: &mut Transaction, name: &str) -> Result<(), Problem> {
    tx.execute(sql!("DELETE FROM outbox WHERE name = $1", name)).await.map(drop)
}

/// The sessions that have a wake-up which was due by then and is still unsent.
pub async fn woken_by(database: &Database, time: Timestamp) -> Result<Vec<(OrgId, SessionId)>, Problem> {
    if !database.has_table("outbox").await? {
        return Ok(Vec::new());
    }
    let rows = database.fetch_all(sql!("SELECT message FROM outbox WHERE due_at <= $1", time)).await?;
    let session = |row: &sql::Row| match row.json("message") {
        Ok(Outgoing::Wake { context, wake }) => Some((context.org, wake.session_id)),
        _ => None,
    };
    Ok(rows.iter().filter_map(session).collect())
}

/// The relay that sends what is due. Every replica runs one.
#[derive(Clone)]
pub struct Outbox(Arc<Notify>);

impl Outbox {
    pub fn start(database: Database, bus: Bus) -> Self {
        crate::metrics::watch_outbox(&database, bus.service());
        let changed = Arc::new(Notify::new());
        let outbox = Self(changed.clone());
        tokio::spawn(async move {
            loop {
                let pause = relay(&database, |row| settle(&bus, row)).await.unwrap_or_else(|problem| {
                    tracing::warn!(%problem, "the outbox is held up");
                    POLL / 2
                });
                let _ = tokio::time::timeout(pause, changed.notified()).await;
            }
        });
        outbox
    }

    /// Looks now instead of at the next poll.
    pub fn flush(&self) {
        self.0.notify_one();
    }
}

struct Due {
    name: String,
    due_at: Timestamp,
    message: String,
}

/// Sends what is due, and returns how long to wait before looking again.
async fn relay<F>(database: &Database, mut settle: impl FnMut(Due) -> F) -> Result<Duration, Problem>
where
    F: Future<Output = Result<Fate, Problem>>,
{
    let now = Timestamp::now();
    let soon = sql!("SELECT * FROM outbox WHERE due_at <= $1 ORDER BY due_at, name LIMIT $2", now + POLL, BATCH);
    let (mut sent, mut pause, mut failure) = (Vec::new(), POLL, None);
    for row in database.fetch_all(soon).await? {
        let (name, due_at) = (row.text("name")?, row.time("due_at")?);
        if due_at > now {
            pause = due_at.since(now);
            break;
        }
        match settle(Due { name: name.clone(), due_at, message: row.text("message")? }).await {
            Ok(Fate::Done) => sent.push(params![name, due_at]),
            // One message that cannot be sent does not hold up those behind it.
            Ok(Fate::Later { message, after }) => {
                let postpone = "UPDATE outbox SET due_at = $1, message = $2 WHERE name = $3 AND due_at = $4";
                database.execute(sql!(postpone, Timestamp::now() + after, message, name, due_at)).await?;
            }
            // What went before is still struck off, or a long outage would outlast the bus's memory of duplicates.
            Err(problem) => {
                failure = Some(problem);
                break;
            }
        }
    }
    if !sent.is_empty() {
        fail_point("outbox.after_send");
        pause = Duration::ZERO;
        database
            .execute(sql!("DELETE FROM outbox WHERE (name, due_at) IN (VALUES").rows(sent).and(")", vec![]))
            .await?;
    }
    failure.map_or(Ok(pause), Err)
}

/// Fails only in an outage, which holds up the rows behind this one too.
async fn settle(bus: &Bus, Due { name, due_at, message }: Due) -> Result<Fate, Problem> {
    let row = Stuck::of(&name, due_at, message);
    if row.is_dead() {
        let (context, report) = row.report(bus.service(), &name);
        return row.decided(bus.call(&context, &report, Duration::ZERO).await.unwrap_or(LetterStatus::Pending));
    }
    let sent = match serde_json::from_str(&row.original) {
        Ok(message) => send(bus, format!("{name}@{}", due_at.millis()), message).await,
        Err(error) => Err(Problem::internal(format!("the row is unreadable: {error}"))),
    };
    match sent {
        Ok(()) => Ok(Fate::Done),
        Err(outage) if outage.is_transient() => Err(outage),
        Err(problem) => {
            tracing::warn!(name, %problem, "a row of the outbox could not be sent");
            row.failed(&problem)
        }
    }
}

async fn send(bus: &Bus, id: String, message: Outgoing) -> Result<(), Problem> {
    fail_point("outbox.before_send");
    let id = format!("{}:{id}", bus.service());
    match message {
        Outgoing::Wake { context, wake } => bus.enqueue(subject::inputs(bus.service()), &id, &context, &wake).await,
        Outgoing::Note { context, note } => bus.call(&context, &note, Duration::ZERO).await,
        Outgoing::Record { subject, body } => bus.record(subject, &id, body.to_string().into_bytes()).await,
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn an_outage_keeps_the_order_and_repeats_nothing_that_was_sent() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("outbox.sqlite")).await.unwrap();
        database.migrate(&[MIGRATION]).await.unwrap();
        let mut tx = database.begin().await.unwrap();
        for name in ["a", "b", "c"] {
            let message = Outgoing::Record { subject: name.into(), body: serde_json::Value::Null };
            put(&mut tx, name, Timestamp::from_millis(1), &message).await.unwrap();
        }
        tx.commit().await.unwrap();

        let mut delivered = Vec::new();
        for is_down in [true, true, false, false] {
            let send = |row: Due| {
                if is_down && row.name == "b" {
                    return ready(Err(Problem::unavailable("down")));
                }
                delivered.push(row.name);
                ready(Ok(Fate::Done))
            };
            assert_eq!(relay(&database, send).await.is_err(), is_down);
        }
        assert_eq!(delivered, ["a", "b", "c"]);
    }
}
