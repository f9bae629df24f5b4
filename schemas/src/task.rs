//! Tasks, as clients send and read them.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, ArtifactId, Audience, CallId, Code, GroupId, Problem, QuestionId, SessionId, TaskId, Timestamp,
    artifact::MAX_ATTACHMENTS,
    delegation::{Effort, Need, TaskRef},
    perimeter::Labels,
};

pub const MAX_PROMPT_BYTES: usize = 4 << 20;
pub const DEFAULT_AGENT: &str = "default";

/// A prompt for an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// At most 4 MiB.
    pub prompt: String,
    /// The session to continue. Without it, the task starts a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// An agent's handle. Without it, the one that began the session, or `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The workspace of a new session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// Who sees a new session: `private` (the default), `team:ID`, `workspace` or `organisation`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<String>,
    /// Up to 100 uploads, or artifacts of earlier tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<ArtifactId>,
    /// A model's name, a tier (`fast`, `smart`) or `auto`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// A JSON Schema. The task's `output` is then JSON text that matches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The label of the prompt, such as `confidential`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

impl NewTask {
    pub fn validate(&self) -> Result<(), Problem> {
        if self.prompt.len() > MAX_PROMPT_BYTES {
            let size = self.prompt.len();
            return Err(Problem::new(Code::TooLarge, format!("`prompt` is {size} bytes; the limit is 4 MiB")));
        }
        if self.prompt.trim().is_empty() {
            return Err(Problem::invalid("`prompt` is empty"));
        }
        if self.attachments.len() > MAX_ATTACHMENTS {
            return Err(Problem::new(Code::TooLarge, format!("a task takes at most {MAX_ATTACHMENTS} `attachments`")));
        }
        Ok(())
    }
}

/// Where a task came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Surface {
    Http,
    Cli,
    Bus,
    Schedule,
    Evaluation,
    Chat,
    Mcp,
    A2a,
    Openai,
}

/// How a task's result is written on the bus.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    Json,
    MessagePack,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskStatus {
    Queued,
    Running,
    // A question has this status too, so that a client which knows only these names still stops waiting.
    AwaitingApproval,
    NeedsReview,
    Completed,
    Failed,
    Cancelled,
}

impl TaskStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    pub fn needs_person(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::NeedsReview)
    }

    /// It has ended, or waits for a person.
    pub fn is_at_rest(self) -> bool {
        self.has_ended() || self.needs_person()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub model_calls: u32,
    /// A provider reported no usage for some of these calls, so their tokens are an estimate.
    pub estimated: bool,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.model_calls += more.model_calls;
        self.estimated |= more.estimated;
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: TaskId,
    pub session_id: SessionId,
    pub status: TaskStatus,
    /// The final answer's text.
    pub output: Option<String>,
    pub usage: Usage,
    pub error: Option<Problem>,
    /// The calls that wait for a person, those of its subagents included.
    #[serde(default)]
    pub waiting_on: Vec<CallId>,
    /// What some of those calls have asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<QuestionId>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Set on a bus result whose `output` was cut to fit one message. HTTP has all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_cut: bool,
    /// The task that delegated this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<TaskRef>,
    /// The subagents that it has started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<TaskId>,
    /// What the tasks beneath it ask of a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagent_needs: Vec<Need>,
    /// What counts against its limits: its own use and that of its ended subagents. Set on the tasks of a tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent: Option<Effort>,
    /// Who sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requester: Option<ActorId>,
    /// Its session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Audience>,
    /// Set unless the agent is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The version of it that the task runs, from start to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<u32>,
    /// Of all that its session has read, and so of its answer. The highest counts.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// What screening has found in the results that its session has read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspicions: Vec<String>,
    /// What it had to do without, such as memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

impl Task {
    pub fn queued(id: TaskId, session_id: SessionId, created_at: Timestamp) -> Self {
        Self {
            id,
            session_id,
            status: TaskStatus::Queued,
            output: None,
            usage: Usage::default(),
            error: None,
            waiting_on: Vec::new(),
            questions: Vec::new(),
            created_at,
            ended_at: None,
            output_cut: false,
            parent: None,
            children: Vec::new(),
            subagent_needs: Vec::new(),
            spent: None,
            requester: None,
            visibility: None,
            agent: None,
            agent_version: None,
            labels: Labels::new(),
            suspicions: Vec::new(),
            notices: Vec::new(),
        }
    }
}
