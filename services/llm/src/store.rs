//! The usage ledger: one row for each request to a provider, whatever came of it.

use std::time::Duration;

use kit::{
    batch::{Batcher, Commit},
    params, sql,
    sql::{Database, Param},
};
use schemas::{Context, MessageId, Problem, Timestamp, llm::Complete, task::Usage};

const MIGRATIONS: &[&str] = &["CREATE TABLE model_calls (
    org TEXT NOT NULL,
    message_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    session_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    purpose TEXT NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    PRIMARY KEY (org, message_id)
)"];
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
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
}

pub(crate) struct Store(Batcher<Insert>);

/// One organisation's part of the ledger.
pub(crate) struct Ledger<'a> {
    store: &'a Store,
    context: &'a Context,
}

impl Store {
    pub(crate) async fn open(service: &kit::Service) -> anyhow::Result<Self> {
        Ok(Self(Batcher::spawn(Insert(service.database(MIGRATIONS).await?))))
    }

    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Ledger<'a> {
        Ledger { store: self, context }
    }
}

impl Ledger<'_> {
    /// The row is durable when this returns `Ok`. In an outage it returns an error, and the row is still offered.
    pub(crate) async fn record(&self, entry: Entry<'_>) -> Result<(), Problem> {
        let row = params![
            &self.context.org,
            entry.message_id,
            &self.context.actor,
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
        ];
        let writer = self.store.0.clone();
        let recording = tokio::spawn(async move { bus::retry(OUTAGE, || writer.submit(row.clone())).await });
        let recorded = tokio::time::timeout(PATIENCE, recording).await;
        recorded.map_err(|_| Problem::unavailable("the ledger is not answering"))?.map_err(Problem::internal)?
    }
}

struct Insert(Database);

impl Commit for Insert {
    type Job = Vec<Param>;
    type Output = ();

    async fn commit(&self, rows: &[Vec<Param>]) -> Result<Vec<()>, Problem> {
        let insert = sql!(
            "INSERT INTO model_calls (org, message_id, actor, session_id, task_id, purpose, model, outcome,
                 input_tokens, output_tokens, estimated, started_at, ended_at) VALUES"
        );
        self.0.execute(insert.rows(rows.iter().cloned()).and("ON CONFLICT DO NOTHING", params![])).await?;
        Ok(vec![(); rows.len()])
    }
}
