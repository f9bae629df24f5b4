//! Where tasks come in, and the checks that they pass on every surface.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bus::Request;
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use kit::fail_point::fail_point;
use schemas::{
    Code, Context, OrgId, Problem, ServiceName, SessionId, TaskId, Timestamp,
    artifact::AttachArtifacts,
    event::Submission,
    session::{CancelTask, SubmitTask, Wake, WakeReason},
    subject,
    task::{DEFAULT_AGENT, Encoding, NewTask, Surface, Task},
};

use crate::{
    Sessions, letters,
    store::{OrgStore, Snapshot},
};

/// How long an `Idempotency-Key` stands for its task, and after that for as long as the task is unfinished.
const KEY_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

const ROW_PATIENCE: Duration = Duration::from_secs(8);
pub(crate) const TOOLS_PATIENCE: Duration = Duration::from_secs(5);

/// Tasks a minute for each organisation, as this replica counts them.
pub(crate) struct RateLimit {
    limiter: DefaultKeyedRateLimiter<OrgId>,
    per_minute: NonZeroU32,
}

impl RateLimit {
    pub(crate) fn per_minute(per_minute: NonZeroU32) -> Self {
        Self { limiter: DefaultKeyedRateLimiter::keyed(Quota::per_minute(per_minute)), per_minute }
    }

    /// Counts one task, or says how long it must wait.
    pub(crate) fn take(&self, org: &OrgId) -> Result<(), Duration> {
        self.limiter.check_key(org).map_err(|refusal| refusal.wait_time_from(self.limiter.clock().now()))
    }

    fn refusal(&self, wait: Duration) -> Problem {
        let detail = format!("more than {} tasks a minute; `limits.tasks_per_minute` raises that", self.per_minute);
        Problem::new(Code::RateLimited, detail).retry_after(wait)
    }
}

/// The session that a task opens if it names none. It is derived, so that a repeat of the task finds the same log.
pub(crate) fn own_session(org: &OrgId, task: &TaskId) -> SessionId {
    SessionId::derive(&[org.as_str(), task.as_str()])
}

/// The same, for a task whose id the gateway has just generated.
fn fresh_session(org: &OrgId, task: &TaskId) -> SessionId {
    SessionId::derive_near(task.as_str(), &[org.as_str(), task.as_str()])
}

pub(crate) fn opens_session(Submission { requester, task_id, session_id, .. }: &Submission) -> bool {
    [fresh_session, own_session].iter().any(|derive| derive(&requester.org, task_id) == *session_id)
}

pub(crate) fn key_conflict() -> Problem {
    Problem::new(Code::IdempotencyConflict, "this key or id was used for a task with another body; use a new one")
}

impl Sessions {
    pub(crate) async fn check_task(
        &self,
        requester: Context,
        task_id: TaskId,
        task: NewTask,
        surface: Surface,
        new_session: fn(&OrgId, &TaskId) -> SessionId,
        is_redelivered: bool,
    ) -> Result<Submission, Problem> {
        task.validate()?;
        task.output_schema.as_ref().map_or(Ok(()), crate::turn::output::check_schema)?;
        let store = self.store.of(&requester.org);
        let (session_id, latest) = match &task.session_id {
            Some(id) => (id.clone(), Some(store.latest(store.session(id).await?).await?)),
            None => (new_session(&requester.org, &task_id), None),
        };
        // A task that may have run in a session along the way goes through each, and their drivers pass it on.
        let successor = match latest.filter(|latest| *latest != session_id && !is_redelivered) {
            Some(latest) => store.task(&task_id).await?.is_none().then_some(latest),
            None => None,
        };
        let mut attachments = Vec::new();
        if !task.attachments.is_empty() {
            let (session_id, task_id) = (session_id.clone(), task_id.clone());
            let check = AttachArtifacts { session_id, task_id, ids: task.attachments, check_only: true };
            attachments = self.bus.call(&requester, &check, TOOLS_PATIENCE).await?;
        }
        let submission = Submission {
            task_id,
            session_id,
            prompt: task.prompt,
            attachments,
            agent: task.agent.unwrap_or_else(|| DEFAULT_AGENT.into()),
            requester,
            surface,
            encoding: Encoding::default(),
            created_at: Timestamp::now(),
            model: task.model,
            output_schema: task.output_schema,
            parent: None,
            sequel: None,
            request: None,
        };
        Ok(match successor {
            Some(session_id) => Submission { session_id, request: Some(submission.request_digest()), ..submission },
            None => submission,
        })
    }

    /// Counts one more task against the organisation's rate, unless there is no room for it.
    pub(crate) fn admit(&self, org: &OrgId) -> Result<(), Problem> {
        self.room.check()?;
        self.rate.take(org).map_err(|wait| self.rate.refusal(wait))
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
        self.bus.call(&submission.requester, &request, TOOLS_PATIENCE).await.map(drop)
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
    let submission = sessions.check_task(context.clone(), id.clone(), task, surface, new_session, false).await?;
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
    let task = sessions.store.of(&context.org).task(id).await?.ok_or_else(|| Problem::not_found("task", id))?;
    if !task.status.has_ended() || letters::is_set_aside(&task) {
        let reason =
            WakeReason::Cancel { task_id: id.clone(), created_at: task.created_at, parent: task.parent.clone() };
        let (wake, name) =
            (Wake { session_id: task.session_id.clone(), reason }, format!("cancel:{}:{id}", context.org));
        fail_point("session.before_cancel");
        sessions.bus.enqueue(subject::inputs(ServiceName::Session), &name, context, &wake).await?;
        fail_point("session.after_cancel");
    }
    Ok(task)
}
