//! Subagents: tasks that another task has started.

use std::{ops::Add, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CallId, OrgId, Problem, SessionId, TaskId, Timestamp,
    perimeter::{Exposure, Labels},
    task::{TaskStatus, Usage},
    timeline::Awaited,
};

pub const TOOL: &str = "delegate";
/// How many of one task's subagents run at once.
pub const MAX_CHILDREN: usize = 5;
pub const MAX_BRIEF_BYTES: usize = 64 << 10;
/// The answers to one call share this, as they are one tool's result.
pub const MAX_ANSWERS_BYTES: usize = 60 << 10;

// The arguments of the tool. Its doc comments go to the model with every prompt.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delegate {
    /// One for each subagent, which sees nothing else
    #[schemars(length(min = 1, max = MAX_CHILDREN))]
    pub briefs: Vec<String>,
    /// Limits them to these of your tools
    pub tools: Option<Vec<String>>,
    /// Another agent's handle, to have it do them
    pub agent: Option<String>,
}

impl Delegate {
    /// The reason is for the model.
    pub fn validate(&self) -> Result<(), Problem> {
        let is_unfit = |brief: &String| brief.trim().is_empty() || brief.len() > MAX_BRIEF_BYTES;
        if !(1..=MAX_CHILDREN).contains(&self.briefs.len()) {
            Err(Problem::invalid(format!("there are {} briefs; give 1 to {MAX_CHILDREN}", self.briefs.len())))
        } else if let Some(at) = self.briefs.iter().position(is_unfit) {
            Err(Problem::invalid(format!("brief {} is empty or longer than {MAX_BRIEF_BYTES} bytes", at + 1)))
        } else {
            Ok(())
        }
    }
}

/// A task, and the session whose log has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskRef {
    pub task_id: TaskId,
    pub session_id: SessionId,
}

impl TaskRef {
    /// The subagent for one of a call's briefs. Whoever repeats the call finds the same one.
    pub fn of_child(org: &OrgId, call: &CallId, position: usize) -> Self {
        let task_id = TaskId::derive_near(call.as_str(), &[org.as_str(), call.as_str(), &position.to_string()]);
        Self { session_id: SessionId::derive(&[org.as_str(), task_id.as_str()]), task_id }
    }
}

/// An amount of what a task is limited in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Effort {
    pub model_calls: u32,
    pub tokens: u64,
    /// Time spent parked does not count.
    pub work_ms: u64,
}

impl Effort {
    pub fn new(model_calls: u32, tokens: u64, work: Duration) -> Self {
        Self { model_calls, tokens, work_ms: work.as_millis().try_into().unwrap_or(u64::MAX) }
    }

    pub fn of(usage: Usage, work: Duration) -> Self {
        Self::new(usage.model_calls, usage.tokens(), work)
    }

    pub fn work(self) -> Duration {
        Duration::from_millis(self.work_ms)
    }

    pub fn less(self, used: Self) -> Self {
        Self {
            model_calls: self.model_calls.saturating_sub(used.model_calls),
            tokens: self.tokens.saturating_sub(used.tokens),
            work_ms: self.work_ms.saturating_sub(used.work_ms),
        }
    }

    /// One of so many equal parts, unless it would lack any of the three.
    pub fn part(self, parts: usize) -> Option<Self> {
        let parts = u32::try_from(parts).ok()?;
        let part = Self {
            model_calls: self.model_calls.checked_div(parts)?,
            tokens: self.tokens / u64::from(parts),
            work_ms: self.work_ms / u64::from(parts),
        };
        (part.model_calls > 0 && part.tokens > 0 && part.work_ms > 0).then_some(part)
    }
}

impl Add for Effort {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            model_calls: self.model_calls.saturating_add(more.model_calls),
            tokens: self.tokens.saturating_add(more.tokens),
            work_ms: self.work_ms.saturating_add(more.work_ms),
        }
    }
}

/// What a subagent is given besides its brief.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    /// For itself and its own subagents together.
    pub share: Effort,
    pub tools: Vec<String>,
    /// The parent had read untrusted text when it wrote the brief.
    pub tainted: bool,
    /// All that it had read then.
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub exposure: Exposure,
    /// The collections that the parent is held to, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub knowledge: Vec<String>,
    /// The same, of skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
}

/// Where a subagent's task came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    pub task: TaskRef,
    /// The task that a person sent.
    pub root: TaskRef,
    /// From that one down to the parent.
    pub lineage: Vec<TaskId>,
    /// The agents in that line that handed over to another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<String>,
    pub terms: Terms,
}

/// Goes with each of a subagent's calls.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mandate {
    /// The task that a person sent. Its session's lists show what the call asks of them.
    pub root: TaskRef,
    /// The gate denies any other.
    pub tools: Vec<String>,
    /// Other agents above it. It has no right that one of them lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<String>,
    /// The collections that its parent is held to, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub knowledge: Vec<String>,
    /// The same, of skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
}

/// What a running task keeps of its subagents, and for its parent, from one call to the next.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Family {
    /// Every subagent that it has started.
    pub children: Vec<TaskId>,
    /// What those that have ended used.
    pub charged: Effort,
    /// What a subagent has to tell its parent, and how often that has changed.
    pub needs: Vec<Need>,
    pub revision: u32,
}

/// A call that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Need {
    pub task_id: TaskId,
    pub call_id: CallId,
    #[serde(flatten)]
    pub awaited: Awaited,
}

/// A call has leave to start these subagents, one for each of its briefs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delegated {
    pub task_id: TaskId,
    pub call_id: CallId,
    pub children: Vec<TaskRef>,
    pub terms: Terms,
    pub created_at: Timestamp,
}

/// What a subagent tells its parent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildNews {
    pub child_id: TaskId,
    pub state: ChildState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ChildState {
    Unfinished {
        /// Rises with each change of `needs`, since news may arrive out of order.
        revision: u32,
        /// Its own and its subagents'. Empty while it works.
        needs: Vec<Need>,
    },
    Ended {
        status: TaskStatus,
        /// The start of its answer, or why it failed.
        text: String,
        /// By itself and its subagents.
        spent: Effort,
        #[serde(default, skip_serializing_if = "Labels::is_empty")]
        labels: Labels,
        /// The first thing that screening found in what it read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        suspicion: Option<String>,
    },
}

impl Default for ChildState {
    fn default() -> Self {
        Self::Unfinished { revision: 0, needs: Vec::new() }
    }
}

impl ChildState {
    pub fn needs(&self) -> &[Need] {
        match self {
            Self::Unfinished { needs, .. } => needs,
            Self::Ended { .. } => &[],
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Ended { .. })
    }

    pub fn supersedes(&self, known: &Self) -> bool {
        match (known, self) {
            (Self::Ended { .. }, _) => false,
            (_, Self::Ended { .. }) => true,
            (Self::Unfinished { revision: known, .. }, Self::Unfinished { revision, .. }) => revision > known,
        }
    }
}

/// One of a call's subagents needs a person, has gone back to work, or has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildChanged {
    pub task_id: TaskId,
    pub call_id: CallId,
    pub child_id: TaskId,
    pub state: ChildState,
}
