//! Idempotency keys: the request that each task's id stands for.

use kit::{batch::Commit, sql, sql::Database};
use schemas::{Digest, OrgId, Problem, TaskId, Timestamp};

use super::OrgStore;

impl OrgStore<'_> {
    /// Binds a task's id to a request for good. False if the id stands for another.
    pub(crate) async fn bind_key(self, id: &TaskId, request: Digest, at: Timestamp) -> Result<bool, Problem> {
        self.store.keys.submit((self.org.clone(), id.clone(), request, at)).await
    }

    pub(crate) async fn key_bound_at(self, id: &TaskId) -> Result<Option<Timestamp>, Problem> {
        let select = sql!("SELECT bound_at FROM task_keys WHERE org = $1 AND id = $2", self.org, id);
        self.store.database.fetch_optional(select).await?.map(|row| row.time("bound_at")).transpose()
    }
}

pub(super) struct Keys(pub(super) Database);

impl Commit for Keys {
    type Job = (OrgId, TaskId, Digest, Timestamp);
    type Output = bool;

    async fn commit(&self, jobs: &[Self::Job]) -> Result<Vec<bool>, Problem> {
        // A task with no key has an id of our own making, which no client may take over.
        let bind = "INSERT INTO task_keys SELECT $1, $2, $3, $4
                    WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE org = $1 AND id = $2) ON CONFLICT DO NOTHING";
        let same = "SELECT id FROM task_keys WHERE org = $1 AND id = $2 AND digest = $3";
        let mut tx = self.0.begin().await?;
        tx.lock(jobs.iter().map(|(org, id, ..)| format!("task key {org} {id}"))).await?;
        let mut bound = Vec::with_capacity(jobs.len());
        for (org, id, digest, at) in jobs {
            let is_new = tx.execute(sql!(bind, org, id, digest, *at)).await? > 0;
            bound.push(is_new || tx.fetch_optional(sql!(same, org, id, digest)).await?.is_some());
        }
        tx.commit().await?;
        Ok(bound)
    }
}
