//! `receipts::clerk` and `receipts::sweeper`: each request is one transaction over the ledger and the book.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use receipts::{
    book::{Book, Pen},
    format::Heads,
    ledger::{Ledger, Phase, Step},
    signer::Signer,
};
use schemas::{
    ActorId, CallId, InstanceId, OrgId,
    questions::{AnswerQuestion, ParkCall},
    receipts::{Admission, Admit, Decision, LEASE, RecordDecision, RecordOutcome, RenewLease, ResolveEffect},
    session::WakeReason,
};

use super::outbox;
use crate::{
    scenario::Bug,
    witness::{Invariant, Sight},
    world::Node,
};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);

pub(crate) static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::from_seed(&[7; 32]));

#[derive(Default)]
pub(crate) struct Rows {
    pub ledger: Ledger,
    pub book: Book,
    /// Read only by [`Bug::ReplicaCachesHeads`].
    cached_heads: BTreeMap<InstanceId, Heads>,
}

pub(crate) fn write<T>(node: &Node, change: impl FnOnce(&mut Book, Pen) -> T) -> T {
    let (Rows { book, cached_heads, .. }, instance) = (&mut *node.stores.receipts.borrow_mut(), &node.process.instance);
    if node.has(Bug::ReplicaCachesHeads) {
        book.heads.extend(cached_heads.remove(instance).unwrap_or_default());
    }
    let written =
        change(book, Pen { signer: &SIGNER, instance, org: &OrgId::default(), now: node.now(), authority: None });
    cached_heads.insert(instance.clone(), book.heads.clone());
    written
}

async fn transact<Reply>(node: &Node, call: &CallId, change: impl FnOnce(&mut Ledger) -> Step<Reply>) -> Reply {
    let step = change(&mut node.stores.receipts.borrow_mut().ledger);
    if let Some(draft) = &step.receipt {
        write(node, |book, pen| book.append(pen, draft));
        node.witness.receipted(node, call, &draft.fact);
    }
    if let Some(entry) = node.stores.receipts.borrow().ledger.calls.get(call) {
        node.witness.stored(node, entry);
        if step.wake {
            let name = format!("effect:{call}:{}", node.scheduler.serial());
            outbox::put(node, name, node.now(), entry.session.clone(), WakeReason::Call { call_id: call.clone() });
        }
    }
    node.breathe().await;
    step.reply
}

pub(super) async fn record_decision(node: Node, request: RecordDecision) -> Decision {
    let salt = [node.roll(0..256) as u8; 32];
    let decide = |ledger: &mut Ledger| ledger.decide(&request, &ActorId::owner(), &salt, node.now());
    let conflict = |problem| {
        node.violate(Invariant::OneResultPerCall, problem);
        Step { reply: Decision::Deny, receipt: None, wake: false }
    };
    transact(&node, &request.call.id, |ledger| decide(ledger).unwrap_or_else(conflict)).await
}

pub(super) async fn admit(node: Node, request: Admit) -> Admission {
    let admit = |ledger: &mut Ledger| {
        if node.has(Bug::LedgerAdmitsWhileAsking) {
            let asking = ledger.calls.get_mut(&request.call.id).filter(|entry| entry.decision == Decision::Ask);
            asking.into_iter().for_each(|entry| entry.decision = Decision::Allow);
        }
        let admit = if node.age() > LEASE { Ledger::admit } else { Ledger::admit_after_outage };
        admit(ledger, &request, node.now())
    };
    let admission = transact(&node, &request.call.id, admit).await;
    if matches!(admission, Admission::Refused { .. }) {
        node.saw(Sight::AdmissionRefused);
    }
    admission
}

pub(super) async fn renew(node: Node, request: RenewLease) -> bool {
    let renew = |ledger: &mut Ledger| Step { reply: ledger.renew(&request, node.now()), receipt: None, wake: false };
    transact(&node, &request.call_id, renew).await
}

pub(super) async fn record_outcome(node: Node, request: RecordOutcome) {
    let record = |ledger: &mut Ledger| {
        if node.has(Bug::LateOutcomeOverrulesPerson) {
            let ruled = ledger.calls.get_mut(&request.call_id);
            let ruled = ruled.filter(|entry| matches!(entry.phase, Phase::Resolved { .. }));
            ruled.into_iter().for_each(|entry| entry.phase = Phase::Unknown);
        }
        ledger.record_outcome(&request).expect("only an admitted attempt has an outcome")
    };
    transact(&node, &request.call_id, record).await;
}

pub(crate) async fn resolve(node: Node, request: ResolveEffect) {
    let resolve = |ledger: &mut Ledger| match ledger.resolve(&request, &ActorId::owner()) {
        Ok(step) => {
            node.witness.resolved(&request);
            Step { wake: step.wake && !node.has(Bug::ResolutionWakesNoOne), ..step }
        }
        Err(_already_decided) => Step { reply: (), receipt: None, wake: false },
    };
    transact(&node, &request.id, resolve).await;
}

pub(super) async fn park(node: Node, request: ParkCall) {
    let park = |ledger: &mut Ledger| ledger.park(&request, node.now()).expect("only an admitted attempt asks");
    transact(&node, &request.call_id, park).await;
}

pub(crate) async fn answer(node: Node, (call, request): (CallId, AnswerQuestion)) {
    let answer = |ledger: &mut Ledger| match ledger.answer(&call, &request, &ActorId::owner(), node.now()) {
        Ok(step) => {
            node.witness.answer_taken(&node, &call, &request.answer);
            Step { wake: step.wake && !node.has(Bug::AnswerWakesNoOne), ..step }
        }
        Err(_already_decided) => Step { reply: (), receipt: None, wake: false },
    };
    transact(&node, &call, answer).await;
}

pub(crate) async fn boot_and_sweep(node: Node) {
    write(&node, |book, pen| book.boot(pen));
    node.sleep(LEASE).await;
    loop {
        if node.stores.receipts.borrow().book.tally.checkpoint_due.is_some_and(|due| due <= node.now()) {
            write(&node, |book, pen| book.checkpoint(pen));
        }
        for call in lapsed(&node) {
            node.breathe().await;
            transact(&node, &call, |ledger| ledger.sweep(&call, node.now())).await;
        }
        node.sleep(SWEEP_PERIOD).await;
    }
}

fn lapsed(node: &Node) -> Vec<CallId> {
    let (calls, now) = (&node.stores.receipts.borrow().ledger.calls, node.now());
    calls.iter().filter(|(_, entry)| entry.due_at().is_some_and(|at| at <= now)).map(|(id, _)| id.clone()).collect()
}
