//! Epochs, and all that binds an organisation as of one.

use kit::{sql, sql::Row};
use schemas::{
    Problem, Timestamp,
    containment::{RaiseEpoch, Safeguards},
};

use super::{Change, Store};

/// The row `*` is the installation's. All rows share one rising count, so an organisation's epoch is the greater.
pub(super) const MIGRATION: &str = "CREATE TABLE epochs (org TEXT PRIMARY KEY, epoch BIGINT NOT NULL);";

impl Store<'_> {
    pub(crate) async fn epoch(&self) -> Result<u64, Problem> {
        let select = sql!("SELECT max(epoch) AS epoch FROM epochs WHERE org IN ($1, '*')", self.org);
        epoch(self.database.fetch_optional(select).await?)
    }

    /// The epoch is read first, so the rows are at least that new.
    pub(crate) async fn safeguards(&self) -> Result<Safeguards, Problem> {
        Ok(Safeguards {
            epoch: self.epoch().await?,
            policies: self.policies().await?,
            switches: self.switches().await?,
            incidents: self.open_incidents().await?,
        })
    }
}

impl Change<'_> {
    /// Commits the change in a new epoch. That follows the clock, so it also passes any that a restored store has lost.
    pub(crate) async fn commit_in_new_epoch(mut self, everywhere: bool) -> Result<RaiseEpoch, Problem> {
        // Taken last by every transaction, so it cannot deadlock, and epochs commit in their order.
        self.tx.lock(["permissions epoch"]).await?;
        let last = epoch(self.tx.fetch_optional(sql!("SELECT max(epoch) AS epoch FROM epochs")).await?)?;
        let epoch = (last + 1).max(Timestamp::now().millis().unsigned_abs());
        let upsert = "INSERT INTO epochs VALUES ($1, $2) ON CONFLICT (org) DO UPDATE SET epoch = excluded.epoch";
        self.tx.execute(sql!(upsert, if everywhere { "*" } else { self.org.as_str() }, epoch)).await?;
        self.commit().await.map(|()| RaiseEpoch { epoch, everywhere })
    }
}

fn epoch(row: Option<Row>) -> Result<u64, Problem> {
    Ok(row.map(|row| row.optional("epoch", Row::integer)).transpose()?.flatten().unwrap_or(0))
}
