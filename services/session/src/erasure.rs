//! Erasing sessions: a person's on request, and any that has outlived its organisation's retention.
//!
//! The wish is stored first, and each step is safe to repeat, so any replica finishes what a crash interrupts. The
//! chains hold only salted digests, so they still verify.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bus::{Appended, Request};
use kit::fail_point::fail_point;
use schemas::{
    Code, Context, OrgId, Problem, SessionId, TaskId, Timestamp,
    erasure::{EraseApprovals, EraseArtifacts, EraseCalls, ErasePerson, Erasure},
    event::{Entry, Event, Writer},
    orgs::ListOrgs,
};

use crate::{
    Sessions,
    door::TOOLS_PATIENCE,
    store::Snapshot,
    turn::{Session, task_of},
};

const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// How long a request waits for its erasure to end.
const PATIENCE: Duration = Duration::from_secs(20);
const DAY_MILLIS: i64 = 86_400_000;

pub(crate) async fn erase_person(sessions: Arc<Sessions>, request: Request<ErasePerson>) -> Result<Erasure, Problem> {
    let (context, ErasePerson { person, dry_run }) = (&request.context, request.body);
    let store = sessions.store.of(&context.org);
    sessions.guards.of(&context.org).await?.require_no_hold()?;
    let (theirs, busy): (Vec<_>, Vec<_>) = store.sessions_of(&person).await?.into_iter().unzip();
    if let Some((id, _)) = theirs.iter().zip(busy).find(|(_, is_busy)| *is_busy) {
        return Err(Problem::new(
            Code::Busy,
            format!("a task in session {id} has not ended; wait for it, or cancel it"),
        ));
    }
    let mut pending = theirs.len();
    if !dry_run && !theirs.is_empty() {
        store.condemn(&theirs, context, "person_erased", ("person", person.to_string())).await?;
        let (worker, org) = (sessions.clone(), context.org.clone());
        let _ = tokio::time::timeout(PATIENCE, tokio::spawn(async move { worker.erase_due(&org).await })).await;
        let due = BTreeSet::from_iter(store.erasures_due().await?);
        pending = theirs.iter().filter(|id| due.contains(id)).count();
    }
    Ok(Erasure { person, sessions: theirs.len() as u64, pending: pending as u64 })
}

pub(crate) async fn sweep_now_and_then(sessions: Arc<Sessions>) {
    loop {
        if let Err(problem) = sessions.sweep().await {
            tracing::warn!(%problem, "erasure is held up until the next sweep");
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

impl Sessions {
    async fn sweep(&self) -> Result<(), Problem> {
        for org in self.store.orgs_with_erasures_due().await? {
            self.erase_due(&org).await;
        }
        for org in self.bus.call(&Context::system(OrgId::default()), &ListOrgs {}, TOOLS_PATIENCE).await?.items {
            self.expire(&Context::system(org.id)).await?;
        }
        Ok(())
    }

    async fn expire(&self, context: &Context) -> Result<(), Problem> {
        let store = self.store.of(&context.org);
        while let Some(days) = self.guards.of(&context.org).await?.retention_days() {
            let expired = store
                .idle_since(Timestamp::from_millis(Timestamp::now().millis() - DAY_MILLIS * i64::from(days)))
                .await?;
            if expired.is_empty() {
                break;
            }
            store.condemn(&expired, context, "sessions_expired", ("days", days.to_string())).await?;
            self.erase_due(&context.org).await;
        }
        Ok(())
    }

    /// One that cannot be erased now holds up no other.
    async fn erase_due(&self, org: &OrgId) {
        for id in self.store.of(org).erasures_due().await.unwrap_or_default() {
            match self.erase(org, &id).await {
                Err(problem) if problem.code == Code::LegalHold => return,
                Err(problem) => tracing::warn!(session = %id, %problem, "a session is not erased yet"),
                Ok(()) => {}
            }
        }
    }

    async fn erase(&self, org: &OrgId, id: &SessionId) -> Result<(), Problem> {
        self.guards.of(org).await?.require_no_hold()?;
        let (log, mut session) = (self.bus.read_log(id, 0).await?, Session::new(id.clone(), org.clone()));
        log.entries.iter().for_each(|entry| session.apply(entry));
        let busy = || Problem::new(Code::Busy, "it is in use");
        let writer = Writer { input: format!("erasure:{id}"), delivery: 1, worker: self.bus.instance().clone() };
        let tombstone = session.tombstone(writer, Timestamp::now()).ok_or_else(busy)?;
        let Appended::At(sequence) = self.bus.append(id, log.sequence, &tombstone).await? else { return Err(busy()) };
        session.apply(&tombstone);
        fail_point("session.after_append");

        let tasks: BTreeSet<_> = tombstone.events.iter().filter_map(task_of).cloned().collect();
        self.erase_elsewhere(&Context::system(org.clone()), &log.entries, &tasks).await?;
        self.bus.erase_log_before(id, sequence).await?;
        let store = self.store.of(org);
        store.save(Arc::new(Snapshot::of(&session, &tasks))).await?;
        store.finish_erasing(id, tombstone.at, session.version()).await
    }

    /// This comes before the log goes, since only the log knows the calls.
    async fn erase_elsewhere(&self, context: &Context, log: &[Entry], tasks: &BTreeSet<TaskId>) -> Result<(), Problem> {
        let ids = log.iter().flat_map(|entry| &entry.events).flat_map(|event| match event {
            // An edit that the session never heard of has a call of its own.
            Event::CallFinished { call_id, .. } => vec![call_id.clone(), call_id.after_edit()],
            Event::CallEdited { call_id, .. } => vec![call_id.clone()],
            _ => Vec::new(),
        });
        let calls: Vec<_> = ids.collect();
        self.bus.call(context, &EraseApprovals { calls: calls.clone() }, TOOLS_PATIENCE).await?;
        self.bus.call(context, &EraseCalls { calls }, TOOLS_PATIENCE).await?;
        self.bus.call(context, &EraseArtifacts { tasks: tasks.iter().cloned().collect() }, TOOLS_PATIENCE).await
    }
}
