//! All of this service's SQL. These rows are the truth, from which every index can be filled again.

mod documents;
mod edges;
mod entries;
mod jobs;
mod memories;
mod replies;
#[cfg(test)]
mod tests;
mod vectors;

use std::sync::Arc;

use kit::{
    audit, outbox, sql,
    sql::{Database, Statement, Transaction},
};
use schemas::{Context, OrgId, Problem};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub(crate) use self::{
    documents::{Stored, shelf_of},
    entries::{Body, Corpus, Entry},
    jobs::{Claim, Job, Lane},
    memories::Block,
};

pub const MIGRATIONS: &[&str] = &[
    outbox::MIGRATION,
    "CREATE TABLE counter (value BIGINT NOT NULL); INSERT INTO counter VALUES (0)",
    entries::MIGRATION,
    vectors::MIGRATION,
    jobs::MIGRATION,
    memories::MIGRATION,
    edges::MIGRATION,
    documents::MIGRATION,
    replies::MIGRATION,
];

/// Keeps a statement well under both databases' limits on parameters.
const ROWS_PER_STATEMENT: usize = 1000;

#[derive(Clone)]
pub struct Store {
    database: Database,
    /// Changes when this process has queued a job.
    queued: Arc<watch::Sender<()>>,
}

/// One organisation's rows.
#[derive(Clone, Copy)]
pub(crate) struct OrgStore<'a> {
    store: &'a Store,
    org: &'a OrgId,
}

/// A transaction on one organisation's rows. Those of all replicas take turns, so revisions are committed in order.
pub(crate) struct Change<'a> {
    tx: Transaction,
    store: &'a Store,
    org: &'a OrgId,
    has_queued: bool,
}

impl Store {
    pub fn new(database: Database) -> Self {
        Self { database, queued: Arc::default() }
    }

    pub(crate) fn of<'a>(&'a self, org: &'a OrgId) -> OrgStore<'a> {
        OrgStore { store: self, org }
    }

    /// The column `body` of each row.
    async fn bodies<T: DeserializeOwned>(&self, select: Statement) -> Result<Vec<T>, Problem> {
        self.database.fetch_all(select).await?.iter().map(|row| row.json("body")).collect()
    }

    /// The column `n` of the one row.
    async fn count(&self, select: Statement) -> Result<u64, Problem> {
        self.database.fetch_optional(select).await?.map_or(Ok(0), |row| row.integer("n"))
    }
}

impl<'a> OrgStore<'a> {
    pub(crate) async fn change(self) -> Result<Change<'a>, Problem> {
        let mut tx = self.store.database.begin().await?;
        tx.lock(["memory"]).await?;
        Ok(Change { tx, store: self.store, org: self.org, has_queued: false })
    }
}

impl Change<'_> {
    pub(crate) fn org(&self) -> &OrgId {
        self.org
    }

    /// Numbers that have never been used, for entries and revisions.
    async fn numbers(&mut self, count: usize) -> Result<std::ops::Range<i64>, Problem> {
        let row = self.tx.fetch_optional(sql!("UPDATE counter SET value = value + $1 RETURNING value", count)).await?;
        let last: i64 = row.ok_or_else(|| Problem::internal("the counter is missing"))?.integer("value")?;
        Ok(last + 1 - count as i64..last + 1)
    }

    async fn bodies<T: DeserializeOwned>(&mut self, select: Statement) -> Result<Vec<T>, Problem> {
        self.tx.fetch_all(select).await?.iter().map(|row| row.json("body")).collect()
    }

    async fn run(&mut self, statement: Statement) -> Result<(), Problem> {
        self.tx.execute(statement).await.map(drop)
    }

    pub(crate) async fn note(
        &mut self,
        context: &Context,
        action: &str,
        facts: Vec<(&str, String)>,
    ) -> Result<(), Problem> {
        audit::note(&mut self.tx, context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await?;
        if self.has_queued {
            self.store.queued.send_replace(());
        }
        Ok(())
    }
}
