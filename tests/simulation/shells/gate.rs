//! `permissions::gate` and `permissions::approvals`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use permissions::policy::{Amendment, Assessment, Leave, Question, Ruling, judge};
use schemas::{
    ActorId, ApprovalId, CallId,
    call::ToolCall,
    permissions::{ApprovalStatus, Choice, Edit, Verdict},
    receipts::{Decision, RecordDecision},
    session::WakeReason,
};
use serde_json::Value;

use super::{clerk, outbox};
use crate::{
    scenario::Bug,
    witness::Sight,
    world::{Node, Role},
};

#[derive(Default)]
pub(crate) struct Rows {
    pub cases: BTreeMap<CallId, Case>,
    withdrawn: BTreeSet<CallId>,
    grants: Vec<Leave>,
}

pub(crate) struct Case {
    pub call: ToolCall,
    pub question: Question,
    timers: u64,
}

pub(super) async fn decide(node: Node, call: ToolCall) -> Verdict {
    Gate::new(&node, &call).decide().await
}

pub(super) async fn withdraw(node: Node, mut calls: Vec<ToolCall>) {
    while !calls.is_empty() {
        withdraw_these(&node, &calls).await;
        calls = calls.iter().filter_map(|call| replacement(&node, call)).collect();
    }
}

fn replacement(node: &Node, call: &ToolCall) -> Option<ToolCall> {
    node.stores.permissions.borrow().cases.get(&call.id.after_edit()).map(|case| case.call.clone())
}

async fn withdraw_these(node: &Node, calls: &[ToolCall]) {
    for call in calls {
        let mut rows = node.stores.permissions.borrow_mut();
        rows.withdrawn.insert(call.id.clone());
        if let Some(case) = rows.cases.get_mut(&call.id) {
            case.close(node, ApprovalStatus::Withdrawn);
        }
    }
    for call in calls {
        Gate::new(node, call).record(&Ruling::withdrawn()).await;
    }
}

pub(crate) async fn resolve(node: Node, (call, choice): (CallId, Choice)) {
    {
        let Rows { cases, grants, .. } = &mut *node.stores.permissions.borrow_mut();
        let case = cases.get_mut(&call).expect("people answer only what they were asked");
        if node.now() < case.question.expires_at {
            node.witness.answered(&node, &case.call, choice);
        }
        let Ok(leave) = case.question.answer(choice, &ActorId::owner(), node.now()) else { return };
        grants.extend(leave);
        outbox::remove(&node, &case.timer_name());
        case.wake_now(&node);
    }
    node.breathe().await;
}

pub(crate) async fn edit(node: Node, (call, choice, arguments): (CallId, Choice, Value)) {
    {
        let Rows { cases, grants, .. } = &mut *node.stores.permissions.borrow_mut();
        let case = cases.get_mut(&call).expect("people edit only what they were asked");
        let call = ToolCall { id: call.after_edit(), arguments, ..case.call.clone() };
        let (id, edited) = (ApprovalId::derive(&[call.id.as_str()]), node.policy.assess(&call));
        let amended = case.question.amend(id, &edited, choice, &ActorId::owner(), node.now(), node.approval_lifetime);
        let Ok(Amendment { question, leave }) = amended else { return };
        node.witness.edited(&node, &case.call, &call, choice);
        grants.extend(leave);
        outbox::remove(&node, &case.timer_name());
        case.wake_now(&node);
        let mut replacement = Case { call, question, timers: 0 };
        if replacement.question.status == ApprovalStatus::Pending {
            replacement.set_timer(&node);
        }
        cases.insert(replacement.call.id.clone(), replacement);
    }
    node.breathe().await;
}

struct Gate<'a> {
    node: &'a Node,
    call: &'a ToolCall,
    assessment: Assessment,
}

impl<'a> Gate<'a> {
    fn new(node: &'a Node, call: &'a ToolCall) -> Self {
        Self { node, call, assessment: node.policy.assess(call) }
    }

    async fn decide(&self) -> Verdict {
        let Self { node, call, assessment } = self;
        if assessment.ruling.decision == Decision::Allow && call.id.before_edit().is_none() {
            return self.conclude(&assessment.ruling).await;
        }
        if let Some(question) = self.revisit() {
            return self.follow(&question).await;
        }
        node.breathe().await;
        let ruling = judge(call, assessment, None, &node.stores.permissions.borrow().grants, node.now());
        if ruling.decision == Decision::Ask { self.hold().await } else { self.conclude(&ruling).await }
    }

    fn revisit(&self) -> Option<Question> {
        let (node, mut rows) = (self.node, self.node.stores.permissions.borrow_mut());
        let case = rows.cases.get_mut(&self.call.id)?;
        match (case.question.status, case.question.status_at(node.now())) {
            (_, ApprovalStatus::Pending) => case.set_timer(node),
            (ApprovalStatus::Pending, _) if node.has(Bug::ExpiryApproves) => {
                case.question.status = ApprovalStatus::Approved;
            }
            _ => case.close(node, ApprovalStatus::Expired),
        }
        Some(case.question.clone())
    }

    async fn hold(&self) -> Verdict {
        let ruling = &self.assessment.ruling;
        let standing = self.record(ruling).await;
        if standing != Decision::Ask {
            return final_verdict(standing, ruling);
        }
        let stored = self.open();
        self.node.breathe().await;
        match stored {
            Some(question) if self.judge(&question).decision == Decision::Ask => held(&question),
            Some(question) => self.follow(&question).await,
            None => self.conclude(&Ruling::withdrawn()).await,
        }
    }

    fn open(&self) -> Option<Question> {
        let Self { node, call, assessment } = self;
        let mut rows = node.stores.permissions.borrow_mut();
        if !rows.cases.contains_key(&call.id) && !rows.withdrawn.contains(&call.id) {
            let question = Question {
                requester: schemas::ActorId::owner(),
                routing: Default::default(),
                approved_by: Vec::new(),
                id: ApprovalId::derive(&[call.id.as_str()]),
                session_id: call.session_id.clone(),
                tool: call.tool.clone(),
                fingerprint: assessment.fingerprint,
                tier: assessment.tier,
                status: ApprovalStatus::Pending,
                decision: None,
                decided_by: None,
                expires_at: node.now() + node.approval_lifetime,
            };
            let mut case = Case { call: ToolCall::clone(call), question, timers: 0 };
            case.set_timer(node);
            rows.cases.insert(call.id.clone(), case);
        }
        rows.cases.get(&call.id).map(|case| case.question.clone())
    }

    async fn follow(&self, question: &Question) -> Verdict {
        let ruling = self.judge(question);
        let standing = self.record(&ruling).await;
        if (standing, ruling.decision) == (Decision::Ask, Decision::Ask) {
            return held(question);
        }
        let unanswered = if standing == Decision::Allow { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        if let Some(case) = self.node.stores.permissions.borrow_mut().cases.get_mut(&self.call.id) {
            case.close(self.node, unanswered);
        }
        self.node.breathe().await;
        match replacement(self.node, self.call).filter(|_| question.status == ApprovalStatus::Edited) {
            Some(ToolCall { id, arguments, .. }) if standing == Decision::Deny => {
                Verdict::Edited(Edit { replacement: id, arguments, edited_by: ActorId::owner() })
            }
            _ => final_verdict(standing, &ruling),
        }
    }

    fn judge(&self, question: &Question) -> Ruling {
        judge(self.call, &self.assessment, Some(question), &[], self.node.now())
    }

    async fn conclude(&self, ruling: &Ruling) -> Verdict {
        final_verdict(self.record(ruling).await, ruling)
    }

    async fn record(&self, ruling: &Ruling) -> Decision {
        let request = RecordDecision {
            call: self.call.clone(),
            fingerprint: self.assessment.fingerprint,
            tier: self.assessment.tier,
            decision: ruling.decision,
            basis: ruling.basis.clone(),
            approvers: ruling.approvers.clone(),
            epoch: None,
            label: None,
        };
        self.node.breathe().await;
        let standing = self.node.call(Role::Receipts, clerk::record_decision, request).await;
        self.node.breathe().await;
        standing
    }
}

impl Case {
    /// Ends it with `status` if no one has answered it.
    fn close(&mut self, node: &Node, status: ApprovalStatus) {
        if self.question.status == ApprovalStatus::Pending {
            let in_time = node.now() < self.question.expires_at;
            self.question.status = if in_time { status } else { ApprovalStatus::Expired };
            node.note(format_args!("{}: its approval is {}", self.call.id, self.question.status));
            match self.question.status {
                ApprovalStatus::Expired => node.saw(Sight::ApprovalExpired),
                ApprovalStatus::Withdrawn => node.saw(Sight::ApprovalWithdrawn),
                _ => {}
            }
        }
        if status == ApprovalStatus::Withdrawn {
            outbox::remove(node, &self.timer_name());
        }
    }

    fn set_timer(&mut self, node: &Node) {
        let due = self.question.expires_at + Duration::from_millis(self.timers);
        self.timers += 1;
        outbox::put(node, self.timer_name(), due, self.call.session_id.clone(), self.wake());
    }

    fn wake_now(&self, node: &Node) {
        outbox::put(node, format!("wake:{}", self.call.id), node.now(), self.call.session_id.clone(), self.wake());
    }

    fn wake(&self) -> WakeReason {
        WakeReason::Call { call_id: self.call.id.clone() }
    }

    fn timer_name(&self) -> String {
        format!("expiry:{}", self.call.id)
    }
}

fn held(question: &Question) -> Verdict {
    Verdict::Held { approval_id: question.id.clone(), expires_at: question.expires_at }
}

fn final_verdict(standing: Decision, ruling: &Ruling) -> Verdict {
    match standing {
        Decision::Allow => Verdict::Allow,
        Decision::Deny => Verdict::Deny { reason: ruling.reason.clone() },
        Decision::Ask => panic!("the ledger kept `ask` in place of `{}`", ruling.decision),
    }
}
