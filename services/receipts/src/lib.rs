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
mod requests;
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
use kit::{batch::Batcher, fail_point::fail_point, outbox::Outbox, sql::Database};
use schemas::{Context, OrgId, Problem, receipts::RecordNote};

pub use crate::store::MIGRATIONS;
use crate::{
    anchor::Witnesses,
    audit::Auditor,
    clerk::{Answer, Author, Clerk, Covered, Job},
    store::Store,
    sweeper::Sweeper,
    watch::Watcher,
};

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

    bus.serve(&receipts, requests::record_decision).await?;
    bus.serve(&Sweeper::start(receipts.clone(), bus.clone()), requests::admit).await?;
    bus.serve(&receipts, requests::renew_lease).await?;
    bus.serve(&receipts, requests::record_outcome).await?;
    bus.serve(&receipts, requests::park_call).await?;
    bus.serve(&receipts, requests::record_note).await?;
    bus.serve(&receipts, requests::list_effects).await?;
    bus.serve(&receipts, requests::get_effect).await?;
    bus.serve(&receipts, requests::resolve_effect).await?;
    bus.serve(&receipts, requests::list_questions).await?;
    bus.serve(&receipts, requests::get_question).await?;
    bus.serve(&receipts, requests::answer_question).await?;
    bus.serve(&receipts, requests::export_receipts).await?;
    bus.serve(&receipts, requests::list_receipts).await?;
    bus.serve(&auditor, requests::verify_receipts).await?;
    bus.serve(&receipts, requests::search_audit).await?;
    bus.serve(&receipts, requests::raise_epoch).await?;
    bus.serve(&receipts, requests::list_past_calls).await?;
    bus.serve(&receipts, requests::erase_calls).await?;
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
