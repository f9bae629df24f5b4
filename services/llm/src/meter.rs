//! The account of one request to a provider: its room in the budgets before, and its row in the ledger after.

use std::time::Duration;

use kit::fail_point::fail_point;
use schemas::{Code, MessageId, Problem, Timestamp, llm::Purpose, money::Money, task::Usage};
use tokio_util::sync::CancellationToken;

use crate::{
    Llm,
    budgets::{Hold, Worst},
    failure::Failure,
    models::Model,
    prices::Cache,
    settings::Settings,
    store::{Entry, Payer},
};

/// How long a reply waits for its row.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long the row then waits, in memory, for the store to come back.
const OUTAGE: Duration = Duration::from_secs(3600);

/// One that is dropped before [`Self::begin`] gives its reservation back, and leaves no row.
pub(crate) struct Meter<'a> {
    llm: &'a Llm,
    settings: &'a Settings,
    entry: Entry,
    hold: Option<Hold>,
    has_begun: bool,
}

impl<'a> Meter<'a> {
    /// Returns once every budget that applies has made room. With none, nothing is written.
    pub(crate) async fn open(
        llm: &'a Llm,
        Model { settings, .. }: &'a Model,
        payer: Payer,
        purpose: Purpose,
        worst: Worst,
        abandoned: &CancellationToken,
    ) -> Result<Self, Problem> {
        let now = Timestamp::now();
        let entry = Entry {
            message_id: MessageId::generate(),
            payer,
            purpose,
            model: settings.model.clone(),
            model_name: settings.name.clone(),
            provider: settings.provider.name().into(),
            outcome: "lost".into(),
            usage: Usage::default(),
            cache: Cache::default(),
            cost: None,
            started_at: now,
            ended_at: now,
        };
        let worst = Worst { peak: settings.tariff.peak(worst.input_tokens, now), ..worst };
        let hold =
            llm.budgets.reserve(&entry, worst, llm.task_time, abandoned).await.map_err(|problem| {
                match problem.code {
                    Code::BudgetExceeded => {
                        Problem { detail: format!("{} (model `{}`)", problem.detail, settings.name), ..problem }
                    }
                    _ => problem,
                }
            })?;
        if hold.is_some() {
            fail_point("budget.after_reserve");
        }
        Ok(Self { llm, settings, entry, hold, has_begun: false })
    }

    pub(crate) fn message_id(&self) -> &MessageId {
        &self.entry.message_id
    }

    /// The most output that the budgets have room for.
    pub(crate) fn ceiling(&self) -> Option<u64> {
        self.hold.as_ref().map(|hold| hold.room.output_tokens)
    }

    /// From here on, the provider may have the request.
    pub(crate) fn begin(&mut self) {
        (self.has_begun, self.entry.started_at) = (true, Timestamp::now());
    }

    /// `ended` is `None` if the caller stopped waiting. The row is durable on return, unless the store is down.
    /// Returns what the call is charged.
    pub(crate) async fn close(
        mut self,
        ended: Option<Result<(), &Failure>>,
        usage: Usage,
        cache: Cache,
    ) -> Option<Money> {
        let (hold, ended_at) = (self.hold.take(), Timestamp::now());
        let cost = self.settings.tariff.cost(usage, cache, ended_at);
        let mut entry = Entry { outcome: outcome(ended), usage, cache, cost, ended_at, ..self.entry.clone() };
        // The demo has no provider that could know better.
        let is_in_doubt = self.settings.server.is_some() && is_in_doubt(ended, usage);
        if let Some(Hold { room, .. }) = &hold {
            if is_in_doubt {
                charge_in_full(&mut entry, *room);
            } else if usage.input_tokens > room.input_tokens || usage.output_tokens > room.output_tokens {
                tracing::warn!(model = entry.model_name, ?usage, ?room, "a call used more than was reserved for it");
            }
            fail_point("budget.before_settle");
        }
        entry.usage.estimated |= is_in_doubt;
        entry.measure();
        let (store, usage, cost) = (self.llm.store.clone(), entry.usage, entry.cost);
        let writing = tokio::spawn(async move {
            match hold {
                Some(hold) => hold.settle(entry, OUTAGE).await,
                None => bus::retry(OUTAGE, || store.record(entry.clone())).await,
            }
        });
        // The reply is paid for already. Failing it would only buy another.
        let problem = match tokio::time::timeout(PATIENCE, writing).await {
            Ok(Ok(Ok(()))) => return cost,
            Ok(Ok(Err(problem))) => problem,
            Ok(Err(panic)) => Problem::internal(panic),
            Err(_) => Problem::unavailable("the ledger is not answering"),
        };
        tracing::error!(%problem, message_id = %self.message_id(), ?usage, "a model call is not recorded yet");
        cost
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take().filter(|_| !self.has_begun) {
            tokio::spawn(hold.release(OUTAGE));
        }
    }
}

pub(crate) fn outcome(ended: Option<Result<(), &Failure>>) -> String {
    match ended {
        Some(Ok(())) => "completed".into(),
        Some(Err(failure)) => failure.code().to_string(),
        None => "abandoned".into(),
    }
}

/// Whether the provider may charge for more than it has reported. A stream that stops short reports only its start.
fn is_in_doubt(ended: Option<Result<(), &Failure>>, usage: Usage) -> bool {
    match ended {
        Some(Ok(())) => usage.estimated,
        Some(Err(failure)) => !failure.is_free() && (usage.estimated || !failure.is_counted),
        None => true,
    }
}

fn charge_in_full(entry: &mut Entry, room: Worst) {
    let Usage { input_tokens, output_tokens, estimated, .. } = entry.usage;
    // Input is counted before any output, so a report of it is final.
    let input_tokens = if estimated || input_tokens == 0 { room.input_tokens } else { input_tokens };
    let output_tokens = if estimated { room.output_tokens } else { output_tokens.max(room.output_tokens) };
    let charged = Worst { input_tokens, output_tokens, ..room };
    (entry.usage, entry.cost) = (charged.usage(), charged.cost());
}
