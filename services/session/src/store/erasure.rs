//! Which sessions are to be erased, and the erasing of their rows.

use std::ops::Range;

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{ActorId, Audience, Context, OrgId, Problem, SessionId, Timestamp, erasure::ERASED};

use super::{OrgStore, Store, snapshots::title_columns};

/// A row of `erasures` is due while it has no `version`, which is then that of the session's erased log. `wished` is the
/// session's version when it was condemned, `days` the retention that did so, and `tombstone` the sequence of the entry
/// before which the log is being erased.
pub(super) const MIGRATION: &str = "
ALTER TABLE sessions ADD COLUMN labels TEXT;
CREATE TABLE erasures (org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT, wished BIGINT NOT NULL,
                       days BIGINT, tombstone BIGINT, PRIMARY KEY (org, id));
CREATE INDEX erasures_due ON erasures (org, id) WHERE version IS NULL";

const BATCH: usize = 100;
const HAS_CONTENT: &str =
    "AND NOT EXISTS (SELECT 1 FROM erasures e WHERE e.org = s.org AND e.id = s.id AND e.version >= s.version)";
/// Every row has such a `version`. Without it `tasks_by_time` holds all that is read, and SQLite walks the whole of that
/// for each session.
pub(super) const IS_BUSY: &str = "EXISTS (SELECT 1 FROM tasks t WHERE t.org = s.org AND t.session_id = s.id
                                  AND t.status NOT IN ('completed', 'failed', 'cancelled') AND t.version >= 0)";

/// Why sessions are erased.
pub(crate) enum Ground<'a> {
    Person(&'a ActorId),
    Expiry { days: u32 },
}

/// An erasure that is due.
pub(crate) struct Wish {
    pub(crate) session: SessionId,
    /// Of the retention that it rests on, if it does.
    pub(crate) days: Option<u32>,
    pub(crate) has_been_used_since: bool,
    pub(crate) tombstone: Option<u64>,
}

impl Store {
    pub(crate) async fn orgs_with_erasures_due(&self) -> Result<Vec<OrgId>, Problem> {
        let rows = self.database.fetch_all(sql!("SELECT DISTINCT org FROM erasures WHERE version IS NULL")).await?;
        rows.iter().map(|row| row.parse("org")).collect()
    }
}

impl OrgStore<'_> {
    /// Those with content that are private to a person or have a task of theirs, and those that they moved to.
    pub(crate) async fn sessions_of(self, person: &ActorId) -> Result<Vec<(SessionId, bool)>, Problem> {
        let theirs = "WITH RECURSIVE theirs (id) AS (
                          SELECT id FROM sessions WHERE org = $1 AND (audience = $2 OR id IN (
                              SELECT session_id FROM tasks WHERE org = $1 AND replace(task, $3, '') <> task))
                          UNION SELECT m.moved_to FROM theirs t JOIN sessions m ON m.org = $1 AND m.id = t.id
                                WHERE m.moved_to IS NOT NULL)
                      SELECT s.id, CAST(CASE WHEN";
        let select = sql!(theirs, self.org, &Audience::private(person), format!(r#""requester":"{person}""#));
        let rest =
            "THEN 1 ELSE 0 END AS BIGINT) AS busy FROM sessions s WHERE s.org = $1 AND s.id IN (SELECT id FROM theirs)";
        let rows = self.store.database.fetch_all(joined(select, &[IS_BUSY, rest, HAS_CONTENT])).await?;
        rows.iter().map(|row| Ok((row.parse("id")?, row.integer::<i64>("busy")? > 0))).collect()
    }

    /// The oldest of those with content that fell idle within a period, and when each did.
    pub(crate) async fn idle_within(self, period: Range<Timestamp>) -> Result<Vec<(SessionId, Timestamp)>, Problem> {
        let select =
            "SELECT s.id, s.updated_at FROM sessions s WHERE s.org = $1 AND s.updated_at >= $2 AND s.updated_at < $3";
        let due = "AND NOT EXISTS (SELECT 1 FROM erasures e WHERE e.org = s.org AND e.id = s.id AND e.version IS NULL)";
        let select = joined(sql!(select, self.org, period.start, period.end), &[HAS_CONTENT, due, "AND NOT", IS_BUSY]);
        let rows = self.store.database.fetch_all(select.and("ORDER BY s.updated_at LIMIT ?", params![BATCH])).await?;
        rows.iter().map(|row| Ok((row.parse("id")?, row.time("updated_at")?))).collect()
    }

    pub(crate) async fn condemn(
        self,
        sessions: &[SessionId],
        context: &Context,
        ground: Ground<'_>,
    ) -> Result<(), Problem> {
        let (action, fact, days) = match ground {
            Ground::Person(person) => ("person_erased", ("person", person.to_string()), None),
            Ground::Expiry { days } => ("sessions_expired", ("days", days.to_string()), Some(i64::from(days))),
        };
        // An expiry can be called off, so it never takes the place of a person's wish.
        let again = "ON CONFLICT (org, id) DO UPDATE SET version = NULL, wished = excluded.wished, days = excluded.days
                     WHERE erasures.version IS NOT NULL OR excluded.days IS NULL";
        let mut tx = self.store.database.begin().await?;
        for sessions in sessions.chunks(BATCH) {
            let insert = "INSERT INTO erasures (org, id, wished, days)
                          SELECT org, id, version, CAST($1 AS BIGINT) FROM sessions WHERE org = $2 AND id IN";
            let insert = sql!(insert, days, self.org).rows([sessions.iter().map(Into::into).collect()]);
            tx.execute(insert.and(again, params![])).await?;
        }
        kit::audit::note(&mut tx, context, action, [fact, ("sessions", sessions.len().to_string())]).await?;
        tx.commit().await.map(|()| self.store.outbox.flush())
    }

    pub(crate) async fn erasures_due(self) -> Result<Vec<Wish>, Problem> {
        let select = "SELECT e.id, e.days, e.tombstone, coalesce(s.version - e.wished, 0) AS since FROM erasures e
                      LEFT JOIN sessions s ON s.org = e.org AND s.id = e.id WHERE e.org = $1 AND e.version IS NULL";
        let read = |row: &Row| {
            Ok(Wish {
                session: row.parse("id")?,
                days: row.optional("days", Row::integer)?,
                has_been_used_since: row.integer::<i64>("since")? > 0,
                tombstone: row.optional("tombstone", Row::integer)?,
            })
        };
        self.store.database.fetch_all(sql!(select, self.org)).await?.iter().map(read).collect()
    }

    pub(crate) async fn call_off_expiry(self, id: &SessionId) -> Result<(), Problem> {
        let delete = "DELETE FROM erasures WHERE org = $1 AND id = $2
                      AND version IS NULL AND days IS NOT NULL AND tombstone IS NULL";
        self.store.database.execute(sql!(delete, self.org, id)).await.map(drop)
    }

    pub(crate) async fn note_tombstone(self, id: &SessionId, sequence: u64) -> Result<(), Problem> {
        let update = sql!("UPDATE erasures SET tombstone = $1 WHERE org = $2 AND id = $3", sequence, self.org, id);
        self.store.database.execute(update).await.map(drop)
    }

    /// Erases what the rows keep beside the log: the tasks' titles, a checkpoint and dead letters.
    pub(crate) async fn finish_erasing(
        self,
        id: &SessionId,
        erased_at: Timestamp,
        version: i64,
    ) -> Result<(), Problem> {
        let mut tx = self.store.database.begin().await?;
        let titles = sql!("UPDATE tasks").and("SET title = ?, search = ?", title_columns(Some(&ERASED.into())));
        tx.execute(
            titles.and("WHERE org = ? AND session_id = ? AND created_at <= ?", params![self.org, id, erased_at]),
        )
        .await?;
        tx.execute(sql!("DELETE FROM checkpoints WHERE org = $1 AND id = $2", self.org, id)).await?;
        let untold = "DELETE FROM untold_turns WHERE org = $1 AND session_id = $2 AND ended_at <= $3";
        tx.execute(sql!(untold, self.org, id, erased_at)).await?;
        let letters =
            "DELETE FROM dead_letters WHERE org = $1 AND created_at <= $2 AND replace(letter, $3, '') <> letter";
        tx.execute(sql!(letters, self.org, erased_at, Json(id))).await?;
        // A wish that came after the tombstone stays due.
        let done = "UPDATE erasures SET tombstone = NULL, version = CASE WHEN wished <= $1 THEN $1 END WHERE org = $2 AND id = $3";
        tx.execute(sql!(done, version, self.org, id)).await?;
        tx.commit().await
    }
}

fn joined(statement: Statement, clauses: &[&'static str]) -> Statement {
    clauses.iter().fold(statement, |statement, clause| statement.and(clause, params![]))
}
