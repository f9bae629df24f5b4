//! The usage ledger: one row for each request to a provider, whatever came of it.

mod migrations;
mod tallies;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, time::Duration};

use kit::{
    batch::{Batcher, Commit},
    metrics, params, sql,
    sql::{Database, Param},
};
use schemas::{
    Context, MessageId, Problem, Timestamp,
    catalogue::metrics::{MODEL_CALLS, MODEL_COST, MODEL_DURATION, MODEL_TOKENS},
    llm::{Complete, Tally},
    money::Money,
    task::Usage,
};

use self::{migrations::MIGRATIONS, tallies::Share};
use crate::prices::Cache;

/// How long a reply waits for its row.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long the row then waits, in memory, for the store to come back.
const OUTAGE: Duration = Duration::from_secs(3600);

pub(crate) struct Entry<'a> {
    pub request: &'a Complete,
    pub message_id: &'a MessageId,
    pub model: &'a str,
    /// `completed`, `abandoned` or a problem's code.
    pub outcome: String,
    pub usage: Usage,
    pub cache: Cache,
    /// `None` if the price is unknown.
    pub cost: Option<Money>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
}

impl Entry<'_> {
    fn measure(&self) {
        metrics::count(MODEL_CALLS, [self.model, &self.outcome]);
        metrics::observe(MODEL_DURATION, [self.model], self.ended_at.since(self.started_at));
        metrics::add(MODEL_TOKENS, [self.model, "input"], self.usage.input_tokens as f64);
        metrics::add(MODEL_TOKENS, [self.model, "output"], self.usage.output_tokens as f64);
        if let Some(cost) = self.cost {
            metrics::add(MODEL_COST, [self.model], cost.dollars());
        }
    }

    fn tally(&self) -> Tally {
        Tally {
            calls: 1,
            failed_calls: (!matches!(self.outcome.as_str(), "completed" | "abandoned")).into(),
            estimated_calls: self.usage.estimated.into(),
            unpriced_calls: self.cost.is_none().into(),
            input_tokens: self.usage.input_tokens,
            cached_input_tokens: self.cache.read_tokens,
            output_tokens: self.usage.output_tokens,
            known_cost: self.cost.unwrap_or_default(),
        }
    }
}

pub(crate) struct Store {
    database: Database,
    writer: Batcher<Insert>,
}

/// One organisation's part of the ledger.
pub(crate) struct Ledger<'a> {
    store: &'a Store,
    context: &'a Context,
}

impl Store {
    pub(crate) async fn open(service: &kit::Service) -> anyhow::Result<Self> {
        Ok(Self::on(service.database(MIGRATIONS).await?))
    }

    fn on(database: Database) -> Self {
        Self { writer: Batcher::spawn(Insert(database.clone())), database }
    }

    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Ledger<'a> {
        Ledger { store: self, context }
    }
}

impl Ledger<'_> {
    /// The row is durable when this returns `Ok`. In an outage it returns an error, and the row is still offered.
    pub(crate) async fn record(&self, entry: Entry<'_>) -> Result<(), Problem> {
        entry.measure();
        let Context { org, actor, .. } = self.context;
        let (model, tally) = (entry.model.to_owned(), entry.tally());
        let share = Share { org: org.clone(), actor: actor.clone(), model, at: entry.ended_at, tally };
        let row = params![
            org,
            entry.message_id,
            actor,
            &entry.request.session_id,
            &entry.request.task_id,
            entry.request.purpose.to_string(),
            entry.model,
            entry.outcome,
            entry.usage.input_tokens,
            entry.usage.output_tokens,
            entry.usage.estimated,
            entry.started_at,
            entry.ended_at,
            entry.cache.read_tokens,
            entry.cache.write_tokens,
            entry.cost.map(Money::nanos),
        ];
        let (writer, call) = (self.store.writer.clone(), Call { id: entry.message_id.clone(), row, share });
        let recording = tokio::spawn(async move { bus::retry(OUTAGE, || writer.submit(call.clone())).await });
        let recorded = tokio::time::timeout(PATIENCE, recording).await;
        recorded.map_err(|_| Problem::unavailable("the ledger is not answering"))?.map_err(Problem::internal)?
    }
}

/// A row of `model_calls`, and what it adds to the tallies.
#[derive(Clone)]
struct Call {
    id: MessageId,
    row: Vec<Param>,
    share: Share,
}

struct Insert(Database);

impl Commit for Insert {
    type Job = Call;
    type Output = ();

    /// A call is offered again after a commit of unknown outcome, so only the rows that are new are tallied.
    async fn commit(&self, calls: &[Call]) -> Result<Vec<()>, Problem> {
        let insert = sql!(
            "INSERT INTO model_calls (org, message_id, actor, session_id, task_id, purpose, model, outcome,
                 input_tokens, output_tokens, estimated, started_at, ended_at,
                 cached_input_tokens, cache_write_tokens, cost) VALUES"
        );
        let insert = insert.rows(calls.iter().map(|call| call.row.clone()));
        let mut tx = self.0.begin().await?;
        let inserted = tx.fetch_all(insert.and("ON CONFLICT DO NOTHING RETURNING message_id", params![])).await?;
        let mut new: HashSet<_> = inserted.iter().map(|row| row.text("message_id")).collect::<Result<_, _>>()?;
        let shares: Vec<_> = calls.iter().filter(|call| new.remove(call.id.as_str())).map(|call| &call.share).collect();
        if !shares.is_empty() {
            tx.execute(tallies::add(&shares)).await?;
        }
        tx.commit().await?;
        Ok(vec![(); calls.len()])
    }
}
