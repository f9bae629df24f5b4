//! A tool call, as the gate, the membrane and the ledger all see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, MessageId, SessionId, TaskId,
    agents::Remit,
    artifact::Artifact,
    delegation::Mandate,
    knowledge::Citation,
    perimeter::{Exposure, Labels},
    task::Surface,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: CallId,
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub position: LogPosition,
    pub tool: String,
    pub arguments: Value,
    pub surface: Surface,
    pub agent: String,
    /// Set on a subagent's call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mandate: Option<Box<Mandate>>,
    /// Set unless the agent is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remit: Option<Box<Remit>>,
    /// What the session had read when the model made it.
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub exposure: Exposure,
}

impl ToolCall {
    /// Those that it is held to, if any: its agent's, within its parent's. If they share none, its parent's.
    pub fn collections(&self) -> Vec<String> {
        let given = self.mandate.as_ref().map_or(&[][..], |mandate| &mandate.knowledge);
        let is_given = |name: &&String| given.is_empty() || given.iter().any(|known| known.eq_ignore_ascii_case(name));
        let own: Vec<_> = self.remit.iter().flat_map(|remit| &remit.knowledge).filter(is_given).cloned().collect();
        if own.is_empty() { given.to_vec() } else { own }
    }

    /// The same, of skills.
    pub fn skills(&self) -> Vec<String> {
        let given = self.mandate.as_ref().map_or(&[][..], |mandate| &mandate.skills);
        crate::skills::within(self.remit.as_ref().map_or(&[], |remit| &remit.skills), given)
    }
}

/// Which of a session's replies made a call. The ledger uses it to notice a log that has lost entries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogPosition {
    /// Counts the session's replies, from 1.
    pub reply: u64,
    pub message_id: MessageId,
}

/// How much a call can do. The order is by risk, so raising a tier is `max`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    Read,
    Network,
    Write,
    Exec,
    Destructive,
    /// A tier that this release does not know.
    #[serde(other)]
    Unknown,
}

/// What the model reads after a call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// The text came from outside, such as from a file, and not from Chancery.
    pub tainted: bool,
    /// The files that the call made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// The layers of the sandbox that held while it ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confinement: Vec<String>,
    /// Of what the call could read.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Why it may hold injected instructions. It completes "The result …".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspicion: Option<String>,
    /// The passages that it quotes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
}

impl ToolOutput {
    /// Chancery's own report of a success.
    pub fn report(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Content from outside.
    pub fn untrusted(text: impl Into<String>) -> Self {
        Self { tainted: true, ..Self::report(text) }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::report(text) }
    }
}
