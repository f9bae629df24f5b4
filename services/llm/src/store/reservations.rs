//! Room in the budgets, held for calls in flight. Each reservation is the row that its call gets if no one settles it.

use std::{
    collections::{BTreeMap, btree_map},
    time::Duration,
};

use kit::{
    batch::Commit,
    params, sql,
    sql::{Database, Json, Transaction},
};
use schemas::{MessageId, Problem, Timestamp};

use super::{Entry, Store, spending};
use crate::budgets::{Balance, Cap, Verdict, Worst, decide};

/// A reservation that has not been renewed for this long has lost its replica.
pub(crate) const LEASE: Duration = Duration::from_secs(10);

/// A request for room under every budget that applies to a call.
pub(crate) struct Claim {
    pub entry: Entry,
    pub worst: Worst,
    pub caps: Vec<Cap>,
}

pub(super) struct Reserver(pub Database);

impl Commit for Reserver {
    type Job = Claim;
    type Output = Verdict;

    /// Replicas take turns for each organisation. Settling needs no turn: it only ever leaves more room.
    async fn commit(&self, claims: &[Claim]) -> Result<Vec<Verdict>, Problem> {
        let mut tx = self.0.begin().await?;
        tx.lock(claims.iter().map(|claim| format!("reservations {}", claim.entry.payer.org))).await?;
        let mut accounts = BTreeMap::<_, (&Cap, Balance)>::new();
        for Claim { entry, caps, .. } in claims {
            for cap in caps {
                let account = (&entry.payer.org, cap.account(entry.started_at));
                if let btree_map::Entry::Vacant(unread) = accounts.entry(account) {
                    let select = spending::select(&entry.payer.org, &cap.terms, &cap.subject, entry.started_at);
                    let balance = spending::balance(tx.fetch_optional(select).await?.as_ref(), &cap.terms)?;
                    unread.insert((cap, balance));
                }
            }
        }

        let (mut verdicts, mut granted) = (Vec::new(), Vec::new());
        for Claim { entry, worst, caps } in claims {
            let (payer, now) = (&entry.payer, entry.started_at);
            let balances: Vec<_> = caps.iter().map(|cap| (cap, accounts[&(&payer.org, cap.account(now))].1)).collect();
            let verdict = decide(*worst, &balances, now);
            if let Verdict::Granted(room) = verdict {
                for ((org, _), (cap, balance)) in &mut accounts {
                    if **org == payer.org && cap.counts(payer) {
                        balance.reserved += room.units(cap.terms.limit).unwrap_or_default();
                    }
                }
                granted.push(Entry { usage: room.usage(), cost: room.cost(), ..entry.clone() });
            }
            verdicts.push(verdict);
        }
        if !granted.is_empty() {
            insert(&mut tx, &granted).await?;
            tx.commit().await?;
        }
        Ok(verdicts)
    }
}

async fn insert(tx: &mut Transaction, granted: &[Entry]) -> Result<(), Problem> {
    let lease_until = Timestamp::now() + LEASE;
    let rows = granted.iter().map(|worst| params![&worst.message_id, Json(worst), lease_until]);
    tx.execute(sql!("INSERT INTO reservations (message_id, entry, lease_until) VALUES").rows(rows)).await?;
    let mut changes = spending::Changes::default();
    granted.iter().for_each(|worst| changes.reserve(worst));
    changes.apply(tx).await
}

pub(super) async fn renew(tx: &mut Transaction, ids: &[&MessageId]) -> Result<(), Problem> {
    if !ids.is_empty() {
        let update = sql!("UPDATE reservations SET lease_until = $1 WHERE message_id IN", Timestamp::now() + LEASE);
        tx.execute(update.rows([ids.iter().map(|&id| id.into()).collect()])).await?;
    }
    Ok(())
}

/// Returns those that were still there.
pub(super) async fn remove(tx: &mut Transaction, ids: &[&MessageId]) -> Result<Vec<Entry>, Problem> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let delete = sql!("DELETE FROM reservations WHERE message_id IN").rows([ids.iter().map(|&id| id.into()).collect()]);
    tx.fetch_all(delete.and("RETURNING entry", params![])).await?.iter().map(|row| row.json("entry")).collect()
}

impl Store {
    /// Every organisation's reservations whose lease has run out.
    pub(crate) async fn lapsed(&self, now: Timestamp) -> Result<Vec<Entry>, Problem> {
        let select = sql!("SELECT entry FROM reservations WHERE lease_until < $1", now);
        self.database.fetch_all(select).await?.iter().map(|row| row.json("entry")).collect()
    }
}
