//! The ledger's sums by minute, hour and day, for each model, agent and person. They are written with the calls that
//! they count, so a report costs the same however many calls there were.

use std::{collections::BTreeMap, time::Duration};

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{ActorId, OrgId, Problem, Timestamp, day::Day, llm::Tally, money::Money};

use super::{Ledger, Store};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// Only the chart of the last hour reads them.
const MINUTES_KEPT: Duration = Duration::from_hours(24);
/// So that a start has nothing more to do.
const FIRST_PRUNING_AFTER: Duration = Duration::from_hours(1);
/// The columns that [`tally`] reads.
pub(super) const SUMS: &str = "CAST(SUM(calls) AS BIGINT) AS calls,
    CAST(SUM(failed_calls) AS BIGINT) AS failed_calls,
    CAST(SUM(estimated_calls) AS BIGINT) AS estimated_calls,
    CAST(SUM(unpriced_calls) AS BIGINT) AS unpriced_calls,
    CAST(SUM(input_tokens) AS BIGINT) AS input_tokens,
    CAST(SUM(cached_input_tokens) AS BIGINT) AS cached_input_tokens,
    CAST(SUM(output_tokens) AS BIGINT) AS output_tokens,
    CAST(SUM(known_cost) AS BIGINT) AS known_cost";

/// What one call adds.
#[derive(Clone)]
pub(super) struct Share {
    pub org: OrgId,
    pub actor: ActorId,
    pub agent: String,
    pub model: String,
    pub at: Timestamp,
    pub tally: Tally,
}

/// One model's calls in one bucket.
#[derive(Debug, PartialEq)]
pub(crate) struct Cell {
    pub start: Timestamp,
    pub model: String,
    pub tally: Tally,
}

/// The rows are sorted, so that replicas lock them in one order.
pub(super) fn add(shares: &[&Share]) -> Statement {
    let mut sums = BTreeMap::<_, Tally>::new();
    for Share { org, actor, agent, model, at, tally } in shares {
        for period in [MINUTE, HOUR, Day::MILLIS] {
            *sums.entry((org, period, at.millis() / period * period, model, agent, actor)).or_default() += *tally;
        }
    }
    let rows = sums.into_iter().map(|((org, period, starts_at, model, agent, actor), sum)| {
        let mut row = params![org, period, starts_at, model, agent, actor];
        row.extend(params![sum.calls, sum.failed_calls, sum.estimated_calls, sum.unpriced_calls]);
        row.extend(params![sum.input_tokens, sum.cached_input_tokens, sum.output_tokens, sum.known_cost.nanos()]);
        row
    });
    let insert = sql!(
        "INSERT INTO tallies (org, period, starts_at, model, agent, actor, calls, failed_calls, estimated_calls,
             unpriced_calls, input_tokens, cached_input_tokens, output_tokens, known_cost) VALUES"
    );
    insert.rows(rows).and(
        "ON CONFLICT (org, period, starts_at, model, agent, actor) DO UPDATE SET
             calls = tallies.calls + excluded.calls,
             failed_calls = tallies.failed_calls + excluded.failed_calls,
             estimated_calls = tallies.estimated_calls + excluded.estimated_calls,
             unpriced_calls = tallies.unpriced_calls + excluded.unpriced_calls,
             input_tokens = tallies.input_tokens + excluded.input_tokens,
             cached_input_tokens = tallies.cached_input_tokens + excluded.cached_input_tokens,
             output_tokens = tallies.output_tokens + excluded.output_tokens,
             known_cost = tallies.known_cost + excluded.known_cost",
        params![],
    )
}

impl Store {
    pub(super) async fn prune_now_and_then(self) {
        tokio::time::sleep(FIRST_PRUNING_AFTER).await;
        loop {
            if let Err(problem) = self.prune_minutes(Timestamp::now()).await {
                tracing::warn!(%problem, "old sums by the minute stay until the next pruning");
            }
            tokio::time::sleep(MINUTES_KEPT).await;
        }
    }

    pub(super) async fn prune_minutes(&self, now: Timestamp) -> Result<(), Problem> {
        let delete = sql!("DELETE FROM tallies WHERE period = $1 AND starts_at < $2", MINUTE, now - MINUTES_KEPT);
        self.database.execute(delete).await.map(drop)
    }
}

impl Ledger<'_> {
    /// The buckets that hold any call, from `since` on. `bucket_millis` is a whole number of minutes.
    pub(crate) async fn cells(&self, since: Timestamp, bucket_millis: i64) -> Result<Vec<Cell>, Problem> {
        let period = if bucket_millis % HOUR == 0 { HOUR } else { MINUTE };
        let select =
            sql!("SELECT starts_at - starts_at % $1 AS bucket, model,", bucket_millis).and(SUMS, params![]).and(
                "FROM tallies WHERE org = ? AND period = ? AND starts_at >= ?",
                params![&self.context.org, period, since],
            );
        let select = self.own(select).and("GROUP BY 1, 2", params![]);
        let cell = |row: &Row| Ok(Cell { start: row.time("bucket")?, model: row.text("model")?, tally: tally(row)? });
        self.store.database.fetch_all(select).await?.iter().map(cell).collect()
    }
}

pub(super) fn tally(row: &Row) -> Result<Tally, Problem> {
    Ok(Tally {
        calls: row.integer("calls")?,
        failed_calls: row.integer("failed_calls")?,
        estimated_calls: row.integer("estimated_calls")?,
        unpriced_calls: row.integer("unpriced_calls")?,
        input_tokens: row.integer("input_tokens")?,
        cached_input_tokens: row.integer("cached_input_tokens")?,
        output_tokens: row.integer("output_tokens")?,
        known_cost: Money::from_nanos(row.integer("known_cost")?),
    })
}
