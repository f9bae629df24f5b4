//! What must hold once the system is at rest: every task has ended or waits for a person, and every chain verifies.

use receipts::{
    format::SYSTEM_CHAIN,
    ledger::Phase,
    verify::{Pins, Trust, verify},
};
use schemas::{CallId, SessionId, TaskId, permissions::ApprovalStatus, task::TaskStatus};

use super::{Invariant, Sight};
use crate::{shells::clerk, world::Node};

pub(crate) fn tasks(node: &Node) {
    node.witness.check_orphans(node);
    for (task, session) in node.witness.accepted.borrow().iter() {
        if let Err(fault) = check_task(node, task, session) {
            node.violate(Invariant::EveryTaskEndsOrWaits, format_args!("{task} {fault}"));
        }
    }
}

fn check_task(node: &Node, id: &TaskId, session: &SessionId) -> Result<(), String> {
    let (broker, rows) = (node.stores.broker.borrow(), node.stores.tasks.borrow());
    let session = broker.replay(session);
    let task = session.task(id).ok_or("is not in its session's log")?;
    let (status, shown) = (task.status, rows.get(id).map(|(_, row)| row.status));
    if shown != Some(status) {
        return Err(format!("is {status}, and is shown as {shown:?}"));
    }
    let has_question = node
        .stores
        .permissions
        .borrow()
        .cases
        .values()
        .any(|case| case.call.task_id == *id && case.question.status == ApprovalStatus::Pending);
    let ledger = &node.stores.receipts.borrow().ledger;
    let is_parked = ledger.calls.values().any(|entry| entry.about.task == *id && entry.phase == Phase::Parked);
    let current = session.current().and_then(|current| session.task(&current.task_id));
    match status {
        _ if status.has_ended() && broker.results.get(id) != Some(&task) => Err("ended without its result".into()),
        _ if status.has_ended() && has_question => Err("ended, and still asks for approval".into()),
        _ if status.has_ended() && is_parked => Err("ended, and still asks for an answer".into()),
        _ if status.has_ended() => Ok(()),
        _ if status.needs_person() => {
            let in_review = status == TaskStatus::NeedsReview;
            node.saw(if in_review { Sight::RestsNeedingReview } else { Sight::RestsAwaitingApproval });
            let unasked = task.waiting_on.iter().find(|call| !is_asked(node, call));
            unasked.map_or(Ok(()), |call| Err(format!("waits on {call}, which no one is asked about")))
        }
        TaskStatus::Queued if current.is_some_and(|current| current.status.needs_person()) => Ok(()),
        _ => Err(format!("is {status}, and nothing will move it")),
    }
}

fn is_asked(node: &Node, call: &CallId) -> bool {
    let (permissions, receipts) = (node.stores.permissions.borrow(), node.stores.receipts.borrow());
    permissions.cases.get(call).is_some_and(|case| case.question.status == ApprovalStatus::Pending)
        || receipts.ledger.calls.get(call).is_some_and(|entry| matches!(entry.phase, Phase::Unknown | Phase::Parked))
}

pub(crate) fn is_anything_asked(node: &Node) -> bool {
    node.stores.receipts.borrow().ledger.calls.keys().any(|call| is_asked(node, call))
}

pub(crate) fn chains(node: &Node) {
    let trust = Trust::new(&[clerk::SIGNER.public_key()]).expect("the key is well formed");
    clerk::write(node, |book, pen| {
        book.checkpoint(pen);
        for (chain, &head) in &book.heads {
            // The system chain's export holds every other.
            let receipts = book.written.iter().filter(|row| chain == SYSTEM_CHAIN || row.link.chain == *chain);
            let (seal, lines) = (pen.seal(chain, head), Vec::from_iter(receipts.map(|row| row.line.as_str())));
            match verify(format!("{}\n{seal}", lines.join("\n")).as_bytes(), &trust, &Pins::default()) {
                Ok(verified) => node.note(format_args!("{chain}: {} receipts, up to {}", verified.receipts, head.hash)),
                Err(fault) => node.violate(Invariant::EveryChainVerifies, format_args!("{chain}, {fault}")),
            }
        }
    });
}
