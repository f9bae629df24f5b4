//! All of this service's SQL. Settings and tokens are sealed.

mod grants;
mod servers;

use std::collections::BTreeMap;

use kit::{
    audit, sql,
    sql::{Database, Transaction},
    vault::Vault,
};
use schemas::{Context, MessageId, OrgId, Problem, ServerName, Timestamp, mcp::ServerSettings};

pub(crate) use self::{
    grants::{Client, Grant, Granted},
    servers::{Health, Server},
};

pub const MIGRATIONS: &[&str] = &[
    kit::outbox::MIGRATION,
    // `settings` is null for a server of the configuration. `lister` is whose token reads its tools.
    "CREATE TABLE servers (
        org TEXT NOT NULL, name TEXT NOT NULL, settings TEXT, edition TEXT NOT NULL, is_trusted BIGINT NOT NULL,
        is_removed BIGINT NOT NULL, lister TEXT, health TEXT, PRIMARY KEY (org, name));
    CREATE TABLE grants (
        org TEXT NOT NULL, server TEXT NOT NULL, person TEXT NOT NULL, sealed TEXT, edition TEXT, challenge TEXT,
        attempt TEXT, refreshing_until BIGINT, PRIMARY KEY (org, server, person));
    CREATE TABLE spent_states (nonce TEXT PRIMARY KEY, ticket TEXT NOT NULL, expires_at BIGINT NOT NULL)",
];

pub(crate) struct Store {
    database: Database,
    vault: Vault,
    /// The settings that no row holds.
    configured: BTreeMap<(OrgId, ServerName), ServerSettings>,
}

/// A transaction on the caller's organisation.
pub(crate) struct Change<'a> {
    tx: Transaction,
    vault: &'a Vault,
    context: &'a Context,
}

pub(crate) fn new_edition() -> String {
    MessageId::generate().to_string()
}

impl Store {
    pub(crate) fn new(
        database: Database,
        vault: Vault,
        configured: BTreeMap<(OrgId, ServerName), ServerSettings>,
    ) -> Self {
        Self { database, vault, configured }
    }

    pub(crate) async fn change<'a>(&'a self, context: &'a Context) -> Result<Change<'a>, Problem> {
        Ok(Change { tx: self.database.begin().await?, vault: &self.vault, context })
    }

    /// False if another ticket has spent it. Also forgets those that had expired by `now`.
    pub(crate) async fn spend_state(
        &self,
        nonce: &str,
        ticket: &str,
        expires_at: Timestamp,
        now: Timestamp,
    ) -> Result<bool, Problem> {
        self.database.execute(sql!("DELETE FROM spent_states WHERE expires_at < $1", now)).await?;
        let spend = "INSERT INTO spent_states VALUES ($1, $2, $3)
                     ON CONFLICT (nonce) DO UPDATE SET ticket = excluded.ticket WHERE spent_states.ticket = excluded.ticket";
        Ok(self.database.execute(sql!(spend, nonce, ticket, expires_at)).await? > 0)
    }
}

impl Change<'_> {
    pub(crate) async fn note(&mut self, action: &str, facts: Vec<(&str, String)>) -> Result<(), Problem> {
        audit::note(&mut self.tx, self.context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await
    }
}
