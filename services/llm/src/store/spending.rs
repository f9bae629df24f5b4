//! What each organisation, person, agent and task has spent and reserved, by day. It is kept whether or not a budget
//! is in force, so a budget that is set in mid-month knows the month so far.

use std::collections::BTreeMap;

use kit::{
    params, sql,
    sql::{Row, Statement, Transaction},
};
use schemas::{
    OrgId, Problem, Timestamp,
    budgets::{Amount, Period, Scope, Terms},
};

use super::{Entry, Ledger};
use crate::budgets::Balance;

const SUMS: &str = "SELECT subject,
    CAST(SUM(tokens) AS BIGINT) AS tokens, CAST(SUM(reserved_tokens) AS BIGINT) AS reserved_tokens,
    CAST(SUM(cost) AS BIGINT) AS cost, CAST(SUM(reserved_cost) AS BIGINT) AS reserved_cost,
    CAST(SUM(unpriced_calls) AS BIGINT) AS unpriced_calls
    FROM spending WHERE org = $1 AND scope = $2 AND day >= $3";

/// What one transaction adds to each row. They are sorted, so that replicas lock them in one order.
#[derive(Default)]
pub(super) struct Changes<'a>(BTreeMap<(&'a OrgId, Scope, &'a str, Timestamp), [i64; 5]>);

impl<'a> Changes<'a> {
    pub(super) fn charge(&mut self, entry: &'a Entry, at: Timestamp) {
        let [tokens, cost] = figures(entry);
        self.add(entry, at, [tokens, cost, entry.cost.is_none().into(), 0, 0]);
    }

    pub(super) fn reserve(&mut self, worst: &'a Entry) {
        let [tokens, cost] = figures(worst);
        self.add(worst, worst.started_at, [0, 0, 0, tokens, cost]);
    }

    pub(super) fn release(&mut self, worst: &'a Entry) {
        let [tokens, cost] = figures(worst);
        self.add(worst, worst.started_at, [0, 0, 0, -tokens, -cost]);
    }

    fn add(&mut self, entry: &'a Entry, at: Timestamp, more: [i64; 5]) {
        let (day, _) = Period::Day.around(at);
        for (scope, subject) in entry.payer.subjects() {
            let sums = self.0.entry((&entry.payer.org, scope, subject, day)).or_default();
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }

    pub(super) async fn apply(self, tx: &mut Transaction) -> Result<(), Problem> {
        if self.0.is_empty() {
            return Ok(());
        }
        let rows = self.0.into_iter().map(|((org, scope, subject, day), sums)| {
            let mut row = params![org, <&str>::from(scope), subject, day];
            row.extend(sums.map(Into::into));
            row
        });
        let insert = sql!(
            "INSERT INTO spending (org, scope, subject, day, tokens, cost, unpriced_calls, reserved_tokens,
                 reserved_cost) VALUES"
        );
        let upsert = insert.rows(rows).and(
            "ON CONFLICT (org, scope, subject, day) DO UPDATE SET
                 tokens = spending.tokens + excluded.tokens,
                 cost = spending.cost + excluded.cost,
                 unpriced_calls = spending.unpriced_calls + excluded.unpriced_calls,
                 reserved_tokens = spending.reserved_tokens + excluded.reserved_tokens,
                 reserved_cost = spending.reserved_cost + excluded.reserved_cost",
            params![],
        );
        tx.execute(upsert).await.map(drop)
    }
}

fn figures(entry: &Entry) -> [i64; 2] {
    [entry.usage.tokens(), entry.cost.unwrap_or_default().nanos()].map(|units| units.try_into().unwrap_or(i64::MAX))
}

fn sums(org: &OrgId, terms: &Terms, now: Timestamp) -> Statement {
    let since = terms.period.map(|period| period.around(now).0).unwrap_or_default();
    sql!(SUMS, org, <&str>::from(terms.scope), since)
}

/// Finds one row, or none if the subject has spent nothing.
pub(super) fn select(org: &OrgId, terms: &Terms, subject: &str, now: Timestamp) -> Statement {
    sums(org, terms, now).and("AND subject = ? GROUP BY subject", params![subject])
}

pub(super) fn balance(row: Option<&Row>, terms: &Terms) -> Result<Balance, Problem> {
    let Some(row) = row else { return Ok(Balance::default()) };
    let (spent, reserved) = match terms.limit {
        Amount::Tokens(_) => ("tokens", "reserved_tokens"),
        Amount::Dollars(_) => ("cost", "reserved_cost"),
    };
    let unpriced_calls = row.integer("unpriced_calls")?;
    Ok(Balance { spent: row.integer(spent)?, reserved: row.integer(reserved)?, unpriced_calls })
}

impl Ledger<'_> {
    pub(crate) async fn balance(&self, terms: &Terms, subject: &str, now: Timestamp) -> Result<Balance, Problem> {
        let row = self.store.database.fetch_optional(select(&self.context.org, terms, subject, now)).await?;
        balance(row.as_ref(), terms)
    }

    /// The `count` subjects that have spent most under these terms. Of tasks, only those that have called today.
    pub(crate) async fn top_balances(
        &self,
        terms: &Terms,
        count: usize,
        now: Timestamp,
    ) -> Result<Vec<(String, Balance)>, Problem> {
        let org = &self.context.org;
        let mut select = sums(org, terms, now);
        if terms.scope == Scope::Task {
            let active = "AND subject IN (SELECT subject FROM spending WHERE org = ? AND scope = 'task' AND day >= ?)";
            select = select.and(active, params![org, Period::Day.around(now).0]);
        }
        let order = match terms.limit {
            Amount::Tokens(_) => "GROUP BY subject ORDER BY SUM(tokens) DESC, subject LIMIT ?",
            Amount::Dollars(_) => "GROUP BY subject ORDER BY SUM(cost) DESC, subject LIMIT ?",
        };
        let rows = self.store.database.fetch_all(select.and(order, params![count])).await?;
        rows.iter().map(|row| Ok((row.text("subject")?, balance(Some(row), terms)?))).collect()
    }
}
