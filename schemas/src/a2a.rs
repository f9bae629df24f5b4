//! What A2A 1.0's server and client share.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: &str = "1.0";
pub const VERSION_HEADER: &str = "a2a-version";
pub const CARD_PATH: &str = "/.well-known/agent-card.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskState {
    #[serde(rename = "TASK_STATE_SUBMITTED")]
    Submitted,
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    #[serde(rename = "TASK_STATE_CANCELED")]
    Canceled,
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
    #[serde(rename = "TASK_STATE_UNSPECIFIED")]
    Unspecified,
}

/// It has one of `text`, `raw`, `url` and `data`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// As a model reads it. A link is named and never fetched.
    pub fn words(&self) -> Option<String> {
        self.text.clone().or_else(|| self.data.as_ref().map(Value::to_string)).or_else(|| self.url.clone())
    }
}

/// What a card's signatures cover: its RFC 8785 form, without them and without empty values.
pub fn signed_form(card: &Value) -> Bytes {
    let mut card = card.clone();
    card.as_object_mut().map(|fields| fields.remove("signatures"));
    prune(&mut card);
    crate::digest::canonical_json(&card).into()
}

/// Returns whether anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| prune(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        Value::String(text) => !text.is_empty(),
        other => !other.is_null(),
    }
}
