//! The rows behind the review of a restored copy's tasks.

use kit::{
    restores::Restore,
    sql,
    sql::{Database, Row},
};
use schemas::{OrgId, Problem, SessionId, Timestamp, task::Task};

use super::Store;

/// The messages that stopped driving a held task. Its log still names one, and another must take its place.
pub(super) const MIGRATION: &str = "CREATE TABLE stood_down (input TEXT PRIMARY KEY)";

/// Only the column that the review goes by, which every format has. `version` is there for the sake of the index, as in
/// [`super::erasure::IS_BUSY`].
pub(super) const COUNT_AS_RUNNING: &str = "
UPDATE tasks SET status = 'running'
WHERE org = $1 AND session_id = $2 AND status IN ('awaiting_approval', 'needs_review') AND version >= 0";

pub(crate) async fn count_as_running(database: &Database, org: &OrgId, session: &SessionId) -> Result<(), Problem> {
    database.execute(sql!(COUNT_AS_RUNNING, org, session)).await.map(drop)
}

impl Store {
    pub(crate) async fn restores(&self) -> Result<Vec<Restore>, Problem> {
        Restore::diverged(&self.database).await
    }

    pub(crate) async fn settle(&self, restore: &Restore) -> Result<(), Problem> {
        restore.settle(&self.database).await
    }

    /// Some of the tasks from before then that are queued or running, with their titles.
    pub(crate) async fn under_way_at(&self, time: Timestamp) -> Result<Vec<(OrgId, Task, String)>, Problem> {
        let select =
            "SELECT org, task, title FROM tasks WHERE status IN ('queued', 'running') AND created_at <= $1 LIMIT 5000";
        let read = |row: &Row| {
            Ok((row.parse("org")?, row.json("task")?, row.optional("title", Row::json)?.unwrap_or_default()))
        };
        self.database.fetch_all(sql!(select, time)).await?.iter().map(read).collect()
    }

    pub(crate) async fn stand_down(&self, input: &str) -> Result<(), Problem> {
        self.database.execute(sql!("INSERT INTO stood_down VALUES ($1) ON CONFLICT DO NOTHING", input)).await.map(drop)
    }

    pub(crate) async fn has_stood_down(&self, input: &str) -> Result<bool, Problem> {
        Ok(self.database.fetch_optional(sql!("SELECT input FROM stood_down WHERE input = $1", input)).await?.is_some())
    }
}
