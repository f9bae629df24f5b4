//! Where tasks come in: their keys, their room and their place on the queue.

use std::{sync::Arc, time::Duration};

use bus::Request;
use kit::fail_point::fail_point;
use schemas::{
    Code, OrgId, Problem, ServiceName, SessionId, TaskId, Timestamp,
    artifact::AttachArtifacts,
    event::Submission,
    session::{CancelTask, SubmitTask, Wake, WakeReason},
    subject,
    task::Task,
};

use crate::{
    Sessions,
    arrival::Arrival,
    patience::CALL_PATIENCE,
    store::{OrgStore, Snapshot},
    turn::is_set_aside,
};

/// How long an `Idempotency-Key` stands for its task, and after that for as long as the task is unfinished.
const KEY_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

const ROW_PATIENCE: Duration = Duration::from_secs(8);

/// The session that a task opens if it names none. It is derived, so that a repeat of the task finds the same log.
pub(crate) fn own_session(org: &OrgId, task: &TaskId) -> SessionId {
    SessionId::derive(&[org.as_str(), task.as_str()])
}

/// The same, for a task whose id the gateway has just generated.
pub(crate) fn fresh_session(org: &OrgId, task: &TaskId) -> SessionId {
    SessionId::derive_near(task.as_str(), &[org.as_str(), task.as_str()])
}

pub(crate) fn opens_session(Submission { requester, task_id, session_id, .. }: &Submission) -> bool {
    [fresh_session, own_session].iter().any(|derive| derive(&requester.org, task_id) == *session_id)
}

pub(crate) fn key_conflict() -> Problem {
    Problem::new(Code::IdempotencyConflict, "this key or id was used for a task with another body; use a new one")
}

impl Sessions {
    /// Counts one more task against the organisation's rate, unless there is no room for it.
    pub(crate) fn admit(&self, org: &OrgId) -> Result<(), Problem> {
        self.room.check()?;
        self.rate.take(org).map_err(|wait| self.rate.refusal(org, wait))
    }

    /// The task is stored when this returns. Safe to repeat.
    pub(crate) async fn queue(&self, submission: &Submission) -> Result<Task, Problem> {
        let (context, id) = (&submission.requester, &submission.task_id);
        // The queue comes before the row, so that no row shows a task which nothing will run.
        fail_point("session.before_enqueue");
        self.bus.enqueue(subject::intake(&context.org), &format!("intake:{id}"), context, submission).await?;
        fail_point("session.after_enqueue");
        // The task will run now, so it must not look refused. Its driver writes the row too.
        let (store, row) = (self.store.of(&context.org), Arc::new(Snapshot::queued(submission)));
        if let Err(problem) = bus::retry(ROW_PATIENCE, || store.save(row.clone())).await {
            tracing::warn!(task = %id, %problem, "an accepted task is not listed yet");
        }
        Ok(submission.as_queued())
    }

    /// Gives a task its files, once nothing can refuse it and before it can run.
    pub(crate) async fn attach(&self, submission: &Submission) -> Result<(), Problem> {
        if submission.attachments.is_empty() {
            return Ok(());
        }
        let request = AttachArtifacts {
            session_id: submission.session_id.clone(),
            task_id: submission.task_id.clone(),
            ids: submission.attachments.iter().map(|artifact| artifact.id.clone()).collect(),
            check_only: false,
        };
        self.bus.call(&submission.requester, &request, CALL_PATIENCE).await.map(drop)
    }
}

/// The id that a key stands for now, and its task if there is one yet. Each time the key lapses, its next id is
/// derived from the last, so every replica finds the same one and the old tasks keep theirs.
async fn holder_of_key(store: OrgStore<'_>, mut id: TaskId) -> Result<(TaskId, Option<Task>), Problem> {
    loop {
        let task = store.task(&id).await?;
        let since = match &task {
            Some(task) => task.status.has_ended().then_some(task.created_at),
            None => store.key_bound_at(&id).await?,
        };
        if since.is_none_or(|since| Timestamp::now().since(since) < KEY_LIFETIME) {
            return Ok((id, task));
        }
        id = TaskId::derive(&["after", id.as_str()]);
    }
}

pub(crate) async fn submit_task(sessions: Arc<Sessions>, request: Request<SubmitTask>) -> Result<Task, Problem> {
    let (context, SubmitTask { id, keyed, task, surface }) = (&request.context, request.body);
    let store = sessions.store.of(&context.org);
    let (id, earlier) = if keyed { holder_of_key(store, id).await? } else { (id, None) };
    let new_session = if keyed { own_session } else { fresh_session };
    let arrival = Arrival {
        caller: context,
        surface,
        seat: None,
        new_session,
        is_redelivered: false,
        is_repeat: earlier.is_some(),
        briefing: None,
        agent_version: None,
    };
    let submission = sessions.check_task(arrival, id.clone(), task).await?;
    if earlier.is_none() {
        sessions.admit(&context.org)?;
    }
    if keyed && !store.bind_key(&id, submission.request_digest(), submission.created_at).await? {
        return Err(key_conflict());
    }
    if let Some(earlier) = earlier {
        return Ok(earlier);
    }
    sessions.attach(&submission).await?;
    sessions.queue(&submission).await
}

pub(crate) async fn cancel_task(sessions: Arc<Sessions>, request: Request<CancelTask>) -> Result<Task, Problem> {
    let (context, id) = (&request.context, &request.body.id);
    let task = sessions.store.seen_by(context).task(id).await?.ok_or_else(|| Problem::not_found("task", id))?;
    if !task.status.has_ended() || is_set_aside(&task) {
        let reason = WakeReason::cancel(&task);
        let (wake, name) =
            (Wake { session_id: task.session_id.clone(), reason }, format!("cancel:{}:{id}", context.org));
        fail_point("session.before_cancel");
        sessions.bus.enqueue(subject::inputs(ServiceName::Session), &name, &context.without_access(), &wake).await?;
        fail_point("session.after_cancel");
    }
    Ok(task)
}
