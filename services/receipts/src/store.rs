//! All of this service's SQL.

mod audit;
mod browse;
mod content;
mod effects;
mod keys;
mod questions;
mod restraints;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeSet;

use kit::{
    outbox, params, sql,
    sql::{Database, Json, Param, Row, Statement, Transaction},
};
use schemas::{CallId, Context, OrgId, Problem, Timestamp};

pub(crate) use self::{browse::Stored, restraints::Watch, writer::Writer};
use crate::{
    format::{Head, SYSTEM_CHAIN},
    ledger::Entry,
};

pub const MIGRATIONS: &[&str] = &[
    outbox::MIGRATION,
    TABLES,
    questions::MIGRATION,
    questions::ROOTS,
    RINGS,
    audit::MIGRATION,
    keys::MIGRATION,
    restraints::MIGRATION,
];

/// Rows of `receipts` are never changed, and its two keys turn a fork into a failed transaction.
/// In `chains`, `tally` belongs to the system chain and `reached` to a session's.
/// In `calls`, `content` and `arguments` are what erasure removes.
const TABLES: &str = "
CREATE TABLE receipts (
    org TEXT NOT NULL, serial BIGINT NOT NULL, chain TEXT NOT NULL, seq BIGINT NOT NULL, line TEXT NOT NULL,
    PRIMARY KEY (org, serial), UNIQUE (org, chain, seq));
CREATE TABLE chains (
    org TEXT NOT NULL, chain TEXT NOT NULL, seq BIGINT NOT NULL, hash TEXT NOT NULL,
    reached TEXT, tally TEXT, checkpoint_due BIGINT,
    PRIMARY KEY (org, chain));
CREATE INDEX chains_to_checkpoint ON chains (checkpoint_due) WHERE checkpoint_due IS NOT NULL;
CREATE TABLE calls (
    org TEXT NOT NULL, id TEXT NOT NULL, created_at BIGINT NOT NULL, status TEXT, doubtful_at BIGINT,
    entry TEXT NOT NULL, content TEXT, arguments TEXT,
    PRIMARY KEY (org, id));
CREATE INDEX calls_by_age ON calls (org, created_at, id);
CREATE INDEX calls_in_doubt ON calls (org, created_at, id) WHERE status = 'unknown';
CREATE INDEX calls_to_sweep ON calls (doubtful_at) WHERE doubtful_at IS NOT NULL;
CREATE TABLE notes (org TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (org, digest));";

/// A session's chain has the ring of its calls. Until it has one, and for the system chain, only overseers see it.
const RINGS: &str = "
ALTER TABLE calls ADD COLUMN audience TEXT;
ALTER TABLE chains ADD COLUMN audience TEXT;";

/// Steps through the key from one organisation to the next, since every session has a row of `chains`.
const ORGS: &str = "
WITH RECURSIVE orgs (org) AS (
    SELECT min(org) FROM chains
    UNION ALL SELECT (SELECT min(c.org) FROM chains c WHERE c.org > o.org) FROM orgs o WHERE o.org IS NOT NULL)
SELECT c.org FROM orgs o CROSS JOIN chains c WHERE c.org = o.org AND c.chain = $1";

/// Reports what waits for a person.
pub(crate) fn watch(database: &Database) {
    kit::metrics::watch_waiting(database, "unknown_effect", |_| {
        sql!("SELECT COUNT(*) AS waiting, MIN(created_at) AS oldest FROM calls WHERE status = 'unknown'")
    });
    kit::metrics::watch_waiting(database, "alarm", |_| {
        sql!("SELECT COUNT(alarmed_at) AS waiting, MIN(alarmed_at) AS oldest FROM restraints")
    });
    kit::metrics::watch_waiting(database, "question", |now| {
        let select = "SELECT COUNT(*) AS waiting, MIN(created_at) AS oldest FROM questions
                      WHERE status = 'pending' AND expires_at > $1";
        sql!(select, now)
    });
}

#[derive(Clone)]
pub(crate) struct Store(pub Database);

impl Store {
    pub(crate) fn org<'a>(&'a self, org: &'a OrgId) -> Reader<'a> {
        Reader { database: &self.0, org, viewer: None }
    }

    /// Only the effects, questions and chains that a caller sees.
    pub(crate) fn seen_by<'a>(&'a self, caller: &'a Context) -> Reader<'a> {
        Reader { viewer: Some(caller), ..self.org(&caller.org) }
    }

    /// Begins a transaction in which no other replica writes for these organisations.
    pub(crate) async fn lock(&self, orgs: &BTreeSet<&OrgId>) -> Result<Transaction, Problem> {
        let mut tx = self.0.begin().await?;
        tx.lock(orgs.iter().map(|org| format!("receipts/{org}")).collect::<Vec<_>>()).await?;
        Ok(tx)
    }

    /// Those that have receipts.
    pub(crate) async fn orgs(&self) -> Result<BTreeSet<OrgId>, Problem> {
        let rows = self.0.fetch_all(sql!(ORGS, SYSTEM_CHAIN)).await?;
        rows.iter().map(|row| row.parse("org")).collect()
    }

    pub(crate) async fn checkpoints_due(&self, now: Timestamp) -> Result<Vec<OrgId>, Problem> {
        let rows = self.0.fetch_all(sql!("SELECT org FROM chains WHERE checkpoint_due <= $1", now)).await?;
        rows.iter().map(|row| row.parse("org")).collect()
    }

    pub(crate) async fn lapsed_by(&self, time: Timestamp) -> Result<Vec<(OrgId, CallId)>, Problem> {
        let rows = self.0.fetch_all(sql!("SELECT org, id FROM calls WHERE doubtful_at <= $1 LIMIT 500", time)).await?;
        rows.iter().map(|row| Ok((row.parse("org")?, row.parse("id")?))).collect()
    }
}

/// One organisation's rows, as last committed.
pub(crate) struct Reader<'a> {
    database: &'a Database,
    org: &'a OrgId,
    viewer: Option<&'a Context>,
}

impl Reader<'_> {
    fn visible(&self, select: Statement) -> Statement {
        select.visible(self.viewer, &["audience"])
    }

    pub(crate) async fn head(&self, chain: &str) -> Result<Option<Head>, Problem> {
        let select = sql!("SELECT seq, hash FROM chains WHERE org = $1 AND chain = $2", self.org, chain);
        self.database.fetch_optional(self.visible(select)).await?.as_ref().map(head).transpose()
    }

    /// The lines in `after + 1..=last`: by `seq` in one chain, or by `serial` in all of them.
    pub(crate) async fn lines(&self, chain: Option<&str>, after: u64, last: u64) -> Result<Vec<String>, Problem> {
        let select = sql!("SELECT line FROM receipts WHERE org = $1", self.org);
        let select = match chain {
            Some(chain) => {
                select.and("AND chain = ? AND seq > ? AND seq <= ? ORDER BY seq", params![chain, after, last])
            }
            None => select.and("AND serial > ? AND serial <= ? ORDER BY serial", params![after, last]),
        };
        self.database.fetch_all(select).await?.iter().map(|row| row.text("line")).collect()
    }
}

fn optional(value: Option<&impl serde::Serialize>) -> Param {
    value.map_or(Param::Text(None), |value| Json(value).into())
}

fn head(row: &Row) -> Result<Head, Problem> {
    Ok(Head { seq: row.integer("seq")?, hash: row.parse("hash")? })
}

fn entry(row: &Row) -> Result<Entry, Problem> {
    Ok(Entry { content: row.optional("content", Row::json)?.unwrap_or_default(), ..row.json("entry")? })
}
