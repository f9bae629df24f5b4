//! The durable queue of background work. A job is queued in the transaction that makes it necessary.

use std::time::Duration;

use kit::{sql, sql::Json};
use schemas::{DocumentId, InstanceId, OrgId, Problem, TaskId, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Block, Change, Store};

/// No two replicas run jobs of one name together. Queuing a job that is running raises its `round`, so it runs again.
pub(super) const MIGRATION: &str = "
CREATE TABLE jobs (
    name TEXT PRIMARY KEY, org TEXT NOT NULL, lane TEXT NOT NULL, job TEXT NOT NULL, round BIGINT NOT NULL,
    due_at BIGINT NOT NULL, attempts BIGINT NOT NULL, holder TEXT NOT NULL, held_until BIGINT NOT NULL);
CREATE INDEX jobs_by_due_time ON jobs (lane, due_at)";

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Job {
    Ingest(DocumentId),
    Observe(TaskId),
    Consolidate(Block),
    /// Gives some of an organisation's entries their vectors.
    Embed,
    /// Brings the indexes up to date with the rows.
    Follow,
    /// Erases what documents no longer hold.
    Sweep,
    Curate,
    Watch,
}

/// Slow work of one kind does not hold up another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Lane {
    Reading,
    Learning,
    Embedding,
    Upkeep,
}

impl Job {
    fn lane(&self) -> Lane {
        match self {
            Self::Ingest(_) => Lane::Reading,
            Self::Observe(_) | Self::Consolidate(_) => Lane::Learning,
            Self::Embed => Lane::Embedding,
            Self::Follow | Self::Sweep | Self::Curate | Self::Watch => Lane::Upkeep,
        }
    }

    fn name(&self, org: &OrgId) -> String {
        let kind: &str = self.into();
        match self {
            Self::Ingest(id) => format!("{kind} {org} {id}"),
            Self::Observe(id) => format!("{kind} {org} {id}"),
            Self::Consolidate(Block { ring, kind: block, agent }) => format!("{kind} {org} {ring} {block} {agent}"),
            Self::Embed => format!("{kind} {org}"),
            Self::Follow | Self::Sweep | Self::Curate | Self::Watch => kind.into(),
        }
    }
}

/// A job that this replica holds.
pub(crate) struct Claim {
    pub(crate) org: OrgId,
    pub(crate) job: Job,
    /// This one included. A crash counts, and an outage does not.
    pub(crate) attempts: u32,
    name: String,
    round: i64,
    holder: InstanceId,
}

impl Store {
    pub(crate) fn on_queued(&self) -> watch::Receiver<()> {
        self.queued.subscribe()
    }

    pub(crate) async fn claim(&self, lane: Lane, hold: Duration) -> Result<Option<Claim>, Problem> {
        let due = "SELECT name FROM jobs WHERE lane = $1 AND due_at <= $2 AND held_until <= $2 ORDER BY due_at LIMIT 1";
        while let Some(row) = self.database.fetch_optional(sql!(due, lane.to_string(), Timestamp::now())).await? {
            let (name, holder, now) = (row.text("name")?, InstanceId::generate(), Timestamp::now());
            let take = "UPDATE jobs SET holder = $1, held_until = $2, attempts = attempts + 1
                        WHERE name = $3 AND due_at <= $4 AND held_until <= $4 RETURNING org, job, round, attempts";
            let mut tx = self.database.begin().await?;
            let taken = tx.fetch_optional(sql!(take, &holder, now + hold, &name, now)).await?;
            tx.commit().await?;
            if let Some(row) = taken {
                let (org, job, attempts) = (row.parse("org")?, row.json("job")?, row.integer("attempts")?);
                return Ok(Some(Claim { org, job, attempts, name, round: row.integer("round")?, holder }));
            }
        }
        Ok(None)
    }

    /// False if another replica has taken it.
    pub(crate) async fn renew(&self, claim: &Claim, hold: Duration) -> Result<bool, Problem> {
        let renew = "UPDATE jobs SET held_until = $1 WHERE name = $2 AND holder = $3";
        Ok(self.database.execute(sql!(renew, Timestamp::now() + hold, &claim.name, &claim.holder)).await? > 0)
    }

    /// Ends a job, or has it run again after a pause with a count of attempts.
    pub(crate) async fn release(&self, claim: &Claim, again: Option<(Duration, u32)>) -> Result<(), Problem> {
        let (Claim { name, holder, round, .. }, mut tx) = (claim, self.database.begin().await?);
        let settle = match again {
            Some((pause, attempts)) => {
                sql!("UPDATE jobs SET due_at = $1, attempts = $2", Timestamp::now() + pause, attempts)
            }
            None => sql!("DELETE FROM jobs"),
        };
        tx.execute(settle.and("WHERE name = ? AND holder = ? AND round = ?", kit::params![name, holder, *round]))
            .await?;
        tx.execute(sql!("UPDATE jobs SET held_until = 0 WHERE name = $1 AND holder = $2", name, holder)).await?;
        tx.commit().await?;
        self.queued.send_replace(());
        Ok(())
    }
}

impl Change<'_> {
    pub(crate) async fn queue(&mut self, job: &Job) -> Result<(), Problem> {
        let upsert = "INSERT INTO jobs VALUES ($1, $2, $3, $4, 0, $5, 0, '', 0) ON CONFLICT (name) DO UPDATE
                      SET round = jobs.round + 1, attempts = 0,
                          due_at = CASE WHEN jobs.due_at < excluded.due_at THEN jobs.due_at ELSE excluded.due_at END";
        self.has_queued = true;
        self.run(sql!(upsert, job.name(self.org), self.org, job.lane().to_string(), Json(job), Timestamp::now())).await
    }

    /// Ends a job together with its work, so that the work is not done twice. False if the claim has been lost.
    pub(crate) async fn finish(&mut self, claim: &Claim) -> Result<bool, Problem> {
        Ok(self
            .tx
            .execute(sql!("DELETE FROM jobs WHERE name = $1 AND holder = $2", &claim.name, &claim.holder))
            .await?
            > 0)
    }
}
