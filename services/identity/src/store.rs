//! All of this service's SQL.

mod groups;
mod keys;
mod log;
mod orgs;
mod owner;
mod people;
mod seats;
mod sign_ins;

use kit::{
    audit, outbox, params, sql,
    sql::{Database, Row, Statement, Transaction},
};
use schemas::{
    Context, Problem,
    page::{Listing, Window},
};

pub(crate) use self::keys::Key;

pub const MIGRATIONS: &[&str] = &[
    keys::TABLES,
    outbox::MIGRATION,
    owner::MIGRATION,
    sign_ins::MIGRATION,
    orgs::MIGRATION,
    keys::SCOPES,
    people::MIGRATION,
    groups::MIGRATION,
    log::MIGRATION,
    seats::MIGRATION,
];

const MAX_WINDOW: u64 = 500;

/// Not scoped to an organisation, because a key is what names one.
pub(crate) struct Store(Database);

/// One organisation's rows, as one caller sees them.
#[derive(Clone, Copy)]
pub(crate) struct Directory<'a> {
    database: &'a Database,
    context: &'a Context,
}

/// A transaction on those rows.
pub(crate) struct Change<'a> {
    tx: Transaction,
    context: &'a Context,
}

impl Store {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Directory<'a> {
        Directory { database: &self.0, context }
    }
}

impl<'a> Directory<'a> {
    /// Replicas take turns within an organisation.
    pub(crate) async fn change(self) -> Result<Change<'a>, Problem> {
        let mut tx = self.database.begin().await?;
        tx.lock([format!("identity:{}", self.context.org)]).await?;
        Ok(Change { tx, context: self.context })
    }

    /// `from` adds the `FROM` and the `WHERE`.
    async fn listing(self, from: impl Fn(Statement) -> Statement, window: &Window) -> Result<Listing<Row>, Problem> {
        let counted = self.database.fetch_optional(from(sql!("SELECT count(*) AS total"))).await?;
        let stretch = params![window.count.min(MAX_WINDOW), window.offset];
        let items =
            self.database.fetch_all(from(sql!("SELECT *")).and("ORDER BY id LIMIT ? OFFSET ?", stretch)).await?;
        Ok(Listing { items, offset: window.offset, total: counted.map_or(Ok(0), |row| row.integer("total"))? })
    }
}

impl<'a> Change<'a> {
    pub(crate) fn context(&self) -> &'a Context {
        self.context
    }

    /// Has the change receipted once it is committed.
    pub(crate) async fn note<'f>(
        &mut self,
        action: &str,
        facts: impl IntoIterator<Item = (&'f str, String)>,
    ) -> Result<(), Problem> {
        self.note_for(self.context, action, facts).await
    }

    pub(crate) async fn note_for<'f>(
        &mut self,
        context: &Context,
        action: &str,
        facts: impl IntoIterator<Item = (&'f str, String)>,
    ) -> Result<(), Problem> {
        audit::note(&mut self.tx, context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await
    }

    async fn exists(&mut self, select: Statement) -> Result<bool, Problem> {
        Ok(self.tx.fetch_optional(select).await?.is_some())
    }
}

/// A name as it is searched for. PostgreSQL takes no NUL, and no stored name has one.
fn folded(name: &str) -> String {
    exact(name).trim().to_lowercase()
}

fn exact(name: &str) -> String {
    name.replace('\0', "\n")
}
