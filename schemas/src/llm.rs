//! Requests to `llm`.

use std::{borrow::Cow, ops::AddAssign, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    MessageId, SessionId, TaskId, Timestamp,
    message::{Message, Reasoning},
    models::Routing,
    money::Money,
    perimeter::Labels,
    task::Usage,
    timeline::Span,
};

/// One model call, with its retries. It fails with a `model_*` code or with `context_overflow`;
/// `model_rate_limited` carries a `retry_after` that is too long to wait out in place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub purpose: Purpose,
    pub system: String,
    /// Valid as it stands: no blank text, and each call has exactly one result. Untrusted text is already wrapped.
    pub messages: Vec<Message>,
    pub tools: Arc<[ToolDefinition]>,
    /// A model's name, a tier or `auto`. Without it, the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Without it, the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// A subagent's ancestors, from the task that a person sent down to its parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lineage: Vec<TaskId>,
    /// What the final answer must match. The messages say so too, and `session` checks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The agents that delegated to this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegators: Vec<String>,
    /// Of what the session has read.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The `model:NAME` calls that people have allowed since those labels last grew.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leave: Vec<String>,
}

impl Complete {
    /// One question outside any turn. As JSON, no text in `material` can pass for a part of the instruction.
    pub fn aside(purpose: Purpose, instruction: impl Into<String>, material: &Value) -> Self {
        let (tools, model, agent, lineage, output_schema, delegators, labels, leave) = Default::default();
        let (session_id, task_id) = (SessionId::generate(), TaskId::generate());
        let (system, messages) = (instruction.into(), vec![Message::user(material.to_string())]);
        Self {
            session_id,
            task_id,
            purpose,
            system,
            messages,
            tools,
            model,
            agent,
            lineage,
            output_schema,
            delegators,
            labels,
            leave,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// Its text streams to the session's followers.
    Turn,
    Compaction,
    /// The observer's and the consolidator's.
    Memory,
    /// Reading a schedule's phrase, drafting a skill, or judging an answer.
    Automation,
    /// Only in the ledger.
    Embedding,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub parameters: ArgumentSchema,
}

/// A JSON Schema. It goes to the provider with every call, and text is far cheaper to pass on than a tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ArgumentSchema {
    Json(String),
    /// As format 1 sent it.
    Tree(Value),
}

impl ArgumentSchema {
    pub fn of(schema: &Value) -> Self {
        Self::Json(schema.to_string())
    }

    pub fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Json(text) => text.into(),
            Self::Tree(tree) => tree.to_string().into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Completion {
    /// The attempt that succeeded, as its deltas named it.
    pub message_id: MessageId,
    pub text: String,
    pub calls: Vec<ProposedCall>,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
}

impl Completion {
    pub fn new(message_id: MessageId, text: String, calls: Vec<ProposedCall>, usage: Usage) -> Self {
        Self { message_id, text, calls, usage, reasoning: None, routing: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProposedCall {
    /// The tool's real name, not its name on the wire.
    pub tool: String,
    /// Always an object; empty if there is a `defect`.
    pub arguments: Value,
    /// Why the call cannot run, in words for the model.
    pub defect: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSpend {
    #[serde(default)]
    pub span: Span,
}

/// What an organisation's model calls used and cost, failed ones included. A call counts when it ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub total: Tally,
    /// The whole span in equal parts, oldest first.
    pub buckets: Vec<SpendBucket>,
    /// The costliest first.
    pub models: Vec<ModelSpend>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SpendBucket {
    pub start: Timestamp,
    pub tally: Tally,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelSpend {
    pub model: String,
    pub tally: Tally,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub calls: u64,
    /// Calls that ended in an error. One that was cancelled is not among them.
    pub failed_calls: u64,
    /// Calls whose tokens are an estimate, since the provider reported none.
    pub estimated_calls: u64,
    /// Calls whose price is unknown.
    pub unpriced_calls: u64,
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// The cost of all but the `unpriced_calls`.
    pub known_cost: Money,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.failed_calls += more.failed_calls;
        self.estimated_calls += more.estimated_calls;
        self.unpriced_calls += more.unpriced_calls;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.known_cost = self.known_cost + more.known_cost;
    }
}
