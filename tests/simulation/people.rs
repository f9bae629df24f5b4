//! Clients, who submit and cancel tasks, and an operator, who answers whatever is asked.

use std::{cell::Cell, rc::Rc};

use receipts::ledger::Phase;
use schemas::{
    ActorId, Context, OrgId,
    event::Submission,
    permissions::{ApprovalStatus, Choice},
    questions::AnswerQuestion,
    receipts::{Resolution, ResolveEffect},
    session::WakeReason,
    task::{Encoding, Surface},
};
use serde_json::json;
use session::turn::Input;

use crate::{
    catalogue::CALLS,
    shells::{broker, clerk, gate},
    world::{Node, Role},
};

/// Queues one task within 20 s. The broker has then accepted it.
pub(crate) async fn client(node: Node, number: u64) {
    node.sleep(node.millis(0..20_000)).await;
    let submission = Submission {
        charter: None,
        seat: None,
        attachments: Vec::new(),
        task_id: format!("task-{number}").parse().expect("the name is an id"),
        session_id: format!("session-{}", node.roll(0..4)).parse().expect("the name is an id"),
        prompt: "Do it.".into(),
        agent: "default".into(),
        requester: Context::new(OrgId::default(), ActorId::owner()),
        surface: Surface::Http,
        encoding: Encoding::Json,
        created_at: node.now(),
        model: None,
        output_schema: None,
        parent: None,
        sequel: None,
        request: None,
        label: None,
        briefing: None,
    };
    let Submission { task_id, session_id, created_at, .. } = submission.clone();
    node.note(format_args!("submit {task_id} to {session_id}"));
    node.witness.accepted.borrow_mut().insert(task_id.clone(), session_id.clone());
    for _ in 0..node.copies() {
        broker::enqueue(&node, session_id.clone(), Input::Task { submission: submission.clone(), tools: None });
    }
    if node.chance(0.3) {
        node.sleep(node.millis(0..10_000)).await;
        node.note(format_args!("cancel {task_id}"));
        broker::enqueue(
            &node,
            session_id,
            Input::Wake(WakeReason::Cancel { task_id, created_at, parent: None, visibility: None }),
        );
    }
}

/// Does not wait for a reply, so two answers to one question can cross, as they do between two people.
pub(crate) async fn operator(node: Node, is_present: Rc<Cell<bool>>) {
    loop {
        node.sleep(node.millis(100..4000)).await;
        if is_present.get() {
            answer_approvals(&node);
            answer_questions(&node);
            resolve_effects(&node);
        }
    }
}

fn answer_approvals(node: &Node) {
    for (call, case) in &node.stores.permissions.borrow().cases {
        if case.question.status_at(node.now()) == ApprovalStatus::Pending && node.chance(0.4) {
            let choice = node.pick(&[Choice::Once, Choice::Once, Choice::Session, Choice::Always, Choice::Deny]);
            let (tool, target, _) = node.pick(CALLS);
            if choice != Choice::Deny && tool == case.call.tool && case.call.arguments["target"] != target {
                let request = (call.clone(), choice, json!({"target": target}));
                node.spawn(async move |node| node.call(Role::Permissions, gate::edit, request).await);
            } else {
                let request = (call.clone(), choice);
                node.spawn(async move |node| node.call(Role::Permissions, gate::resolve, request).await);
            }
        }
    }
}

fn answer_questions(node: &Node) {
    for (call, entry) in &node.stores.receipts.borrow().ledger.calls {
        if let Some(asked) = entry.open_question().filter(|_| node.chance(0.4)) {
            let ticket = node.scheduler.serial().to_string();
            let request = (call.clone(), AnswerQuestion { id: asked.id.clone(), answer: ticket.clone(), ticket });
            node.spawn(async move |node| node.call(Role::Receipts, clerk::answer, request).await);
        }
    }
}

fn resolve_effects(node: &Node) {
    for (call, entry) in &node.stores.receipts.borrow().ledger.calls {
        if entry.phase == Phase::Unknown && node.chance(0.6) {
            let resolution =
                node.pick(&[Resolution::Happened, Resolution::Failed, Resolution::Retry, Resolution::Retry]);
            let request = ResolveEffect { id: call.clone(), resolution, ticket: node.scheduler.serial().to_string() };
            node.spawn(async move |node| node.call(Role::Receipts, clerk::resolve, request).await);
        }
    }
}
