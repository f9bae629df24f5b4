//! Tasks that no person has just sent: a schedule's runs, and an evaluation's trials.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, Context, Digest, EvaluationId, ScheduleId, SessionId, TaskId,
    call::Tier,
    evaluations::Recording,
    message::{Origin, Part},
    outside::DirectCall,
    perimeter::Exposure,
    task::{NewTask, Surface, Task},
    tools::ToolSpec,
};

/// Goes with all of such a task's work, its subagents' included.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Errand {
    Run {
        schedule_id: ScheduleId,
    },
    /// No call with an effect runs: it is answered from the case's recorded results.
    Rehearsal {
        evaluation_id: EvaluationId,
        /// Its place among the evaluation's trials.
        trial: usize,
    },
}

impl Context {
    pub fn schedule(&self) -> Option<&ScheduleId> {
        match self.errand.as_deref()? {
            Errand::Run { schedule_id } => Some(schedule_id),
            Errand::Rehearsal { .. } => None,
        }
    }

    pub fn is_rehearsal(&self) -> bool {
        matches!(self.errand.as_deref(), Some(Errand::Rehearsal { .. }))
    }

    /// A rehearsal's leave has a fingerprint of its own, so that it cannot be spent on the real call.
    pub fn bind(&self, fingerprint: Digest) -> Digest {
        if self.is_rehearsal() { Digest::of_json(&("rehearsal", fingerprint)) } else { fingerprint }
    }

    pub fn surface_of_errand(&self) -> Surface {
        if self.is_rehearsal() { Surface::Evaluation } else { Surface::Schedule }
    }
}

impl ToolSpec {
    /// Whether a rehearsal may really run it: it only reads, and troubles no one.
    pub fn runs_in_rehearsal(&self) -> bool {
        self.tier == Tier::Read && self.name != "ask_user"
    }
}

/// What follows such a task's prompt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Briefing {
    /// Chancery's own words.
    pub note: String,
    pub enclosures: Vec<Enclosure>,
    /// What the prompt and the enclosures were drawn from.
    pub exposure: Exposure,
    /// The task makes this call, and no model is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<DirectCall>,
    /// The original of this restored installation may have run it, so it waits for a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_review: bool,
}

/// Text that no one here vouches for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Enclosure {
    /// Chancery's own name for it.
    pub heading: String,
    pub text: String,
}

impl Briefing {
    pub(crate) fn parts(&self) -> impl Iterator<Item = Part> {
        let own = |text: String| Part::Text { text, origin: Origin::User, tainted: false };
        let enclosed = self.enclosures.iter().flat_map(move |Enclosure { heading, text }| {
            [own(format!("{heading}:")), Part::Text { text: text.clone(), origin: Origin::Trigger, tainted: true }]
        });
        (!self.note.is_empty()).then(|| own(self.note.clone())).into_iter().chain(enclosed)
    }
}

/// Queues the task of the context's errand, and replies once it is stored. A repeat gets that task as it stands.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SubmitErrand {
    /// A generated id, which no client can have taken.
    pub id: TaskId,
    pub task: NewTask,
    pub briefing: Briefing,
    /// By default, the current one.
    pub agent_version: Option<u32>,
}

/// Those of them that exist.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetTasks {
    pub ids: Vec<TaskId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetTaskRecord {
    pub id: TaskId,
}

/// What a task was asked, and what came of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskRecord {
    pub task: Task,
    pub prompt: String,
    /// Its own calls, and then its subagents'.
    pub calls: Vec<Recording>,
    /// Those subagents.
    pub descendants: Vec<TaskId>,
}

/// Erases what `scheduler` keeps of a session's result, or all that is a person's.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EraseRuns {
    Session { id: SessionId },
    Person { id: ActorId },
}
