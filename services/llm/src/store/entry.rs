//! What the ledger keeps of one request to a provider.

use kit::{metrics, params, sql::Param};
use schemas::{
    ActorId, Context, MessageId, OrgId, SessionId, TaskId, Timestamp,
    budgets::Scope,
    catalogue::metrics::{MODEL_CALLS, MODEL_COST, MODEL_DURATION, MODEL_TOKENS},
    llm::{Complete, Purpose, Tally},
    money::Money,
    task::{DEFAULT_AGENT, Usage},
};
use serde::{Deserialize, Serialize};

use crate::prices::Cache;

/// On whose account a call is made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Payer {
    pub org: OrgId,
    pub actor: ActorId,
    /// Empty outside a task.
    pub agent: String,
    pub session_id: Option<SessionId>,
    /// From the task that a person sent down to the one that calls.
    pub tasks: Vec<TaskId>,
}

impl Payer {
    /// For a call that is no part of a task.
    pub(crate) fn new(Context { org, actor, .. }: &Context) -> Self {
        Self { org: org.clone(), actor: actor.clone(), agent: String::new(), session_id: None, tasks: Vec::new() }
    }

    pub(crate) fn of_task(context: &Context, request: &Complete) -> Self {
        Self {
            agent: request.agent.as_deref().unwrap_or(DEFAULT_AGENT).into(),
            session_id: Some(request.session_id.clone()),
            tasks: request.lineage.iter().chain([&request.task_id]).cloned().collect(),
            ..Self::new(context)
        }
    }

    /// Everyone whose spending the call adds to. Of the tasks, the outermost comes first.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = (Scope, &str)> {
        let named =
            [(Scope::Org, self.org.as_str()), (Scope::Person, self.actor.as_str()), (Scope::Agent, &self.agent)];
        let tasks = self.tasks.iter().map(|task| (Scope::Task, task.as_str()));
        named.into_iter().filter(|(_, subject)| !subject.is_empty()).chain(tasks)
    }
}

/// A reservation stores one as JSON, so a new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub message_id: MessageId,
    pub payer: Payer,
    pub purpose: Purpose,
    /// As the provider knows it.
    pub model: String,
    /// As the configuration knows it.
    pub model_name: String,
    pub provider: String,
    /// `completed`, `abandoned`, `lost` or a problem's code.
    pub outcome: String,
    pub usage: Usage,
    pub cache: Cache,
    /// `None` if the price is unknown.
    pub cost: Option<Money>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
}

impl Entry {
    pub(crate) fn measure(&self) {
        let model = self.model.as_str();
        metrics::count(MODEL_CALLS, [model, &self.outcome]);
        metrics::observe(MODEL_DURATION, [model], self.ended_at.since(self.started_at));
        metrics::add(MODEL_TOKENS, [model, "input"], self.usage.input_tokens as f64);
        metrics::add(MODEL_TOKENS, [model, "output"], self.usage.output_tokens as f64);
        if let Some(cost) = self.cost {
            metrics::add(MODEL_COST, [model], cost.dollars());
        }
    }

    pub(super) fn tally(&self) -> Tally {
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

    pub(super) const INSERT: &str = "INSERT INTO model_calls (org, message_id, actor, agent, session_id,
        task_id, parent_task_id, root_task_id, purpose, model, model_name, provider, outcome,
        input_tokens, output_tokens, estimated, cached_input_tokens, cache_write_tokens, cost,
        started_at, ended_at) VALUES";

    pub(super) fn row(&self) -> Vec<Param> {
        let Payer { org, actor, agent, session_id, tasks } = &self.payer;
        params![
            org,
            &self.message_id,
            actor,
            agent,
            session_id.as_ref().map_or("", SessionId::as_str),
            tasks.last().map_or("", TaskId::as_str),
            tasks.iter().nth_back(1),
            tasks.first().map_or("", TaskId::as_str),
            self.purpose.to_string(),
            &self.model,
            &self.model_name,
            &self.provider,
            &self.outcome,
            self.usage.input_tokens,
            self.usage.output_tokens,
            self.usage.estimated,
            self.cache.read_tokens,
            self.cache.write_tokens,
            self.cost.map(Money::nanos),
            self.started_at,
            self.ended_at,
        ]
    }
}
