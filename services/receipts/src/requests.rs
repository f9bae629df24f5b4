//! The requests that go straight to the clerk or the store.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Page, Problem, Timestamp,
    audit::{AuditEntry, SearchAudit},
    containment::RaiseEpoch,
    erasure::EraseCalls,
    policy::{ListPastCalls, PastCall},
    questions::*,
    receipts::*,
};

use crate::{
    Receipts,
    audit::Auditor,
    clerk::{Answer, Job},
    sweeper::Sweeper,
};

/// Keeps a note's line far below what a verifier reads.
const MAX_NOTE_BYTES: usize = 16 << 10;

pub(crate) async fn record_decision(
    receipts: Arc<Receipts>,
    request: Request<RecordDecision>,
) -> Result<Decision, Problem> {
    match receipts.submit(request.context, Job::Decide(request.body)).await? {
        Answer::Decision(decision) => Ok(decision),
        other => Err(other.misplaced()),
    }
}

pub(crate) async fn admit(sweeper: Arc<Sweeper>, request: Request<Admit>) -> Result<Admission, Problem> {
    let job = if sweeper.may_lapse_leases() { Job::Admit } else { Job::AdmitAfterOutage };
    match sweeper.receipts.submit(request.context, job(request.body)).await? {
        Answer::Admission(admission) => Ok(admission),
        other => Err(other.misplaced()),
    }
}

pub(crate) async fn renew_lease(receipts: Arc<Receipts>, request: Request<RenewLease>) -> Result<bool, Problem> {
    match receipts.submit(request.context, Job::Renew(request.body)).await? {
        Answer::Held(held) => Ok(held),
        other => Err(other.misplaced()),
    }
}

pub(crate) async fn record_outcome(receipts: Arc<Receipts>, request: Request<RecordOutcome>) -> Result<(), Problem> {
    receipts.submit(request.context, Job::Outcome(request.body)).await.map(drop)
}

pub(crate) async fn park_call(receipts: Arc<Receipts>, request: Request<ParkCall>) -> Result<(), Problem> {
    receipts.submit(request.context, Job::Park(request.body)).await.map(drop)
}

pub(crate) async fn record_note(receipts: Arc<Receipts>, request: Request<RecordNote>) -> Result<(), Problem> {
    let note = request.body;
    if schemas::digest::canonical_json(&note).len() > MAX_NOTE_BYTES {
        return Err(Problem::new(Code::TooLarge, format!("a note holds at most {MAX_NOTE_BYTES} bytes")));
    }
    receipts.submit(request.context, Job::Note(note)).await.map(drop)
}

pub(crate) async fn list_effects(
    receipts: Arc<Receipts>,
    request: Request<ListEffects>,
) -> Result<Page<Effect>, Problem> {
    receipts.store.seen_by(&request.context).effects(&request.body).await
}

pub(crate) async fn get_effect(receipts: Arc<Receipts>, request: Request<GetEffect>) -> Result<Effect, Problem> {
    receipts.store.seen_by(&request.context).effect(&request.body.id).await
}

pub(crate) async fn resolve_effect(
    receipts: Arc<Receipts>,
    request: Request<ResolveEffect>,
) -> Result<Effect, Problem> {
    let (store, id) = (receipts.store.seen_by(&request.context), request.body.id.clone());
    store.entry_of_effect(&id).await?.require_standing(&request.context, request.body.resolution)?;
    receipts.submit(request.context.clone(), Job::Resolve(request.body)).await?;
    store.effect(&id).await
}

pub(crate) async fn list_questions(
    receipts: Arc<Receipts>,
    request: Request<ListQuestions>,
) -> Result<Page<Question>, Problem> {
    receipts.store.seen_by(&request.context).questions(&request.body, Timestamp::now()).await
}

pub(crate) async fn get_question(receipts: Arc<Receipts>, request: Request<GetQuestion>) -> Result<Question, Problem> {
    receipts.store.seen_by(&request.context).question(&request.body.id, Timestamp::now()).await
}

pub(crate) async fn answer_question(
    receipts: Arc<Receipts>,
    request: Request<AnswerQuestion>,
) -> Result<Question, Problem> {
    let (store, id) = (receipts.store.seen_by(&request.context), request.body.id.clone());
    let call = store.question(&id, Timestamp::now()).await?.call_id;
    receipts.submit(request.context.clone(), Job::Answer(call, request.body)).await?;
    store.question(&id, Timestamp::now()).await
}

pub(crate) async fn export_receipts(
    receipts: Arc<Receipts>,
    request: Request<ExportReceipts>,
) -> Result<ExportPage, Problem> {
    receipts.require_sight(&request.context, request.body.session_id.as_ref()).await?;
    receipts.export(&request.context, &request.body).await
}

pub(crate) async fn list_receipts(
    receipts: Arc<Receipts>,
    request: Request<ListReceipts>,
) -> Result<Page<ReceiptRow>, Problem> {
    receipts.list(&request.context, &request.body).await
}

pub(crate) async fn verify_receipts(
    auditor: Arc<Auditor>,
    request: Request<VerifyReceipts>,
) -> Result<Verification, Problem> {
    auditor.receipts.require_sight(&request.context, request.body.session_id.as_ref()).await?;
    auditor.verify(&request.context, request.body.session_id).await
}

pub(crate) async fn search_audit(
    receipts: Arc<Receipts>,
    request: Request<SearchAudit>,
) -> Result<Page<AuditEntry>, Problem> {
    receipts.search_audit(&request.context.org, &request.body).await
}

pub(crate) async fn raise_epoch(receipts: Arc<Receipts>, request: Request<RaiseEpoch>) -> Result<(), Problem> {
    receipts.store.raise_epoch(&request.context.org, request.body).await
}

pub(crate) async fn list_past_calls(
    receipts: Arc<Receipts>,
    request: Request<ListPastCalls>,
) -> Result<Page<PastCall>, Problem> {
    receipts.store.org(&request.context.org).past_calls(&request.body).await
}

pub(crate) async fn erase_calls(receipts: Arc<Receipts>, request: Request<EraseCalls>) -> Result<(), Problem> {
    receipts.store.erase(&request.context.org, &request.body.calls).await
}
