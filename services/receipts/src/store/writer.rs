//! What a batch of jobs loads and saves: its calls, its receipts and the heads of their chains.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kit::{
    outbox::{self, Outgoing},
    params, sql,
    sql::{Json, Param, Row, Transaction},
};
use schemas::{CallId, Digest, OrgId, Problem, SessionId, Timestamp};
use serde_json::Value;

use super::{entry, head, optional};
use crate::{
    book::{Book, Receipt},
    format::{SYSTEM_CHAIN, chain_name},
    ledger::{Entry, Ledger},
};

/// One organisation's rows, inside a transaction from [`super::Store::lock`].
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
