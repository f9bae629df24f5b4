//! The usage ledger: one row for each request to a provider, whatever came of it, and the budgets that bound them.

mod budgets;
mod calls;
mod entry;
mod migrations;
mod reports;
mod reservations;
mod spending;
mod tallies;
#[cfg(test)]
pub(crate) mod tests;

use kit::{batch::Batcher, sql::Database, sql::Statement};
use schemas::{Context, MessageId, Problem};

pub use self::migrations::MIGRATIONS;
use self::{
    calls::{Job, Writer},
    reservations::Reserver,
};
pub(crate) use self::{
    entry::{Entry, Payer},
    reservations::{Claim, LEASE},
};
use crate::budgets::Verdict;

#[derive(Clone)]
pub(crate) struct Store {
    database: Database,
    writer: Batcher<Writer>,
    reserver: Batcher<Reserver>,
}

/// One organisation's part of the ledger.
pub(crate) struct Ledger<'a> {
    store: &'a Store,
    context: &'a Context,
}

impl Ledger<'_> {
    /// A call is its requester's own, whoever else sees its session.
    fn own(&self, select: Statement) -> Statement {
        select.visible(self.context, &["'private:' || actor"])
    }
}

/// Each write is durable when it returns `Ok`.
impl Store {
    pub(crate) async fn open(service: &kit::Service) -> anyhow::Result<Self> {
        let store = Self::on(service.database(MIGRATIONS).await?);
        tokio::spawn(store.clone().prune_now_and_then());
        Ok(store)
    }

    fn on(database: Database) -> Self {
        let writer = Batcher::spawn(Writer(database.clone()));
        Self { writer, reserver: Batcher::spawn(Reserver(database.clone())), database }
    }

    pub(crate) fn database(&self) -> &Database {
        &self.database
    }

    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Ledger<'a> {
        Ledger { store: self, context }
    }

    /// After an error the reservation may exist, so release it.
    pub(crate) async fn reserve(&self, claim: Claim) -> Result<Verdict, Problem> {
        self.reserver.submit(claim).await
    }

    pub(crate) async fn renew(&self, id: MessageId) -> Result<(), Problem> {
        self.writer.submit(Job::Renew(id)).await.map(drop)
    }

    pub(crate) async fn release(&self, id: MessageId) -> Result<(), Problem> {
        self.writer.submit(Job::Release(id)).await.map(drop)
    }

    /// Records a call in place of its reservation. False if it had a row already, which stands.
    pub(crate) async fn settle(&self, entry: Entry) -> Result<bool, Problem> {
        self.writer.submit(Job::Settle(entry.into())).await
    }

    /// Records a call that had no reservation.
    pub(crate) async fn record(&self, entry: Entry) -> Result<(), Problem> {
        self.writer.submit(Job::Record(entry.into())).await.map(drop)
    }
}
