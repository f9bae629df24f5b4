//! The session log: what `session` appends and everyone else follows.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, ApprovalId, Audience, CallId, Context, Digest, InstanceId, MessageId, OrgId, Problem, QuestionId,
    SessionId, TaskId, Timestamp,
    agents::Charter,
    artifact::Artifact,
    call::ToolOutput,
    delegation::{ChildChanged, Delegated, Parent},
    errand::Briefing,
    fork::{Forked, Moved, Sequel},
    memory::Recollection,
    message::Message,
    models::Routing,
    perimeter::Exposure,
    seat::Seat,
    session::Home,
    task::{Encoding, Surface, Task, Usage},
};

/// One append: the events of one step, stored together or not at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub org: OrgId,
    pub at: Timestamp,
    pub writer: Writer,
    /// The writer takes over the session's work, and fences off whoever had it.
    pub claims: bool,
    pub events: Vec<Event>,
}

/// The delivery of a queued message that an entry was written under.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Writer {
    /// The message's stream and sequence.
    pub input: String,
    /// How many times the message had been delivered.
    pub delivery: u64,
    pub worker: InstanceId,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionState {
    #[default]
    Idle,
    Thinking,
    ToolWait,
    /// Every open call waits for a person: for leave, an answer, or a review of its effect.
    ApprovalWait,
    Compacting,
    /// The last task failed. The session takes the next one as if it were idle.
    Error,
}

/// A task that has passed every check at the door.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    pub task_id: TaskId,
    pub session_id: SessionId,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Artifact>,
    pub agent: String,
    pub requester: Context,
    pub surface: Surface,
    pub encoding: Encoding,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Set on a subagent's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Box<Parent>>,
    /// Set on a retry, and on a task that has moved here from another session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequel: Option<Box<Sequel>>,
    /// Stands for the request that made it, if that was a retry or named a session that has moved since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Digest>,
    /// Set unless the agent is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charter: Option<Arc<Charter>>,
    /// Where its result goes, if it came from a client with an API key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seat: Option<Box<Seat>>,
    /// Of its prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Set on a schedule's run, an evaluation's trial and an MCP client's call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub briefing: Option<Box<Briefing>>,
}

impl Submission {
    /// What an idempotency key is bound to.
    pub fn request_digest(&self) -> Digest {
        let Self { prompt, session_id, agent, attachments, model, output_schema, request, .. } = self;
        if let Some(request) = request {
            return *request;
        }
        // Stored keys were bound to the first digest alone.
        let digest = Digest::of_json(&(Digest::of(prompt), session_id, agent));
        let digest = if attachments.is_empty() { digest } else { Digest::of_json(&(digest, attachments)) };
        let is_plain = model.is_none() && output_schema.is_none();
        let digest = if is_plain { digest } else { Digest::of_json(&(digest, model, output_schema)) };
        let digest = self.label.as_ref().map_or(digest, |label| Digest::of_json(&(digest, label)));
        // One person's repeat of another's task must not be answered with its result.
        let Context { actor, audience, workspace, .. } = &self.requester;
        let is_hosts =
            actor.is_built_in() && self.seat.is_none() && audience.as_ref().is_none_or(Audience::is_built_in);
        if is_hosts && workspace.is_none() { digest } else { Digest::of_json(&(digest, actor, audience, workspace)) }
    }

    /// What its session has read once it starts.
    pub fn exposure(&self) -> Exposure {
        let mut exposure = self.parent.as_ref().map(|parent| parent.terms.exposure.clone()).unwrap_or_default();
        exposure.labels.extend(self.attachments.iter().flat_map(|file| &file.labels).chain(&self.label).cloned());
        exposure.untrusted |=
            !self.attachments.is_empty() || self.parent.as_ref().is_some_and(|parent| parent.terms.tainted);
        if let Some(briefing) = &self.briefing {
            exposure.absorb(briefing.exposure.clone());
            exposure.untrusted |= !briefing.enclosures.is_empty();
        }
        exposure
    }

    /// Of the session that it begins.
    pub fn home(&self) -> Home {
        let agent = self.charter.as_ref().map(|_| self.agent.clone());
        Home {
            visibility: self.requester.audience.clone(),
            workspace: self.requester.workspace.clone(),
            agent,
            is_rehearsal: self.requester.is_rehearsal(),
        }
    }

    pub fn as_queued(&self) -> Task {
        let parent = self.parent.as_ref().map(|parent| parent.task.clone());
        let Home { visibility, agent, .. } = self.home();
        let requester = visibility.as_ref().map(|_| self.requester.actor.clone());
        let agent_version = self.charter.as_ref().map(|charter| charter.version);
        Task {
            parent,
            requester,
            visibility,
            agent,
            agent_version,
            ..Task::queued(self.task_id.clone(), self.session_id.clone(), self.created_at)
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OfferedTool {
    pub name: String,
    pub digest: Digest,
    /// The model is not told of it. A call of it still goes to the gate, to be denied with a reason and a receipt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    TaskAccepted(Submission),
    TaskStarted {
        task_id: TaskId,
        tools: Vec<OfferedTool>,
    },
    /// What the task's prompt holds from memory. There is no such event if that is nothing.
    Recalled(Recollection),
    /// Replaces whatever live text followers have shown for this task since its last reply.
    ModelReplied {
        task_id: TaskId,
        message_id: MessageId,
        message: Message,
        usage: Usage,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        routing: Option<Routing>,
        /// The request's size as it was guessed, uncorrected. With `usage`, it corrects the next guess.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        estimated_input_tokens: Option<u64>,
    },
    /// The reply before does not match the task's `output_schema`, and the model is asked once more.
    AnswerRefused {
        task_id: TaskId,
        reason: String,
    },
    /// The provider asked for a long pause, and the task is parked until then.
    ModelDeferred {
        task_id: TaskId,
        until: Timestamp,
    },
    ModelResumed {
        task_id: TaskId,
    },
    /// A model is above its ceiling for this session. The call, named `model:NAME`, goes through the gate and no further.
    LeaveSought {
        task_id: TaskId,
        call_id: CallId,
        tool: String,
    },
    CallHeld {
        task_id: TaskId,
        call_id: CallId,
        approval_id: ApprovalId,
        expires_at: Timestamp,
    },
    /// A person changed a held call's arguments. That call never runs, and no later event names it: `replacement` goes
    /// through the gate in its place, and its result answers the call in the model's reply.
    CallEdited {
        task_id: TaskId,
        call_id: CallId,
        replacement: CallId,
        arguments: Value,
        edited_by: ActorId,
    },
    /// No one knows whether the call took effect. A person resolves it.
    CallInDoubt {
        task_id: TaskId,
        call_id: CallId,
    },
    /// The call has stopped to ask a person.
    QuestionAsked {
        task_id: TaskId,
        call_id: CallId,
        question_id: QuestionId,
        expires_at: Timestamp,
    },
    /// Something about the call has changed, so it goes through the gate again.
    CallWoken {
        task_id: TaskId,
        call_id: CallId,
    },
    CallFinished {
        task_id: TaskId,
        call_id: CallId,
        tool: String,
        output: ToolOutput,
    },
    CompactionStarted {
        task_id: TaskId,
        /// How many messages, from the start of the model's history, the summary will replace.
        replaces: usize,
        /// The conversation will go on from the summary in a new session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        forks: bool,
    },
    Compacted {
        task_id: TaskId,
        summary: Message,
        usage: Usage,
        /// Why there is no new summary. `summary` then marks a cut, and the next one takes in what was cut.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<Problem>,
    },
    Delegated(Delegated),
    /// The call's subagents are on the queue, and it waits for them.
    ChildrenQueued {
        task_id: TaskId,
        call_id: CallId,
    },
    ChildChanged(ChildChanged),
    Forked(Forked),
    Moved(Moved),
    /// All that came before is erased. The entry goes on to end each task again, without its content.
    Erased {
        home: Home,
        /// How many the model had given.
        replies: u64,
    },
    TaskEnded {
        task: Task,
    },
    StateChanged {
        state: SessionState,
    },
}

impl Event {
    /// The `type` field, and the event's name in a stream.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// Live text. It is not stored: the `model_replied` event that follows has all of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Delta {
    pub task_id: TaskId,
    /// Names one attempt at a reply. When a later one appears, drop the text of the earlier.
    pub message_id: MessageId,
    /// How many bytes of this attempt's text came before.
    pub offset: usize,
    pub text: String,
}
