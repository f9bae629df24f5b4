//! Waiting for a task to change. One subscription hears every notice, so a waiter costs the broker nothing;
//! a notice can be lost, so each waiter also asks now and then.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bus::Bus;
use futures::StreamExt;
use schemas::{
    CallId, Code, PageRequest, Problem, TaskId,
    permissions::{ApprovalStatus, GetApproval, ListApprovals},
    questions::{GetQuestion, QuestionStatus},
    receipts::{EffectStatus, GetEffect},
    session::{GetTask, SubmitTask},
    subject,
    task::{Task, TaskStatus},
    timeline::Awaited,
};
use tokio::{sync::watch, time::timeout};

use crate::{caller::Caller, crowd::Member};

const POLL: Duration = Duration::from_secs(1);
/// No notice says that a task has gone back to work, so a wait for that starts by asking often.
const EAGER_POLL: Duration = Duration::from_millis(5);
/// How long a decision's reply is held for the task to take it up.
const UPTAKE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The tasks that someone waits for, by the subject of their notices.
#[derive(Default)]
pub(crate) struct Notices(Mutex<HashMap<String, watch::Sender<Option<Task>>>>);

impl Notices {
    pub(crate) async fn listen(bus: &Bus) -> Result<Arc<Self>, Problem> {
        let mut heard = bus.listen::<Task>(subject::ALL_NOTICES.into()).await?;
        let notices = Arc::new(Self::default());
        let awaited = notices.clone();
        tokio::spawn(async move {
            while let Some((subject, task)) = heard.next().await {
                if let Some(waiters) = awaited.tasks().get(&subject) {
                    waiters.send_replace(Some(task));
                }
            }
        });
        Ok(notices)
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<Option<Task>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a wait is for. The task's end finishes any wait.
enum Goal<'a> {
    Settled,
    Ended,
    TakenUp(&'a CallId),
}

impl Goal<'_> {
    async fn is_met(&self, caller: &Caller, task: &Task) -> bool {
        match self {
            _ if task.status.has_ended() => true,
            Self::Settled => has_open_question(caller, task).await.unwrap_or(true),
            Self::Ended => false,
            Self::TakenUp(call) => !task.waiting_on.contains(call),
        }
    }
}

/// A task's status trails the answers to its questions: it can even begin to wait after one has been given.
/// So the services that hold the questions have the last word.
async fn has_open_question(caller: &Caller, task: &Task) -> Result<bool, Problem> {
    match task.status {
        TaskStatus::AwaitingApproval => {
            for id in &task.questions {
                if caller.ask(&GetQuestion { id: id.clone() }).await?.status == QuestionStatus::Pending {
                    return Ok(true);
                }
            }
            let (status, session_id) = (Some(ApprovalStatus::Pending), Some(task.session_id.clone()));
            let pending = caller.ask(&ListApprovals { status, session_id, page: PageRequest { cursor: None } }).await?;
            if pending.items.iter().any(|approval| approval.task_id == task.id) {
                return Ok(true);
            }
            for need in &task.subagent_needs {
                if let Awaited::Approval { approval_id } = &need.awaited
                    && caller.ask(&GetApproval { id: approval_id.clone() }).await?.status == ApprovalStatus::Pending
                {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        // It is held after a restore.
        TaskStatus::NeedsReview if task.error.is_some() => Ok(true),
        TaskStatus::NeedsReview => {
            for call in &task.waiting_on {
                match caller.ask(&GetEffect { id: call.clone() }).await {
                    Ok(effect) if effect.status == EffectStatus::Unknown => return Ok(true),
                    // A call that is only held has no effect yet.
                    Err(problem) if problem.code != Code::NotFound => return Err(problem),
                    _ => {}
                }
            }
            Ok(false)
        }
        _ => Ok(false),
    }
}

impl Caller {
    /// For a door that follows the task in a way of its own. The request still counts while it is being stored.
    pub async fn submit(&self, request: &SubmitTask) -> Result<Task, Problem> {
        Waiter::new(self, &request.id).submit(request).await
    }
}

/// Make it before the request whose outcome it waits for, or the notice can pass unheard.
pub struct Waiter<'a> {
    caller: &'a Caller,
    request: GetTask,
    subject: String,
    notices: watch::Receiver<Option<Task>>,
    member: Member,
}

impl<'a> Waiter<'a> {
    pub fn new(caller: &'a Caller, id: &TaskId) -> Self {
        let subject = subject::notice(&caller.context.org, id);
        let notices = caller.gateway.notices.tasks().entry(subject.clone()).or_default().subscribe();
        let member = caller.gateway.waiters.join(&caller.context.org);
        Self { caller, request: GetTask { id: id.clone() }, subject, notices, member }
    }

    /// Stores the task, unless too many of the organisation's other requests wait here for theirs.
    pub async fn submit(&self, request: &SubmitTask) -> Result<Task, Problem> {
        let Caller { gateway, context } = self.caller;
        let (others, most) = (gateway.waiters.of(&context.org) - 1, gateway.config.limits.waiting_requests);
        if others >= most.get() {
            let detail = format!("{most} requests are waiting for their tasks; `limits.waiting_requests` raises that");
            return Err(Problem::new(Code::Overloaded, detail).retry_after(RETRY_AFTER));
        }
        self.caller.ask(request).await
    }

    /// The task once it has ended or needs a person, or as last seen after `limit`.
    pub async fn until_settled(self, task: Task, limit: Duration) -> Task {
        self.until(task, limit, POLL, Goal::Settled).await
    }

    /// The task once a cancellation has ended it, or as last seen after a short while.
    pub async fn until_ended(self, task: Task) -> Task {
        self.until(task, UPTAKE, POLL / 10, Goal::Ended).await
    }

    /// The task once it has ended, whoever it waits for meanwhile, or as last seen after `limit`.
    pub(crate) async fn until_ended_within(self, task: Task, limit: Duration) -> Task {
        self.until(task, limit, EAGER_POLL, Goal::Ended).await
    }

    /// Returns once the task no longer waits on `call`, or after a short while, so that a client that has just
    /// decided the call is not told that it still needs a person.
    pub async fn until_taken_up(self, call: &CallId) {
        if let Ok(Ok(task)) = timeout(UPTAKE, self.caller.ask(&self.request)).await {
            self.until(task, UPTAKE, EAGER_POLL, Goal::TakenUp(call)).await;
        }
    }

    /// Never fails: the task is stored, and a client that got an error in its place might send it again.
    async fn until(mut self, mut task: Task, limit: Duration, mut pause: Duration, goal: Goal<'_>) -> Task {
        if limit.is_zero() {
            return task;
        }
        let caller = self.caller;
        let watching = async {
            while !goal.is_met(caller, &task).await {
                if let Some(news) = self.news(pause).await {
                    task = news;
                }
                pause = POLL.min(pause * 2);
            }
        };
        caller.gateway.bus.stopping().run_until_cancelled(timeout(limit, watching)).await;
        task
    }

    /// The next notice, or what `session` says after `pause`, whichever comes first.
    async fn news(&mut self, pause: Duration) -> Option<Task> {
        let (caller, request) = (self.caller, &self.request);
        let pause = if pause < POLL { pause } else { self.member.pause(pause) };
        let polled = async {
            tokio::time::sleep(pause).await;
            caller.ask(request).await.ok()
        };
        tokio::select! {
            Ok(()) = self.notices.changed() => {}
            task = polled => return task,
        }
        let notice = self.notices.borrow_and_update().clone()?;
        if notice.output_cut { caller.ask(request).await.ok() } else { Some(notice) }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut tasks = self.caller.gateway.notices.tasks();
        // The receiver goes under the lock, or two waiters that leave together would each count the other.
        drop(std::mem::replace(&mut self.notices, watch::channel(None).1));
        if tasks.get(&self.subject).is_some_and(watch::Sender::is_closed) {
            tasks.remove(&self.subject);
        }
    }
}
