//! The projection that lists are read from, the record of idempotency keys, and the timers.

mod activity;
mod backfill;
mod checkpoints;
mod erasure;
mod forks;
mod keys;
mod letters;
mod lists;
pub(crate) mod review;
mod snapshots;
mod untold;

use std::sync::Arc;

use kit::{
    batch::Batcher,
    outbox::{self, Outbox},
    sql,
    sql::{Database, Row, Statement},
};
use schemas::{Context, OrgId, Problem, SessionId, TaskId, Timestamp, session::SessionSummary, task::Task};

pub(crate) use self::{
    backfill::Untitled,
    checkpoints::Checkpoint,
    erasure::{Ground, Wish},
    snapshots::Snapshot,
};
use self::{keys::Keys, snapshots::Snapshots};

const TABLES: &str = "
CREATE TABLE sessions (
    org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, title TEXT NOT NULL, state TEXT NOT NULL,
    created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX sessions_by_time ON sessions (org, updated_at, id);
CREATE TABLE tasks (
    org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, session_id TEXT NOT NULL, status TEXT NOT NULL,
    created_at BIGINT NOT NULL, task TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX tasks_by_time ON tasks (org, created_at, id);
CREATE INDEX tasks_by_status ON tasks (org, status, created_at, id);
CREATE INDEX tasks_by_session ON tasks (org, session_id, created_at, id);
CREATE TABLE task_keys (org TEXT NOT NULL, id TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE TABLE rebuilds (finished_at BIGINT NOT NULL);";

/// Keys that are older than this column have 0, and their tasks say when they were bound.
const KEY_TIMES: &str = "ALTER TABLE task_keys ADD COLUMN bound_at BIGINT NOT NULL DEFAULT 0";

/// A null `search` marks a row whose prompt has yet to be read from its log. `tasks_by_time` holds all that a search
/// reads, and `tasks_by_ending` is in the order in which activity is counted, so neither visits a row or sorts.
const BROWSING: &str = "
ALTER TABLE tasks ADD COLUMN title TEXT;
ALTER TABLE tasks ADD COLUMN search TEXT;
ALTER TABLE tasks ADD COLUMN ended_hour BIGINT;
ALTER TABLE tasks ADD COLUMN ended_minute BIGINT;
ALTER TABLE tasks ADD COLUMN latency BIGINT;
DROP INDEX tasks_by_time;
CREATE INDEX tasks_by_time ON tasks (org, created_at, id, status, session_id, search);
CREATE INDEX tasks_by_ending ON tasks (org, ended_hour, status, latency, ended_minute) WHERE ended_hour IS NOT NULL";

/// `audience` is a row's ring, which never changes. Both lists' indexes hold it, so a member's page visits no other's row.
const RINGS: &str = "
ALTER TABLE sessions ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
ALTER TABLE sessions ADD COLUMN home TEXT;
ALTER TABLE tasks ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
DROP INDEX sessions_by_time;
CREATE INDEX sessions_by_time ON sessions (org, updated_at, id, audience);
DROP INDEX tasks_by_time;
CREATE INDEX tasks_by_time ON tasks (org, created_at, id, status, session_id, audience, search)";

pub const MIGRATIONS: &[&str] = &[
    TABLES,
    outbox::MIGRATION,
    letters::MIGRATION,
    KEY_TIMES,
    BROWSING,
    forks::MIGRATION,
    checkpoints::MIGRATION,
    RINGS,
    erasure::MIGRATION,
    untold::MIGRATION,
    review::MIGRATION,
];

pub(crate) struct Store {
    database: Database,
    outbox: Outbox,
    snapshots: Batcher<Snapshots>,
    keys: Batcher<Keys>,
}

impl Store {
    pub(crate) async fn open(service: &kit::Service) -> anyhow::Result<Self> {
        let database = service.database(MIGRATIONS).await?;
        kit::metrics::watch_waiting(&database, "dead_letter", |_| {
            sql!("SELECT COUNT(*) AS waiting, MIN(created_at) AS oldest FROM dead_letters WHERE status = 'pending'")
        });
        let outbox = Outbox::start(database.clone(), service.bus.clone());
        let snapshots = Batcher::spawn(Snapshots { database: database.clone(), outbox: outbox.clone() });
        Ok(Self { outbox, snapshots, keys: Batcher::spawn(Keys(database.clone())), database })
    }

    pub(crate) fn of<'a>(&'a self, org: &'a OrgId) -> OrgStore<'a> {
        OrgStore { store: self, org, viewer: None }
    }

    /// Only the tasks and sessions that a caller sees.
    pub(crate) fn seen_by<'a>(&'a self, caller: &'a Context) -> OrgStore<'a> {
        OrgStore { store: self, org: &caller.org, viewer: Some(caller) }
    }

    pub(crate) async fn is_built(&self) -> Result<bool, Problem> {
        Ok(self.database.fetch_optional(sql!("SELECT finished_at FROM rebuilds LIMIT 1")).await?.is_some())
    }

    pub(crate) async fn mark_built(&self) -> Result<(), Problem> {
        self.database.execute(sql!("INSERT INTO rebuilds VALUES ($1)", Timestamp::now())).await.map(drop)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct OrgStore<'a> {
    store: &'a Store,
    org: &'a OrgId,
    viewer: Option<&'a Context>,
}

impl OrgStore<'_> {
    fn visible(self, select: Statement) -> Statement {
        select.visible(self.viewer, &["audience"])
    }

    pub(crate) async fn save(self, snapshot: Arc<Snapshot>) -> Result<(), Problem> {
        self.store.snapshots.submit((self.org.clone(), snapshot)).await
    }

    pub(crate) async fn task(self, id: &TaskId) -> Result<Option<Task>, Problem> {
        let select = self.visible(sql!("SELECT task FROM tasks WHERE org = $1 AND id = $2", self.org, id));
        self.store.database.fetch_optional(select).await?.map(|row| row.json("task")).transpose()
    }

    pub(crate) async fn tasks_among(self, ids: &[TaskId]) -> Result<Vec<Task>, Problem> {
        let select = self.visible(sql!("SELECT task FROM tasks WHERE org = $1", self.org).among("AND id", ids));
        self.store.database.fetch_all(select).await?.iter().map(|row| row.json("task")).collect()
    }

    pub(crate) async fn session(self, id: &SessionId) -> Result<SessionSummary, Problem> {
        self.find_session(id).await?.ok_or_else(|| Problem::not_found("session", id))
    }

    pub(crate) async fn find_session(self, id: &SessionId) -> Result<Option<SessionSummary>, Problem> {
        let select = self.visible(sql!("SELECT * FROM sessions WHERE org = $1 AND id = $2", self.org, id));
        self.store.database.fetch_optional(select).await?.as_ref().map(summary).transpose()
    }
}

fn summary(row: &Row) -> Result<SessionSummary, Problem> {
    Ok(SessionSummary {
        id: row.parse("id")?,
        title: row.json("title")?,
        state: row.json("state")?,
        created_at: row.time("created_at")?,
        updated_at: row.time("updated_at")?,
        origin: row.optional("origin", Row::json)?,
        moved_to: row.optional("moved_to", Row::parse)?,
        parent_task: row.optional("parent_task", Row::parse)?,
        labels: row.optional("labels", Row::json)?.unwrap_or_default(),
        home: row.optional("home", Row::json)?.unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sessions_unfinished_tasks_are_found_by_index() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("session.sqlite")).await.unwrap();
        database.migrate(MIGRATIONS).await.unwrap();
        let busy = format!("SELECT s.id FROM sessions s WHERE s.org = $1 AND s.id > $2 AND NOT {}", erasure::IS_BUSY);
        for query in [&*busy.leak(), review::COUNT_AS_RUNNING] {
            let plan = database.plan(sql!(query, "default", "ses_1")).await.unwrap();
            assert!(plan.contains("tasks_by_session (org=? AND session_id=?)"), "{plan}");
        }
    }
}
