//! Weighs what people have said against what the policy says.

use std::time::Duration;

use schemas::{
    ActorId, ApprovalId, Context, Digest, GrantId, Problem, SessionId, Timestamp,
    access::Role,
    call::{Tier, ToolCall},
    permissions::{ApprovalRouting, ApprovalStatus, Choice, Grant},
    receipts::Decision,
};

use super::{Assessment, BLANKET_TIER, rules};

pub const SESSION_GRANT_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    pub decision: Decision,
    /// For the receipt, so never an argument's text.
    pub basis: String,
    /// For the approver if it asks, and for the model if it denies.
    pub reason: String,
    pub approvers: Vec<ActorId>,
}

impl Ruling {
    pub fn new(decision: Decision, basis: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { decision, basis: basis.into(), reason: reason.into(), approvers: Vec::new() }
    }

    pub fn withdrawn() -> Self {
        Self::new(Decision::Deny, "withdrawn", "The call was denied: its task has ended.")
    }
}

/// What a person was asked about one call, and what they said.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub id: ApprovalId,
    pub session_id: SessionId,
    pub tool: String,
    pub fingerprint: Digest,
    pub tier: Tier,
    /// As last stored. [`Self::status_at`] also counts the time.
    pub status: ApprovalStatus,
    pub decision: Option<Choice>,
    pub decided_by: Option<ActorId>,
    pub expires_at: Timestamp,
    pub requester: ActorId,
    pub routing: ApprovalRouting,
    pub approved_by: Vec<ActorId>,
}

/// Whose grants cover a requester's calls. The built-in accounts share theirs, as one person's tools.
pub fn grant_holder(requester: &ActorId) -> ActorId {
    if requester.is_built_in() { ActorId::owner() } else { requester.clone() }
}

impl Question {
    /// Whether the caller may give this answer. The requester and admins may always deny.
    pub fn require_standing(&self, caller: &Context, choice: Choice, is_edit: bool) -> Result<(), Problem> {
        let may_deny = choice == Choice::Deny && (caller.actor == self.requester || caller.role() >= Role::Admin);
        if !may_deny && !self.routing.admits(caller, &self.requester) {
            return Err(Problem::forbidden(format!("this call waits for {}", self.routing)));
        }
        if self.routing.by_rule && matches!(choice, Choice::Session | Choice::Always) {
            return Err(Problem::invalid(
                "a rule has each of these calls approved on its own: decide `once` or `deny`",
            ));
        }
        if is_edit && !self.routing.takes_edits() {
            return Err(Problem::invalid(
                "this very call needs a second person, so no one can edit it: deny it instead",
            ));
        }
        // An edit runs with the requester's files, tools and secrets.
        if is_edit && caller.actor != self.requester && caller.role() < Role::Admin {
            return Err(Problem::forbidden("only the requester or an admin may edit a call: approve it or deny it"));
        }
        Ok(())
    }

    pub fn status_at(&self, now: Timestamp) -> ApprovalStatus {
        match self.status {
            ApprovalStatus::Pending if now >= self.expires_at => ApprovalStatus::Expired,
            status => status,
        }
    }

    pub fn require_pending(&self, now: Timestamp) -> Result<(), ApprovalStatus> {
        match self.status_at(now) {
            ApprovalStatus::Pending => Ok(()),
            closed => Err(closed),
        }
    }

    /// Takes a person's decision, and returns the standing leave that it gives.
    /// It stays pending until enough people have approved. If it is no longer pending, changes nothing and fails with its status.
    pub fn answer(&mut self, choice: Choice, by: &ActorId, now: Timestamp) -> Result<Option<Leave>, ApprovalStatus> {
        self.require_pending(now)?;
        if choice != Choice::Deny {
            if !self.approved_by.contains(by) {
                self.approved_by.push(by.clone());
            }
            if self.approved_by.len() < self.routing.needed.into() {
                return Ok(None);
            }
        }
        self.status = if choice == Choice::Deny { ApprovalStatus::Denied } else { ApprovalStatus::Approved };
        (self.decision, self.decided_by) = (Some(choice), Some(by.clone()));
        let grant = |tier, session_id, expires_at| Grant {
            id: GrantId::derive(&[self.id.as_str()]),
            tool: self.tool.clone(),
            tier,
            session_id,
            schedule_id: None,
            granted_by: by.clone(),
            holder: grant_holder(&self.requester),
            created_at: now,
            expires_at,
        };
        Ok(match choice {
            Choice::Once | Choice::Deny => None,
            Choice::Session => Some(Leave {
                grant: grant(self.tier, Some(self.session_id.clone()), Some(now + SESSION_GRANT_LIFETIME)),
                fingerprint: Some(self.fingerprint),
            }),
            Choice::Always => Some(Leave { grant: grant(BLANKET_TIER, None, None), fingerprint: None }),
        })
    }

    /// Closes this question for good, and opens `id` about the edited call. The person's `choice` answers that one,
    /// unless the edit has raised the tier: they have then yet to be told what they would allow.
    pub fn amend(
        &mut self,
        id: ApprovalId,
        edited: &Assessment,
        choice: Choice,
        by: &ActorId,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<Amendment, ApprovalStatus> {
        self.require_pending(now)?;
        let Assessment { fingerprint, tier, .. } = *edited;
        let mut question = Self { id, fingerprint, tier, expires_at: now + lifetime, ..self.clone() };
        let leave = if tier <= self.tier { question.answer(choice, by, now)? } else { None };
        (self.status, self.decision, self.decided_by) = (ApprovalStatus::Edited, Some(choice), Some(by.clone()));
        Ok(Amendment { question, leave })
    }
}

/// What a person's edit makes of a question.
#[derive(Debug, Clone, PartialEq)]
pub struct Amendment {
    /// The question about the new call.
    pub question: Question,
    pub leave: Option<Leave>,
}

/// A grant that has not been revoked.
#[derive(Debug, Clone, PartialEq)]
pub struct Leave {
    pub grant: Grant,
    /// Set on a grant that covers one exact call.
    pub fingerprint: Option<Digest>,
}

impl Leave {
    fn covers(&self, call: &ToolCall, assessment: &Assessment, now: Timestamp) -> bool {
        let Self { grant, fingerprint } = self;
        grant.tool == call.tool
            && assessment.tier <= grant.tier
            && grant.expires_at.is_none_or(|end| now < end)
            && grant.session_id.as_ref().is_none_or(|session| *session == call.session_id)
            && fingerprint.is_none_or(|exact| exact == assessment.fingerprint)
    }
}

/// The policy's denial beats everything. Next, a call that was put to a person follows their answer, whatever has
/// been allowed since. Only then do grants count.
pub fn judge(
    call: &ToolCall,
    assessment: &Assessment,
    question: Option<&Question>,
    grants: &[Leave],
    now: Timestamp,
) -> Ruling {
    let covering = grants.iter().find(|leave| assessment.routing.is_none() && leave.covers(call, assessment, now));
    match (assessment.ruling.decision, question, covering) {
        (Decision::Allow | Decision::Ask, Some(question), _) => follow(question, assessment, now),
        (Decision::Ask, None, Some(Leave { grant, .. })) => Ruling {
            approvers: vec![grant.granted_by.clone()],
            ..Ruling::new(Decision::Allow, format!("grant:{}", grant.id), "A grant covers the call.")
        },
        _ => assessment.ruling.clone(),
    }
}

fn follow(question: &Question, assessment: &Assessment, now: Timestamp) -> Ruling {
    let ruling = |decision, basis, reason| Ruling::new(decision, format!("{basis}:{}", question.id), reason);
    let signed = |ruling| Ruling { approvers: question.decided_by.iter().cloned().collect(), ..ruling };
    let changed = question.fingerprint != assessment.fingerprint || question.tier < assessment.tier;
    let is_outranked = assessment.routing.clone().is_some_and(|wanted| !rules::meets(&question.routing, &wanted));
    match question.status_at(now) {
        ApprovalStatus::Withdrawn => Ruling::withdrawn(),
        ApprovalStatus::Edited => signed(ruling(Decision::Deny, "edited", "A person changed the call's arguments.")),
        ApprovalStatus::Expired => {
            ruling(Decision::Deny, "expired", "The call was denied: the request for approval expired with no answer.")
        }
        ApprovalStatus::Denied if question.decided_by.is_none() => {
            ruling(Decision::Deny, "approval", "The call was denied while it waited for approval.")
        }
        ApprovalStatus::Denied => signed(ruling(Decision::Deny, "approval", "The call was denied by a person.")),
        ApprovalStatus::Pending | ApprovalStatus::Approved if changed => ruling(
            Decision::Deny,
            "changed",
            "The call was denied: it, its tool or its directory changed after approval was asked for. Make it again.",
        ),
        ApprovalStatus::Pending | ApprovalStatus::Approved if is_outranked => ruling(
            Decision::Deny,
            "changed",
            "The call was denied: the policy has come to want other approvers for it. Make it again.",
        ),
        ApprovalStatus::Pending => ruling(Decision::Ask, "approval", "The call waits for a person."),
        ApprovalStatus::Approved if question.approved_by.len() > 1 => Ruling {
            approvers: question.approved_by.clone(),
            ..ruling(Decision::Allow, "approval", "People approved the call.")
        },
        ApprovalStatus::Approved => signed(ruling(Decision::Allow, "approval", "A person approved the call.")),
    }
}
