//! Conversations, in no provider's format.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, artifact::Artifact, call::ToolOutput};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    /// The results of the calls in the message before, in the same order.
    Tool,
}

/// Who wrote a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    User,
    Model,
    /// A summary that stands for earlier messages.
    Summary,
    /// What came with a schedule's run, such as a webhook's body.
    Trigger,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
        origin: Origin,
        /// It holds, or was drawn from, content that no one here vouches for.
        #[serde(default)]
        tainted: bool,
    },
    ToolCall {
        id: CallId,
        tool: String,
        /// Always an object.
        arguments: Value,
    },
    ToolResult {
        call_id: CallId,
        tool: String,
        output: ToolOutput,
    },
    /// The first part of a reply that has one.
    Reasoning(Reasoning),
    /// An attached image or PDF, for a model to look at.
    File {
        artifact: Artifact,
        /// Present in a request to `llm`, and nowhere else.
        #[serde(default, skip_serializing_if = "Bytes::is_empty")]
        content: Bytes,
    },
}

/// What a provider needs back with one of its replies, such as signed thinking. It goes to no other model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reasoning {
    /// Names the wire format and the model that wrote it.
    pub source: String,
    /// In a form that only that format's driver reads.
    pub opaque: String,
    /// As much of it as a person may read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: Role::User, parts: vec![Part::Text { text: text.into(), origin: Origin::User, tainted: false }] }
    }

    /// The text parts, joined.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn is_tainted(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Text { tainted, .. } => *tainted,
            Part::ToolResult { output, .. } => output.tainted,
            Part::File { .. } => true,
            Part::ToolCall { .. } | Part::Reasoning(_) => false,
        })
    }
}
