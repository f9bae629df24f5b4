//! Signed receipt chains and the effect ledger.
//!
//! [`ledger`], [`book`] and [`verify`] are pure. The rest stores what they decide and puts it on the bus.

mod audit;
mod audit_log;
pub mod book;
mod browse;
mod clerk;
mod export;
#[cfg(test)]
mod fixtures;
pub mod format;
pub mod ledger;
pub mod signer;
mod store;
mod sweeper;
#[cfg(test)]
mod tests;
pub mod verify;

use std::sync::Arc;

use anyhow::Context as _;
use bus::Request;
use kit::{batch::Batcher, fail_point::fail_point, outbox::Outbox, sql::Database};
use schemas::{
    Code, Context, InstanceId, OrgId, Page, Problem, Timestamp,
    audit::{AuditEntry, SearchAudit},
    questions::*,
    receipts::*,
};

use crate::{
    audit::Auditor,
    clerk::{Answer, Clerk, Job},
    signer::Signer,
    store::Store,
    sweeper::Sweeper,
};

/// Keeps a note's line far below what a verifier reads.
const MAX_NOTE_BYTES: usize = 16 << 10;

struct Receipts {
    store: Store,
    signer: Arc<Signer>,
    instance: InstanceId,
    clerk: Batcher<Clerk>,
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let seed = service.credentials.signing_key.as_ref().context("the credentials of receipts have no `signing_key`")?;
    // The decoder's own message would quote part of the key.
    let seed = hex::FromHex::from_hex(seed.expose().trim()).ok().context("`signing_key` is not 64 hex digits")?;
    let (bus, database) = (service.bus.clone(), service.database(store::MIGRATIONS).await?);
    store::watch(&database);
    let outbox = Outbox::start(database.clone(), bus.clone());
    let receipts = Receipts::new(database, Signer::from_seed(&seed), bus.instance().clone(), move || outbox.flush());
    receipts.submit(Context::system(OrgId::default()), Job::Boot).await.context("cannot write the boot receipt")?;

    bus.serve(&receipts, record_decision).await?;
    bus.serve(&Sweeper::start(receipts.clone(), bus.clone()), admit).await?;
    bus.serve(&receipts, renew_lease).await?;
    bus.serve(&receipts, record_outcome).await?;
    bus.serve(&receipts, park_call).await?;
    bus.serve(&receipts, record_note).await?;
    bus.serve(&receipts, list_effects).await?;
    bus.serve(&receipts, get_effect).await?;
    bus.serve(&receipts, resolve_effect).await?;
    bus.serve(&receipts, list_questions).await?;
    bus.serve(&receipts, get_question).await?;
    bus.serve(&receipts, answer_question).await?;
    bus.serve(&receipts, export_receipts).await?;
    bus.serve(&receipts, list_receipts).await?;
    bus.serve(&Auditor::new(receipts.clone()), verify_receipts).await?;
    bus.serve(&receipts, search_audit).await?;
    bus.serve(&receipts, get_keys).await?;
    Ok(())
}

impl Receipts {
    fn new(
        database: Database,
        signer: Signer,
        instance: InstanceId,
        flush_outbox: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (store, signer, flush_outbox) = (Store(database), Arc::new(signer), Box::new(flush_outbox));
        let clerk = Clerk { store: store.clone(), signer: signer.clone(), instance: instance.clone(), flush_outbox };
        Arc::new(Self { store, signer, instance, clerk: Batcher::spawn(clerk) })
    }

    /// The job's changes and its receipt are durable when this returns `Ok`.
    async fn submit(&self, context: Context, job: Job) -> Result<Answer, Problem> {
        let (before, after) = match job {
            Job::Decide(_) => ("receipts.before_decision", "receipts.after_decision"),
            Job::Admit(_) | Job::AdmitAfterOutage(_) => ("receipts.before_admission", "receipts.after_admission"),
            Job::Outcome(_) => ("receipts.before_outcome", "receipts.after_outcome"),
            Job::Resolve(_) => ("receipts.before_resolution", "receipts.after_resolution"),
            Job::Park(_) => ("receipts.before_question", "receipts.after_question"),
            Job::Answer(..) => ("receipts.before_answer", "receipts.after_answer"),
            Job::Checkpoint => ("receipts.before_checkpoint", "receipts.after_checkpoint"),
            _ => ("receipts.before_other", "receipts.after_other"),
        };
        fail_point(before);
        let answer = self.clerk.submit((context, job)).await?;
        fail_point(after);
        answer
    }
}

async fn record_decision(receipts: Arc<Receipts>, request: Request<RecordDecision>) -> Result<Decision, Problem> {
    match receipts.submit(request.context, Job::Decide(request.body)).await? {
        Answer::Decision(decision) => Ok(decision),
        other => Err(other.misplaced()),
    }
}

async fn admit(sweeper: Arc<Sweeper>, request: Request<Admit>) -> Result<Admission, Problem> {
    let job = if sweeper.may_lapse_leases() { Job::Admit } else { Job::AdmitAfterOutage };
    match sweeper.receipts.submit(request.context, job(request.body)).await? {
        Answer::Admission(admission) => Ok(admission),
        other => Err(other.misplaced()),
    }
}

async fn renew_lease(receipts: Arc<Receipts>, request: Request<RenewLease>) -> Result<bool, Problem> {
    match receipts.submit(request.context, Job::Renew(request.body)).await? {
        Answer::Held(held) => Ok(held),
        other => Err(other.misplaced()),
    }
}

async fn record_outcome(receipts: Arc<Receipts>, request: Request<RecordOutcome>) -> Result<(), Problem> {
    receipts.submit(request.context, Job::Outcome(request.body)).await.map(drop)
}

async fn park_call(receipts: Arc<Receipts>, request: Request<ParkCall>) -> Result<(), Problem> {
    receipts.submit(request.context, Job::Park(request.body)).await.map(drop)
}

async fn record_note(receipts: Arc<Receipts>, request: Request<RecordNote>) -> Result<(), Problem> {
    let note = request.body;
    if schemas::digest::canonical_json(&note).len() > MAX_NOTE_BYTES {
        return Err(Problem::new(Code::TooLarge, format!("a note holds at most {MAX_NOTE_BYTES} bytes")));
    }
    receipts.submit(request.context, Job::Note(note)).await.map(drop)
}

async fn list_effects(receipts: Arc<Receipts>, request: Request<ListEffects>) -> Result<Page<Effect>, Problem> {
    receipts.store.seen_by(&request.context).effects(&request.body).await
}

async fn get_effect(receipts: Arc<Receipts>, request: Request<GetEffect>) -> Result<Effect, Problem> {
    receipts.store.seen_by(&request.context).effect(&request.body.id).await
}

async fn resolve_effect(receipts: Arc<Receipts>, request: Request<ResolveEffect>) -> Result<Effect, Problem> {
    let (store, id) = (receipts.store.seen_by(&request.context), request.body.id.clone());
    store.entry_of_effect(&id).await?.require_standing(&request.context, request.body.resolution)?;
    receipts.submit(request.context.clone(), Job::Resolve(request.body)).await?;
    store.effect(&id).await
}

async fn list_questions(receipts: Arc<Receipts>, request: Request<ListQuestions>) -> Result<Page<Question>, Problem> {
    receipts.store.seen_by(&request.context).questions(&request.body, Timestamp::now()).await
}

async fn get_question(receipts: Arc<Receipts>, request: Request<GetQuestion>) -> Result<Question, Problem> {
    receipts.store.seen_by(&request.context).question(&request.body.id, Timestamp::now()).await
}

async fn answer_question(receipts: Arc<Receipts>, request: Request<AnswerQuestion>) -> Result<Question, Problem> {
    let (store, id) = (receipts.store.seen_by(&request.context), request.body.id.clone());
    let call = store.question(&id, Timestamp::now()).await?.call_id;
    receipts.submit(request.context.clone(), Job::Answer(call, request.body)).await?;
    store.question(&id, Timestamp::now()).await
}

async fn export_receipts(receipts: Arc<Receipts>, request: Request<ExportReceipts>) -> Result<ExportPage, Problem> {
    receipts.require_sight(&request.context, request.body.session_id.as_ref()).await?;
    receipts.export(&request.context, &request.body).await
}

async fn list_receipts(receipts: Arc<Receipts>, request: Request<ListReceipts>) -> Result<Page<ReceiptRow>, Problem> {
    receipts.list(&request.context, &request.body).await
}

async fn verify_receipts(auditor: Arc<Auditor>, request: Request<VerifyReceipts>) -> Result<Verification, Problem> {
    auditor.receipts.require_sight(&request.context, request.body.session_id.as_ref()).await?;
    auditor.verify(&request.context, request.body.session_id).await
}

async fn search_audit(receipts: Arc<Receipts>, request: Request<SearchAudit>) -> Result<Page<AuditEntry>, Problem> {
    receipts.search_audit(&request.context.org, &request.body).await
}

async fn get_keys(receipts: Arc<Receipts>, _: Request<GetKeys>) -> Result<PublicKeys, Problem> {
    Ok(PublicKeys { keys: vec![receipts.signer.public_key()] })
}
