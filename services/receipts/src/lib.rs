//! Signed receipt chains and the effect ledger.
//!
//! [`ledger`], [`book`] and [`verify`] are pure. The rest stores what they decide and puts it on the bus.

mod anchor;
mod audit;
mod audit_log;
pub mod book;
mod browse;
mod clerk;
mod export;
#[cfg(test)]
mod fixtures;
pub mod format;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod keys;
pub mod ledger;
pub mod signer;
mod slices;
mod store;
mod sweeper;
#[cfg(test)]
mod tests;
pub mod verify;
mod watch;

use std::sync::Arc;

use anyhow::Context as _;
use bus::Request;
use kit::{batch::Batcher, fail_point::fail_point, outbox::Outbox, sql::Database};
use schemas::{
    Code, Context, OrgId, Page, Problem, Timestamp,
    audit::{AuditEntry, SearchAudit},
    containment::RaiseEpoch,
    erasure::EraseCalls,
    policy::{ListPastCalls, PastCall},
    questions::*,
    receipts::*,
};

pub use crate::store::MIGRATIONS;
use crate::{
    anchor::Witnesses,
    audit::Auditor,
    clerk::{Answer, Author, Clerk, Covered, Job},
    store::Store,
    sweeper::Sweeper,
    watch::Watcher,
};

/// Keeps a note's line far below what a verifier reads.
const MAX_NOTE_BYTES: usize = 16 << 10;

struct Receipts {
    store: Store,
    author: Arc<Author>,
    clerk: Batcher<Clerk>,
}

/// Lets `up` refuse a bad key or address before it starts anything.
pub fn check_settings(config: &kit::config::Config) -> anyhow::Result<()> {
    keys::rotated().and(Witnesses::of(&config.receipts)).map(drop)
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, database) = (service.bus.clone(), service.database(MIGRATIONS).await?);
    store::watch(&database);
    let outbox = Outbox::start(database.clone(), bus.clone());
    let author = Author {
        signer: keys::take_up(&service, &Store(database.clone())).await?,
        instance: bus.instance().clone(),
        authority: service.config.authority.as_ref().map(|it| kit::webhook::public_name(&it.url)).transpose()?,
    };
    let receipts = Receipts::new(database, author, move || outbox.flush());
    receipts.submit(Context::system(OrgId::default()), Job::Boot).await.context("cannot write the boot receipt")?;
    receipts.note_rotation().await?;
    let auditor = Auditor::new(receipts.clone());
    tokio::spawn(Watcher::new(auditor.clone(), &service.config.receipts)?.run());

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
    bus.serve(&auditor, verify_receipts).await?;
    bus.serve(&receipts, search_audit).await?;
    bus.serve(&receipts, raise_epoch).await?;
    bus.serve(&receipts, list_past_calls).await?;
    bus.serve(&receipts, erase_calls).await?;
    bus.serve(&receipts, keys::list).await?;
    bus.serve(&receipts, keys::compromise).await?;
    bus.serve(&receipts, slices::prove_task).await?;
    bus.serve(&receipts, anchor::checkpoint_installation).await?;
    bus.serve(&receipts, watch::get_alarm).await?;
    bus.serve(&receipts, watch::clear_alarm).await?;
    Ok(())
}

impl Receipts {
    fn new(database: Database, author: Author, flush_outbox: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let (store, author, flush_outbox) = (Store(database), Arc::new(author), Box::new(flush_outbox));
        let clerk = Clerk { store: store.clone(), author: author.clone(), flush_outbox };
        Arc::new(Self { store, author, clerk: Batcher::spawn(clerk) })
    }

    async fn checkpoint(&self, context: &Context) -> Result<Covered, Problem> {
        match self.submit(context.clone(), Job::Checkpoint).await? {
            Answer::Checkpoint(covered) => Ok(covered),
            other => Err(other.misplaced()),
        }
    }

    /// This service's own entry in the audit log, made once for each `subject`.
    async fn note<const N: usize>(
        &self,
        context: &Context,
        topic: &str,
        subject: &str,
        facts: [(&str, String); N],
    ) -> Result<(), Problem> {
        let facts = facts.map(|(name, value)| (name.to_owned(), value)).into();
        let note = RecordNote { key: format!("{topic}:{subject}"), session_id: None, topic: topic.into(), facts };
        self.submit(context.clone(), Job::Note(note)).await.map(drop)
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

async fn raise_epoch(receipts: Arc<Receipts>, request: Request<RaiseEpoch>) -> Result<(), Problem> {
    receipts.store.raise_epoch(&request.context.org, request.body).await
}

async fn list_past_calls(receipts: Arc<Receipts>, request: Request<ListPastCalls>) -> Result<Page<PastCall>, Problem> {
    receipts.store.org(&request.context.org).past_calls(&request.body).await
}

async fn erase_calls(receipts: Arc<Receipts>, request: Request<EraseCalls>) -> Result<(), Problem> {
    receipts.store.erase(&request.context.org, &request.body.calls).await
}
