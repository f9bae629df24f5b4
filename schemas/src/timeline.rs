//! Tasks over time: the steps of one, and how many ended when.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApprovalId, CallId, QuestionId, TaskId, Timestamp,
    artifact::Artifact,
    call::ToolOutput,
    delegation::Effort,
    models::Routing,
    task::{Task, Usage},
};

/// How far back a chart looks. Its buckets are aligned to UTC, and the last holds the present.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Span {
    Hour,
    #[default]
    Day,
    Week,
    Month,
}

impl Span {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// The minutes in a bucket, and the number of buckets.
    fn shape(self) -> (i64, i64) {
        match self {
            Self::Hour => (2, 30),
            Self::Day => (60, 24),
            Self::Week => (6 * 60, 28),
            Self::Month => (24 * 60, 30),
        }
    }

    pub fn bucket(self) -> Duration {
        Duration::from_mins(self.shape().0.unsigned_abs())
    }

    pub fn bucket_millis(self) -> i64 {
        self.shape().0 * 60_000
    }

    /// When each bucket starts, oldest first.
    pub fn starts(self, now: Timestamp) -> Vec<Timestamp> {
        let (length, count) = (self.bucket_millis(), self.shape().1);
        (0..count).rev().map(|back| Timestamp::from_millis((now.millis() / length - back) * length)).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetActivity {
    #[serde(default)]
    pub span: Span,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub span: Span,
    /// Oldest first, empty ones included.
    pub buckets: Vec<ActivityBucket>,
    pub total: Endings,
    /// How many tasks are queued now, however old.
    pub queued: u64,
    pub running: u64,
    /// For a person.
    pub waiting: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActivityBucket {
    pub start: Timestamp,
    #[serde(flatten)]
    pub ended: Endings,
}

/// The tasks that ended in some period.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Endings {
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// The median time from submission to answer, to within 7%. Null if none completed.
    pub p50_ms: Option<u64>,
    pub p95_ms: Option<u64>,
}

impl Endings {
    pub fn count(&self) -> u64 {
        self.completed + self.failed + self.cancelled
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetTimeline {
    pub id: TaskId,
}

/// A task, replayed from its session's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    pub task: Task,
    /// Only its start, or nothing, for a task that the log has not accepted.
    pub prompt: String,
    pub attachments: Vec<Artifact>,
    /// What a subagent was given of its parent's limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Effort>,
    /// In the order in which they began. The calls of one reply overlap.
    pub steps: Vec<Step>,
    /// When the task ended or, until it has, when this was read.
    pub until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub started_at: Timestamp,
    /// Null while it goes on.
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "programs match on `Call`, and most steps are calls")]
pub enum Work {
    Queue,
    /// `usage` is null unless the model replied.
    Model {
        text: String,
        usage: Option<Usage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        routing: Option<Routing>,
    },
    /// The provider asked for it.
    Pause {
        until: Timestamp,
    },
    Compaction {
        summary: String,
        usage: Option<Usage>,
    },
    Call(CallStep),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallStep {
    pub call_id: CallId,
    pub tool: String,
    pub arguments: Value,
    pub output: Option<ToolOutput>,
    pub waits: Vec<PersonWait>,
    /// A person edited this call's arguments, and that call took its place.
    pub replaced_by: Option<CallId>,
    /// The call that a person edited into this one.
    pub replaces: Option<CallId>,
    /// The subagents that it started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<TaskId>,
}

/// The part of a call that was spent waiting for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PersonWait {
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub awaited: Awaited,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Awaited {
    Approval {
        approval_id: ApprovalId,
    },
    Answer {
        question_id: QuestionId,
    },
    /// Of an effect whose outcome is unknown.
    Review,
}

impl Timeline {
    /// How long a step or a wait took, or has taken so far.
    pub fn length(&self, started_at: Timestamp, ended_at: Option<Timestamp>) -> Duration {
        ended_at.unwrap_or(self.until).since(started_at)
    }

    /// How far through the task `at` is, from 0 to 1.
    pub fn fraction(&self, at: Timestamp) -> f64 {
        let whole = self.until.since(self.task.created_at).max(Duration::from_millis(1));
        at.since(self.task.created_at).div_duration_f64(whole).min(1.0)
    }
}

impl Work {
    pub fn name(&self) -> &str {
        match self {
            Self::Queue => "Queued",
            Self::Model { .. } => "Model",
            Self::Pause { .. } => "Provider's pause",
            Self::Compaction { .. } => "Compaction",
            Self::Call(call) => &call.tool,
        }
    }

    /// Which model answered, and why that one.
    pub fn routing(&self) -> Option<&Routing> {
        match self {
            Self::Model { routing, .. } => routing.as_ref(),
            _ => None,
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Model { usage, .. } | Self::Compaction { usage, .. } => *usage,
            _ => None,
        }
    }
}

impl Awaited {
    /// Completes "waited for …".
    pub fn name(&self) -> &'static str {
        match self {
            Self::Approval { .. } => "approval",
            Self::Answer { .. } => "an answer",
            Self::Review => "a review",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_aligned_and_the_last_holds_the_present() {
        let now = Timestamp::from_millis(1_800_000_123_456);
        for (&span, hours) in Span::ALL.iter().zip([1, 24, 7 * 24, 30 * 24]) {
            let starts = span.starts(now);
            assert!(starts.iter().all(|start| start.millis() % span.bucket_millis() == 0));
            let last = starts[starts.len() - 1];
            assert!(last <= now && now < last + span.bucket());
            assert_eq!((last + span.bucket()).since(starts[0]), Duration::from_hours(hours));
        }
    }
}
