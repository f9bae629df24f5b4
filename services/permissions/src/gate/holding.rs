//! The calls that wait for a person: putting one to them, and deciding it by what they have said.

use kit::fail_point::fail_point;
use schemas::{
    Context, Problem, Timestamp,
    call::ToolCall,
    people::Clearance,
    perimeter::Exposure,
    permissions::{ApprovalRouting, ApprovalStatus, Approver, Verdict},
    receipts::Decision,
};

use super::{Gate, final_verdict};
use crate::{
    approvals::{self, edits},
    policy::{Assessment, Policy, Question, Ruling, judge},
    store::{Case, Content},
};

impl Gate {
    /// Puts a call to a person. The receipt comes first, so a request that can be seen always has one.
    pub(super) async fn hold(
        &self,
        context: &Context,
        call: &ToolCall,
        policy: &Policy,
        assessment: &Assessment,
        routing: ApprovalRouting,
        content: Content,
    ) -> Result<Verdict, Problem> {
        let standing = self.record(context, call, assessment, &assessment.ruling).await?;
        if standing != Decision::Ask {
            return final_verdict(standing, assessment.ruling.clone());
        }
        let now = Timestamp::now();
        let case = Case {
            question: Question {
                id: approvals::id_of(&context.org, &call.id),
                session_id: call.session_id.clone(),
                tool: call.tool.clone(),
                fingerprint: assessment.fingerprint,
                tier: assessment.tier,
                status: ApprovalStatus::Pending,
                decision: None,
                decided_by: None,
                expires_at: now + context.schedule().map_or(self.approval_lifetime, |_| self.unattended_lifetime),
                requester: context.actor.clone(),
                routing,
                approved_by: Vec::new(),
            },
            task_id: call.task_id.clone(),
            call_id: call.id.clone(),
            root: call.mandate.as_ref().map(|mandate| mandate.root.clone()),
            reason: with_suspicions(&assessment.ruling.reason, &call.exposure),
            audience: context.ring(),
            workspace: context.workspace.clone(),
            policy: policy.digest(),
            content_bytes: content.bytes(),
            created_at: now,
            ticket: None,
            timers: 0,
            settled: false,
        };
        let stored = approvals::open(&self.store(context), case, &content).await?;
        self.outbox.flush();
        fail_point("permissions.after_request");
        match stored {
            Some(case) if judge(call, assessment, Some(&case.question), &[], now).decision == Decision::Ask => {
                Ok(held(case))
            }
            Some(case) => self.follow(context, call, assessment, case, now).await,
            None => {
                let ruling = Ruling::withdrawn();
                final_verdict(self.record(context, call, assessment, &ruling).await?, ruling)
            }
        }
    }

    /// Decides a call that has been put to a person.
    pub(super) async fn follow(
        &self,
        context: &Context,
        call: &ToolCall,
        assessment: &Assessment,
        case: Case,
        now: Timestamp,
    ) -> Result<Verdict, Problem> {
        let ruling = judge(call, assessment, Some(&case.question), &[], now);
        let standing = self.record(context, call, assessment, &ruling).await?;
        if (standing, ruling.decision) == (Decision::Ask, Decision::Ask) {
            return Ok(held(case));
        }
        let unanswered = if standing == Decision::Allow { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        let verdict = match edits::of(&self.store(context), &case).await? {
            Some(edit) if standing == Decision::Deny => Verdict::Edited(edit),
            _ => final_verdict(standing, ruling)?,
        };
        if !case.settled {
            approvals::settle(&self.store(context), &case.question.id, unanswered, now).await?;
            self.outbox.flush();
        }
        Ok(verdict)
    }
}

/// Where no rule says, a call is its requester's to decide; a service account's goes to the approvers.
pub(super) fn route(assessment: &Assessment, clearance: &Clearance) -> ApprovalRouting {
    match assessment.routing.clone() {
        Some(routing) if routing.to == Approver::Manager => {
            ApprovalRouting { manager: clearance.manager.clone(), ..routing }
        }
        Some(routing) if routing.to != Approver::Requester => routing,
        routing if clearance.access.is_person => routing.unwrap_or_default(),
        routing => ApprovalRouting { to: Approver::Approver, ..routing.unwrap_or_default() },
    }
}

fn with_suspicions(reason: &str, exposure: &Exposure) -> String {
    if exposure.suspicions.is_empty() {
        return reason.into();
    }
    format!("{reason} Take care, since instructions may have been injected: {}.", exposure.suspicions.join("; "))
}

fn held(case: Case) -> Verdict {
    Verdict::Held { approval_id: case.question.id, expires_at: case.question.expires_at }
}
