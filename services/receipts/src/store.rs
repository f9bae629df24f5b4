//! All of this service's SQL.

mod audit;
mod browse;
mod content;
mod keys;
mod questions;
mod restraints;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kit::{
    outbox::{self, Outgoing},
    params, sql,
    sql::{Database, Json, Param, Row, Statement, Transaction},
};
use schemas::{
    CallId, Context, Digest, OrgId, Page, Problem, SessionId, Timestamp,
    page::PAGE_SIZE,
    receipts::{Effect, EffectStatus, ListEffects},
};
use serde_json::Value;

pub(crate) use self::{browse::Stored, restraints::Watch};
use crate::{
    book::{Book, Receipt},
    format::{Head, SYSTEM_CHAIN, chain_name},
    ledger::{Entry, Ledger},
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
        let rows = self.0.fetch_all(sql!("SELECT org FROM chains WHERE chain = $1", SYSTEM_CHAIN)).await?;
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

    pub(crate) async fn effect(&self, id: &CallId) -> Result<Effect, Problem> {
        effect(&self.call(id).await?)?.ok_or_else(|| Problem::not_found("effect", id))
    }

    pub(crate) async fn entry_of_effect(&self, id: &CallId) -> Result<Entry, Problem> {
        entry(&self.call(id).await?)
    }

    async fn call(&self, id: &CallId) -> Result<Row, Problem> {
        let select = self.visible(sql!("SELECT * FROM calls WHERE org = $1 AND id = $2", self.org, id));
        self.database.fetch_optional(select).await?.ok_or_else(|| Problem::not_found("effect", id))
    }

    pub(crate) async fn effects(&self, request: &ListEffects) -> Result<Page<Effect>, Problem> {
        let (time, id) = request.page.before()?;
        let select = sql!("SELECT * FROM calls WHERE org = $1 AND (created_at, id) < ($2, $3)", self.org, time, id);
        let select = match request.status {
            None => select.and("AND status IS NOT NULL", vec![]),
            // Spelled out, so that the planner can use the partial index.
            Some(EffectStatus::Unknown) => select.and("AND status = 'unknown'", vec![]),
            Some(status) => select.and("AND status = ?", params![status.to_string()]),
        };
        let select = self.visible(select).and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let rows = self.database.fetch_all(select).await?;
        let effects = rows.iter().filter_map(|row| effect(row).transpose()).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(effects, |effect: &Effect| (effect.created_at, effect.id.as_str())))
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

/// One organisation's rows, inside a transaction from [`Store::lock`].
pub(crate) struct Writer<'a> {
    pub tx: &'a mut Transaction,
    pub org: &'a OrgId,
}

impl Writer<'_> {
    /// The part of the ledger and the chains that requests about these calls and sessions can touch.
    pub(crate) async fn load(
        &mut self,
        calls: BTreeSet<&CallId>,
        sessions: Vec<&SessionId>,
    ) -> Result<(Ledger, Book), Problem> {
        let (mut ledger, mut book) = (Ledger::default(), Book::default());
        if !calls.is_empty() {
            let ids: Vec<_> = calls.into_iter().map(Param::from).collect();
            let select = sql!("SELECT entry, content FROM calls WHERE org = $1 AND id IN", self.org).rows([ids]);
            for row in self.tx.fetch_all(select).await? {
                let entry = entry(&row)?;
                ledger.calls.insert(entry.about.call.clone(), entry);
            }
        }
        let sessions = sessions.into_iter().chain(ledger.calls.values().map(|entry| &entry.session));
        let sessions: BTreeMap<_, _> = sessions.map(|id| (chain_name(Some(id)), id.clone())).collect();
        let names: Vec<_> = sessions.keys().map(Param::from).chain([SYSTEM_CHAIN.into()]).collect();
        let select = sql!("SELECT chain, seq, hash, reached, tally FROM chains WHERE org = $1 AND chain IN", self.org);
        for row in self.tx.fetch_all(select.rows([names])).await? {
            let chain = row.text("chain")?;
            match sessions.get(&chain) {
                Some(id) => ledger.reached.extend(row.optional("reached", Row::json)?.map(|at| (id.clone(), at))),
                None => book.tally = row.json("tally")?,
            }
            book.heads.insert(chain, head(&row)?);
        }
        Ok((ledger, book))
    }

    /// Records the keys of notes, and returns those that had not been seen.
    pub(crate) async fn claim_notes(&mut self, keys: BTreeSet<Digest>) -> Result<HashSet<Digest>, Problem> {
        if keys.is_empty() {
            return Ok(HashSet::new());
        }
        let rows: Vec<_> = keys.iter().map(|key| params![self.org, key]).collect();
        let insert = sql!("INSERT INTO notes VALUES").rows(rows).and("ON CONFLICT DO NOTHING RETURNING digest", vec![]);
        self.tx.fetch_all(insert).await?.iter().map(|row| row.parse("digest")).collect()
    }

    /// Arguments are written once, with the call's first row.
    pub(crate) async fn save_calls(&mut self, calls: Vec<(&Entry, Option<&Value>)>) -> Result<(), Problem> {
        if calls.is_empty() {
            return Ok(());
        }
        self.index_questions(calls.iter().map(|&(entry, _)| entry).collect()).await?;
        let row = |(entry, arguments): (&Entry, Option<&Value>)| {
            let (id, status) = (&entry.about.call, entry.status().map(|status| status.to_string()));
            let (content, arguments) = (Json(&entry.content), arguments.map(Value::to_string));
            params![
                self.org,
                id,
                entry.created_at,
                status,
                entry.due_at(),
                Json(entry),
                content,
                arguments,
                entry.audience.as_ref()
            ]
        };
        let update = "ON CONFLICT (org, id) DO UPDATE SET status = excluded.status,
                      doubtful_at = excluded.doubtful_at, entry = excluded.entry, 
                      content = CASE WHEN calls.arguments IS NOT NULL THEN excluded.content END";
        let upsert = sql!("INSERT INTO calls VALUES").rows(calls.into_iter().map(row)).and(update, vec![]);
        self.tx.execute(upsert).await.map(drop)
    }

    /// Appends what was written in the book, and moves the heads.
    pub(crate) async fn save_book<'a>(&mut self, book: Book, ledger: &'a Ledger) -> Result<(), Problem> {
        if book.written.is_empty() {
            return Ok(());
        }
        let reached: BTreeMap<_, _> = ledger.reached.iter().map(|(id, at)| (chain_name(Some(id)), at)).collect();
        let ring = |entry: &'a Entry| Some((chain_name(Some(&entry.session)), entry.audience.as_ref()?));
        let rings: BTreeMap<_, _> = ledger.calls.values().filter_map(ring).collect();
        let moved: BTreeSet<_> = book.written.iter().map(|row| row.link.chain.as_str()).chain([SYSTEM_CHAIN]).collect();
        let heads = book.heads.iter().filter(|(chain, _)| moved.contains(chain.as_str())).map(|(chain, head)| {
            let tally = (chain == SYSTEM_CHAIN).then_some(&book.tally);
            let (reached, due) = (reached.get(chain), tally.and_then(|tally| tally.checkpoint_due));
            params![
                self.org,
                chain,
                head.seq,
                &head.hash,
                optional(reached),
                optional(tally),
                due,
                rings.get(chain).copied()
            ]
        });
        let update = "ON CONFLICT (org, chain) DO UPDATE SET seq = excluded.seq, hash = excluded.hash,
                      reached = excluded.reached, tally = excluded.tally, checkpoint_due = excluded.checkpoint_due,
                      audience = coalesce(chains.audience, excluded.audience)";
        let upsert = sql!("INSERT INTO chains VALUES").rows(heads).and(update, vec![]);
        let row = |Receipt { link, line }| params![self.org, link.serial, link.chain, link.seq, line];
        let insert = sql!("INSERT INTO receipts VALUES").rows(book.written.into_iter().map(row));
        self.tx.execute(insert).await?;
        self.tx.execute(upsert).await.map(drop)
    }

    pub(crate) async fn send_later(&mut self, name: &str, now: Timestamp, message: &Outgoing) -> Result<(), Problem> {
        outbox::put(self.tx, &format!("{}:{name}", self.org), now, message).await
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

fn effect(row: &Row) -> Result<Option<Effect>, Problem> {
    Ok(entry(row)?.into_effect(row.optional("arguments", Row::json)?.unwrap_or_default()))
}
