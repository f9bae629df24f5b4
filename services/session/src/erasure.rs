//! Erasing sessions: a person's on request, and any that has outlived its organisation's retention.
//!
//! The wish is stored first, and each step is safe to repeat, so any replica finishes what a crash interrupts. The
//! chains hold only salted digests, so they still verify.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bus::{Appended, Request};
use kit::fail_point::fail_point;
use schemas::{
    Code, Context, OrgId, Problem, Timestamp,
    erasure::{EraseApprovals, EraseArtifacts, EraseCalls, ErasePerson, Erasure},
    errand::EraseRuns,
    event::{Entry, Event, Writer},
    gateways::EraseChats,
    memory::{CountMemories, EraseMemories},
    orgs::ListOrgs,
    people::GetPerson,
};

use crate::{
    Sessions,
    patience::CALL_PATIENCE,
    store::{Ground, Snapshot, Wish},
    turn::{Session, tasks_in},
};

const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// How long a request waits for its erasure to end.
const PATIENCE: Duration = Duration::from_secs(20);
const DAY: Duration = Duration::from_hours(24);
/// A day's. Then the oldest sessions are looked at again, for any that was busy or whose expiry was called off.
const SWEEPS_BEFORE_STARTING_OVER: u32 = 24 * 60;

/// For an organisation and its days of retention, the time before which idle sessions have been dealt with.
type Swept = BTreeMap<(OrgId, u32), Timestamp>;

pub(crate) async fn erase_person(sessions: Arc<Sessions>, request: Request<ErasePerson>) -> Result<Erasure, Problem> {
    let (context, ErasePerson { person, dry_run }) = (&request.context, request.body);
    let store = sessions.store.of(&context.org);
    sessions.guards.of(&context.org).await?.require_no_hold()?;
    let (theirs, busy): (Vec<_>, Vec<_>) = store.sessions_of(&person).await?.into_iter().unzip();
    let memories = sessions.bus.call(context, &CountMemories { person: person.clone() }, CALL_PATIENCE).await?;
    let has_content = !theirs.is_empty() || memories > 0;
    match sessions.bus.call(context, &GetPerson { id: person.clone() }, CALL_PATIENCE).await {
        Ok(known) if known.role > context.role() => {
            return Err(Problem::forbidden(format!("{person} outranks you, so you cannot erase their content")));
        }
        // Content outlasts an account that was removed.
        Err(unknown) if unknown.code != Code::NotFound || !has_content => return Err(unknown),
        _ => {}
    }
    if let Some((id, _)) = theirs.iter().zip(busy).find(|(_, is_busy)| *is_busy) {
        return Err(Problem::new(
            Code::Busy,
            format!("a task in session {id} has not ended; wait for it, or cancel it"),
        ));
    }
    let mut pending = theirs.len();
    if !dry_run {
        sessions.bus.call(context, &EraseRuns::Person { id: person.clone() }, CALL_PATIENCE).await?;
        sessions.bus.call(context, &EraseChats { person: person.clone() }, CALL_PATIENCE).await?;
    }
    if !dry_run && has_content {
        sessions.bus.call(context, &EraseMemories::Person { id: person.clone() }, CALL_PATIENCE).await?;
        store.condemn(&theirs, context, Ground::Person(&person)).await?;
        let (worker, org) = (sessions.clone(), context.org.clone());
        let _ = tokio::time::timeout(PATIENCE, tokio::spawn(async move { worker.erase_due(&org).await })).await;
        let due = BTreeSet::from_iter(store.erasures_due().await?.into_iter().map(|wish| wish.session));
        pending = theirs.iter().filter(|id| due.contains(id)).count();
    }
    Ok(Erasure { person, sessions: theirs.len() as u64, pending: pending as u64, memories })
}

pub(crate) async fn sweep_now_and_then(sessions: Arc<Sessions>) {
    loop {
        let mut swept = Swept::new();
        for _ in 0..SWEEPS_BEFORE_STARTING_OVER {
            if let Err(problem) = sessions.sweep(&mut swept).await {
                tracing::warn!(%problem, "erasure is held up until the next sweep");
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

impl Sessions {
    async fn sweep(&self, swept: &mut Swept) -> Result<(), Problem> {
        for org in self.store.orgs_with_erasures_due().await? {
            self.erase_due(&org).await;
        }
        for org in self.bus.call(&Context::system(OrgId::default()), &ListOrgs {}, CALL_PATIENCE).await?.items {
            self.expire(&Context::system(org.id), swept).await?;
        }
        Ok(())
    }

    async fn expire(&self, context: &Context, swept: &mut Swept) -> Result<(), Problem> {
        let store = self.store.of(&context.org);
        while let Some(days) = self.guards.of(&context.org).await?.retention_days() {
            let (from, until) = (swept.entry((context.org.clone(), days)).or_default(), Timestamp::now() - DAY * days);
            let (expired, times): (Vec<_>, Vec<_>) = store.idle_within(*from..until).await?.into_iter().unzip();
            // Not the last, so that a batch which could not be condemned is found again.
            *from = times.first().copied().unwrap_or(until);
            if expired.is_empty() {
                break;
            }
            store.condemn(&expired, context, Ground::Expiry { days }).await?;
            self.erase_due(&context.org).await;
        }
        Ok(())
    }

    /// One that cannot be erased now holds up no other.
    async fn erase_due(&self, org: &OrgId) {
        for wish in self.store.of(org).erasures_due().await.unwrap_or_default() {
            match self.erase(org, &wish).await {
                Err(problem) if problem.code == Code::LegalHold => return,
                Err(problem) => tracing::warn!(session = %wish.session, %problem, "a session is not erased yet"),
                Ok(()) => {}
            }
        }
    }

    async fn erase(&self, org: &OrgId, wish: &Wish) -> Result<(), Problem> {
        let (id, store) = (&wish.session, self.store.of(org));
        self.guards.of(org).await?.require_no_hold()?;
        // A log that is partly erased may be unreadable, so it is not read until the rest has gone.
        let tombstone = match wish.tombstone {
            None => self.bury(org, wish).await?,
            stored => stored,
        };
        let Some(sequence) = tombstone else { return store.call_off_expiry(id).await };
        self.bus.erase_log_before(id, sequence).await?;
        let log = self.bus.read_log(id, 0).await?.entries;
        let tombstone = log.first().ok_or_else(|| Problem::internal("an erased log has lost its tombstone"))?;
        let session = Session::of_log(id.clone(), org.clone(), &log[..1]);
        store.save(Arc::new(Snapshot::of(&session, &tasks_in(&log[..1])))).await?;
        store.finish_erasing(id, tombstone.at, session.version()).await
    }

    /// Erases what other services keep, and appends the tombstone. There is none for an expiry that no longer holds.
    async fn bury(&self, org: &OrgId, wish: &Wish) -> Result<Option<u64>, Problem> {
        let (id, kept_for) = (&wish.session, self.guards.of(org).await?.retention_days());
        let log = self.bus.read_log(id, 0).await?;
        let mut later_events = log.entries.iter().skip(1).flat_map(|entry| &entry.events);
        let has_begun = later_events.any(|event| matches!(event, Event::Erased { .. }));
        let has_lapsed = |days| wish.has_been_used_since || kept_for.is_none_or(|kept_for| kept_for > days);
        if wish.days.is_some_and(has_lapsed) && !has_begun {
            return Ok(None);
        }
        let busy = || Problem::new(Code::Busy, "it is in use");
        let writer = Writer { input: format!("erasure:{id}"), delivery: 1, worker: self.bus.instance().clone() };
        let session = Session::of_log(id.clone(), org.clone(), &log.entries);
        let tombstone = session.tombstone(writer, Timestamp::now()).ok_or_else(busy)?;
        let tasks = Vec::from_iter(tasks_in(std::slice::from_ref(&tombstone)));
        let artifacts = EraseArtifacts { session_id: id.clone(), tasks };
        self.erase_elsewhere(&Context::system(org.clone()), &log.entries, &artifacts).await?;
        let Appended::At(sequence) = self.bus.append(id, log.sequence, &tombstone).await? else { return Err(busy()) };
        fail_point("session.after_append");
        self.store.of(org).note_tombstone(id, sequence).await.map(|()| Some(sequence))
    }

    /// This comes before the log goes, since only the log knows the calls.
    async fn erase_elsewhere(
        &self,
        context: &Context,
        log: &[Entry],
        artifacts: &EraseArtifacts,
    ) -> Result<(), Problem> {
        let ids = log.iter().flat_map(|entry| &entry.events).flat_map(|event| match event {
            // An edit that the session never heard of has a call of its own.
            Event::CallFinished { call_id, .. } => vec![call_id.clone(), call_id.after_edit()],
            Event::CallEdited { call_id, .. } => vec![call_id.clone()],
            _ => Vec::new(),
        });
        let calls: Vec<_> = ids.collect();
        self.bus.call(context, &EraseApprovals { calls: calls.clone() }, CALL_PATIENCE).await?;
        self.bus.call(context, &EraseCalls { calls }, CALL_PATIENCE).await?;
        self.bus.call(context, &EraseMemories::Session { id: artifacts.session_id.clone() }, CALL_PATIENCE).await?;
        let is_run = |event: &Event| match event {
            Event::TaskAccepted(task) => task.requester.schedule().is_some(),
            Event::CallFinished { tool, .. } => tool == schemas::schedules::TOOL,
            _ => false,
        };
        if log.iter().flat_map(|entry| &entry.events).any(is_run) {
            self.bus.call(context, &EraseRuns::Session { id: artifacts.session_id.clone() }, CALL_PATIENCE).await?;
        }
        self.bus.call(context, artifacts, CALL_PATIENCE).await
    }
}
