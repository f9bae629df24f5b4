//! Filling an empty store from the logs, which are the truth. Removing the store is therefore how to rebuild it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, stream};
use schemas::{Problem, SessionId, TaskId, event::Event};

use crate::{
    Sessions, persist, search,
    store::{Snapshot, Untitled},
    turn::{Session, tasks_in},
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
    let (store, session) = (sessions.store.of(org), Session::of_log(id, org.clone(), &log));
    for event in log.iter().flat_map(|entry| &entry.events) {
        if let Event::TaskAccepted(submission) = event {
            store.bind_key(&submission.task_id, submission.request_digest(), submission.created_at).await?;
        }
    }
    store.save(Arc::new(Snapshot::of(&session, &tasks_in(&log)))).await
}

/// Completes the rows that an earlier release wrote, newest first, while tasks run. It resumes after a crash.
pub(crate) async fn backfill(sessions: &Sessions) {
    let mut last = None;
    loop {
        match persist(|| backfill_after(sessions, last.as_ref())).await {
            Ok(None) => return,
            Ok(next) => last = next,
            Err(problem) => {
                return tracing::error!(%problem, "some tasks cannot be searched; the next start tries again");
            }
        }
    }
}

async fn backfill_after(sessions: &Sessions, last: Option<&Untitled>) -> Result<Option<Untitled>, Problem> {
    let mut rows = sessions.store.untitled(last).await?;
    let logs: BTreeSet<_> = rows.iter().map(|row| row.task.session_id.clone()).collect();
    let read = async |id: SessionId| (titles_in(sessions, &id).await, id);
    let mut logs = stream::iter(logs).map(read).buffer_unordered(AT_ONCE);
    while let Some((titles, session)) = logs.next().await {
        match titles {
            Ok(mut titles) => {
                for row in rows.iter_mut().filter(|row| row.task.session_id == session) {
                    row.title = Some(titles.remove(&row.task.id).unwrap_or_default());
                }
            }
            Err(problem) => tracing::warn!(%session, %problem, "a session's tasks stay untitled until the next start"),
        }
    }
    sessions.store.complete(&rows).await?;
    Ok(rows.pop())
}

async fn titles_in(sessions: &Sessions, id: &SessionId) -> Result<HashMap<TaskId, String>, Problem> {
    let log = persist(|| sessions.bus.read_log(id, 0)).await?.entries;
    let titles = log.into_iter().flat_map(|entry| entry.events).filter_map(|event| match event {
        Event::TaskAccepted(submission) => Some((submission.task_id, search::title(&submission.prompt))),
        _ => None,
    });
    Ok(titles.collect())
}
