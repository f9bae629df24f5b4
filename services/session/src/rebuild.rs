//! Filling an empty store from the logs, which are the truth. Removing the store is therefore how to rebuild it.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use schemas::{Problem, SessionId, event::Event};

use crate::{
    Sessions, door, persist,
    store::Snapshot,
    turn::{Session, task_of},
};

const AT_ONCE: usize = 32;

/// Runs before any queued task is read, so that a repeat of an old one is known for what it is.
pub(crate) async fn if_needed(sessions: &Sessions) {
    if let Err(problem) = persist(|| rebuild(sessions)).await {
        tracing::error!(%problem, "could not rebuild the lists of tasks and sessions; the next start tries again");
    }
}

async fn rebuild(sessions: &Sessions) -> Result<(), Problem> {
    if sessions.store.is_built().await? {
        return Ok(());
    }
    let mut logs =
        stream::iter(sessions.bus.list_logs().await?).map(|id| project(sessions, id)).buffer_unordered(AT_ONCE);
    let mut outcome = Ok(());
    // One unreadable log does not keep the others out of the lists.
    while let Some(projected) = logs.next().await {
        outcome = outcome.and(projected);
    }
    outcome?;
    sessions.store.mark_built().await
}

async fn project(sessions: &Sessions, id: SessionId) -> Result<(), Problem> {
    let log = sessions.bus.read_log(&id, 0).await?.entries;
    let Some(org) = log.first().map(|entry| &entry.org) else { return Ok(()) };
    let (store, mut session, mut tasks) = (sessions.store.of(org), Session::new(id, org.clone()), BTreeSet::new());
    for entry in &log {
        session.apply(entry);
        tasks.extend(entry.events.iter().filter_map(task_of).cloned());
        for event in &entry.events {
            if let Event::TaskAccepted(submission) = event {
                store.bind_key(&submission.task_id, door::request_digest(submission), submission.created_at).await?;
            }
        }
    }
    store.save(Arc::new(Snapshot::of(&session, &tasks))).await
}
