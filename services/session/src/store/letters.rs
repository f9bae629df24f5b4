//! Dead letters, and the failures that lead to them.

use kit::{
    outbox::{self, Outgoing},
    params, sql,
    sql::{Json, Row},
};
use schemas::{
    LetterId, Page, Problem, Timestamp,
    letters::{DeadLetter, LetterStatus, ListDeadLetters},
    page::PAGE_SIZE,
    task::Task,
};

use super::{OrgStore, Store, activity::ending_columns};
use crate::letters::{Remedy, Strikes};

/// `remedy` holds the whole message, and is null once that has been discarded.
pub(super) const MIGRATION: &str = "
CREATE TABLE strikes (
    input TEXT PRIMARY KEY, failures BIGINT NOT NULL, cause TEXT NOT NULL, since BIGINT NOT NULL);
CREATE TABLE dead_letters (
    org TEXT NOT NULL, id TEXT NOT NULL, status TEXT NOT NULL, created_at BIGINT NOT NULL, letter TEXT NOT NULL,
    remedy TEXT, PRIMARY KEY (org, id));
CREATE INDEX dead_letters_by_time ON dead_letters (org, created_at, id);";

/// A message that was acknowledged with no further progress leaves its strikes behind for this long.
const STRIKES_KEPT_MILLIS: i64 = 7 * 24 * 3600 * 1000;

/// Strikes belong to a queued message, whose organisation may be unreadable.
impl Store {
    pub(crate) async fn strike(&self, input: &str, cause: &str) -> Result<(), Problem> {
        let (now, mut tx) = (Timestamp::now(), self.database.begin().await?);
        let count = "INSERT INTO strikes VALUES ($1, 1, $2, $3)
                     ON CONFLICT (input) DO UPDATE SET failures = strikes.failures + 1, cause = excluded.cause";
        tx.execute(sql!("DELETE FROM strikes WHERE since < $1", now.millis() - STRIKES_KEPT_MILLIS)).await?;
        tx.execute(sql!(count, input, Json(&cause), now)).await?;
        tx.commit().await
    }

    pub(crate) async fn strikes(&self, input: &str) -> Result<Option<Strikes>, Problem> {
        let read = |row: Row| {
            Ok(Strikes { count: row.integer("failures")?, cause: row.json("cause")?, since: row.time("since")? })
        };
        self.database.fetch_optional(sql!("SELECT * FROM strikes WHERE input = $1", input)).await?.map(read).transpose()
    }

    pub(crate) async fn clear_strikes(&self, input: &str) -> Result<(), Problem> {
        self.database.execute(sql!("DELETE FROM strikes WHERE input = $1", input)).await.map(drop)
    }
}

impl OrgStore<'_> {
    /// Replaces a letter with the same id, unless a person has decided on it.
    pub(crate) async fn file_letter(self, letter: &DeadLetter, remedy: &Remedy) -> Result<(), Problem> {
        let upsert = "INSERT INTO dead_letters VALUES ($1, $2, 'pending', $3, $4, $5) ON CONFLICT (org, id) DO UPDATE
                      SET created_at = excluded.created_at, letter = excluded.letter, remedy = excluded.remedy
                      WHERE dead_letters.status = 'pending'";
        let upsert = sql!(upsert, self.org, letter.id.as_str(), letter.created_at, Json(letter), Json(remedy));
        self.store.database.execute(upsert).await.map(drop)
    }

    pub(crate) async fn letter(self, id: &LetterId) -> Result<Option<DeadLetter>, Problem> {
        let select = sql!("SELECT letter FROM dead_letters WHERE org = $1 AND id = $2", self.org, id.as_str());
        self.store.database.fetch_optional(select).await?.map(|row| row.json("letter")).transpose()
    }

    pub(crate) async fn remedy(self, id: &LetterId) -> Result<Option<Remedy>, Problem> {
        let select = "SELECT remedy FROM dead_letters WHERE org = $1 AND id = $2 AND remedy IS NOT NULL";
        let row = self.store.database.fetch_optional(sql!(select, self.org, id.as_str())).await?;
        row.map(|row| row.json("remedy")).transpose()
    }

    pub(crate) async fn letters(self, filter: &ListDeadLetters) -> Result<Page<DeadLetter>, Problem> {
        let (time, id) = filter.page.before()?;
        let mut select =
            sql!("SELECT letter FROM dead_letters WHERE org = $1 AND (created_at, id) < ($2, $3)", self.org, time, id);
        if let Some(status) = filter.status {
            select = select.and("AND status = ?", params![status.to_string()]);
        }
        let select = select.and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let letters = self.store.database.fetch_all(select).await?.into_iter().map(|row| row.json("letter"));
        let letters = letters.collect::<Result<_, _>>()?;
        Ok(Page::newest_first(letters, |letter: &DeadLetter| (letter.created_at, letter.id.as_str())))
    }

    /// Does nothing unless the letter is pending.
    pub(crate) async fn decide_letter(self, letter: &DeadLetter, messages: &[Outgoing]) -> Result<(), Problem> {
        let (id, remedy) = (letter.id.as_str(), self.remedy(&letter.id).await?);
        let remedy = remedy.filter(|_| letter.status == LetterStatus::Replayed);
        let mut update =
            sql!("UPDATE dead_letters SET status = $1, letter = $2", letter.status.to_string(), Json(letter));
        if remedy.is_none() {
            update = update.and(", remedy = NULL", params![]);
        }
        let mut tx = self.store.database.begin().await?;
        if tx.execute(update.and("WHERE org = ? AND id = ? AND status = 'pending'", params![self.org, id])).await? == 0
        {
            return Ok(());
        }
        if let Some(Remedy::Redeliver(kept)) = &remedy {
            tx.execute(sql!("DELETE FROM strikes WHERE input = $1", &kept.id)).await?;
        }
        for (index, message) in messages.iter().enumerate() {
            outbox::put(&mut tx, &format!("letter:{id}:{index}"), Timestamp::now(), message).await?;
        }
        tx.commit().await?;
        self.store.outbox.flush();
        Ok(())
    }

    /// Shows a task that its log has not ended as ended, or as held. The row keeps its version, so the log's next word replaces this.
    pub(crate) async fn overrule(self, task: &Task) -> Result<(), Problem> {
        let unfinished = "WHERE org = ? AND id = ? AND status NOT IN ('completed', 'failed', 'cancelled')";
        let update = sql!("UPDATE tasks SET status = $1, task = $2,", task.status.to_string(), Json(task))
            .and("ended_hour = ?, ended_minute = ?, latency = ?", ending_columns(task))
            .and(unfinished, params![self.org, &task.id]);
        self.store.database.execute(update).await.map(drop)
    }
}
