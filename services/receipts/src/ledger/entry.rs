//! What the ledger knows about one call.

use std::collections::BTreeMap;

use schemas::{
    ActorId, Audience, Context, Digest, InstanceId, Problem, QuestionId, SessionId, Timestamp,
    access::Role,
    call::{LogPosition, Tier, ToolCall, ToolOutput},
    delegation::TaskRef,
    perimeter::Exposure,
    policy::{Outcome, PastCall, Setting},
    receipts::{Decision, Effect, EffectStatus, RecordDecision, Resolution},
    task::DEFAULT_AGENT,
    text::preview,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Asked, parking::Exchange};
use crate::format::{About, Doubt, salted};

/// A model can ask for a tool by any name, and a chain keeps what it is given for ever.
pub(super) const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub about: About,
    pub session: SessionId,
    /// For a subagent's call, the task that a person sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<TaskRef>,
    pub position: LogPosition,
    pub requester: ActorId,
    /// Its session's. The ledger decides nothing by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    pub arguments_digest: Digest,
    pub created_at: Timestamp,
    pub tier: Tier,
    pub decision: Decision,
    pub phase: Phase,
    /// How many attempts have been admitted.
    pub attempt: u32,
    pub doubt: Option<Doubt>,
    pub rulings: Vec<Ruling>,
    /// Who allowed it, unless the requester could do so alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<ActorId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Asked>,
    /// Of the policy that last decided it.
    #[serde(default)]
    pub epoch: u64,
    /// These three let a simulation decide it again.
    #[serde(default)]
    pub basis: String,
    #[serde(default)]
    pub setting: Setting,
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub exposure: Exposure,
    /// Stored apart from the rest, so that it can be erased.
    #[serde(skip)]
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Phase {
    /// Nothing has been admitted.
    Decided,
    Running {
        instance: InstanceId,
        ticket: String,
        idempotent: bool,
        until: Timestamp,
    },
    Unknown,
    Retrying,
    /// Its latest question is open.
    Parked,
    /// That question was answered or has expired, and the next attempt has yet to be admitted.
    Resumable,
    /// It was denied between a question and the next attempt.
    Withdrawn,
    /// The outcome of this attempt is the call's result.
    Finished {
        attempt: u32,
        is_error: bool,
    },
    /// A person's word is the call's result. `retry` here means that a denial stopped the retry.
    Resolved {
        resolution: Resolution,
    },
}

/// What a person said about a doubt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub resolution: Resolution,
    pub by: ActorId,
    pub ticket: String,
}

/// All that would help to guess what a call's digests stand for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub salt: String,
    /// What the standing decision is bound to.
    pub fingerprint: Option<Digest>,
    /// By attempt.
    pub outputs: BTreeMap<u32, ToolOutput>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub exchanges: BTreeMap<QuestionId, Exchange>,
}

impl Content {
    pub fn digest(&self, label: &str, value: &impl Serialize) -> Digest {
        salted(&self.salt, label, value)
    }
}

impl Entry {
    /// Seeing an effect is not enough to settle it. A retry spends its approval again, so it takes an approver's word.
    pub fn require_standing(&self, caller: &Context, resolution: Resolution) -> Result<(), Problem> {
        let (is_requester, is_admin) = (caller.actor == self.requester, caller.role() >= Role::Admin);
        let is_approver = self.approvers.contains(&caller.actor);
        if !(is_requester || is_admin || is_approver) {
            return Err(Problem::forbidden("only the requester, an approver of the call or an admin may say that"));
        }
        if resolution == Resolution::Retry && is_requester && !is_approver && !self.approvers.is_empty() {
            return Err(Problem::forbidden(
                "someone else approved this call, so they or another admin must ask for a retry; or say `failed`",
            ));
        }
        Ok(())
    }

    pub(super) fn new(request: &RecordDecision, requester: &ActorId, salt: &[u8; 32], now: Timestamp) -> Self {
        let call = &request.call;
        let content = Content { salt: hex::encode(salt), ..Content::default() };
        Self {
            about: about(call),
            session: call.session_id.clone(),
            root: call.mandate.as_ref().map(|mandate| mandate.root.clone()),
            position: call.position.clone(),
            requester: requester.clone(),
            audience: None,
            arguments_digest: content.digest("arguments", &call.arguments),
            created_at: now,
            tier: request.tier,
            decision: request.decision,
            phase: Phase::Decided,
            attempt: 0,
            doubt: None,
            rulings: Vec::new(),
            approvers: Vec::new(),
            questions: Vec::new(),
            epoch: 0,
            basis: String::new(),
            setting: Setting::default(),
            exposure: call.exposure.clone(),
            content,
        }
    }

    /// Whether a request that carries this entry's id means the same call.
    pub(super) fn is_for(&self, call: &ToolCall, fingerprint: Digest) -> bool {
        // A fingerprint covers the arguments, so they need hashing only when it has changed, as after an upgrade.
        (&self.session, &self.position, &self.about) == (&call.session_id, &call.position, &about(call))
            && (self.is_bound_to(fingerprint)
                || self.arguments_digest == self.content.digest("arguments", &call.arguments))
    }

    pub(super) fn is_bound_to(&self, fingerprint: Digest) -> bool {
        self.content.fingerprint == Some(fingerprint)
    }

    /// What the model reads, once the call has ended. It never changes after that.
    pub fn result(&self) -> Option<ToolOutput> {
        const LOST: &str = "Chancery could not tell whether this call took effect.";
        Some(match self.phase {
            Phase::Finished { attempt, .. } => {
                let kept = self.content.outputs.get(&attempt).cloned();
                kept.unwrap_or_else(|| ToolOutput::error("This call ran, and its output is no longer kept."))
            }
            Phase::Resolved { resolution: Resolution::Happened } => ToolOutput::report(format!(
                "{LOST} A person checked and says that it did. Its output is not available. Do not repeat it."
            )),
            Phase::Resolved { resolution: Resolution::Failed } => {
                ToolOutput::error(format!("{LOST} A person checked and says that it did not."))
            }
            Phase::Resolved { resolution: Resolution::Retry } => ToolOutput::error(format!(
                "{LOST} A person asked for another attempt, but the call is now denied, so none was made."
            )),
            Phase::Withdrawn => ToolOutput::error("The call was denied after it had asked its question."),
            _ => return None,
        })
    }

    /// When the lease ends, if the call then needs a person. An idempotent call waits to be asked for again.
    pub fn doubtful_at(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::Running { idempotent, until, .. } if !idempotent || self.decision == Decision::Deny => Some(until),
            _ => None,
        }
    }

    /// When time alone will change it.
    pub fn due_at(&self) -> Option<Timestamp> {
        self.doubtful_at().or_else(|| Some(self.open_question()?.expires_at))
    }

    /// A call that was only decided is not an effect, and has none.
    pub fn status(&self) -> Option<EffectStatus> {
        let ended = |is_error| if is_error { EffectStatus::Failed } else { EffectStatus::Succeeded };
        Some(match self.phase {
            Phase::Decided => return None,
            Phase::Running { .. } | Phase::Parked | Phase::Resumable => EffectStatus::Running,
            Phase::Withdrawn => EffectStatus::Failed,
            Phase::Unknown => EffectStatus::Unknown,
            Phase::Retrying => EffectStatus::Retrying,
            Phase::Finished { is_error, .. } => ended(is_error),
            // A real outcome, however late, knows better than the person did.
            Phase::Resolved { resolution } => {
                let real = self.content.outputs.get(&self.attempt);
                ended(real.map_or(resolution != Resolution::Happened, |output| output.is_error))
            }
        })
    }

    pub fn into_past(self, arguments: Value) -> PastCall {
        let Self { about: About { call: id, task: task_id, tool }, requester, mut setting, exposure, .. } = self;
        setting.agents.extend(setting.agents.is_empty().then(|| DEFAULT_AGENT.into()));
        let outcome = Outcome { decision: self.decision, basis: self.basis };
        PastCall { id, task_id, at: self.created_at, requester, tool, arguments, setting, exposure, outcome }
    }

    pub fn into_effect(mut self, arguments: Value) -> Option<Effect> {
        let (status, ruling) = (self.status()?, self.rulings.pop());
        Some(Effect {
            id: self.about.call,
            session_id: self.session,
            task_id: self.about.task,
            tool: self.about.tool,
            arguments,
            status,
            attempt: self.attempt,
            doubt: self.doubt.map(|doubt| explain(doubt).into()),
            resolution: ruling.as_ref().map(|ruling| ruling.resolution),
            resolved_by: ruling.map(|ruling| ruling.by),
            created_at: self.created_at,
            root: self.root,
        })
    }
}

fn about(call: &ToolCall) -> About {
    About { call: call.id.clone(), task: call.task_id.clone(), tool: preview(&call.tool, MAX_NAME_BYTES) }
}

fn explain(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::LeaseLapsed => "The process that ran the call stopped answering before it reported an outcome.",
        Doubt::LogBehindLedger => {
            "The session's log has lost a reply whose calls had been admitted. This call has not run, but it may \
             repeat one of those."
        }
    }
}
