//! Requests to `llm`.

use std::{borrow::Cow, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{MessageId, SessionId, TaskId, message::Message, task::Usage};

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// Its text streams to the session's followers.
    Turn,
    Compaction,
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
