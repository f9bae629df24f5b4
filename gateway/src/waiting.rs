//! Waiting for a task to change. One subscription hears every notice, so a waiter costs the broker nothing;
//! a notice can be lost, so each waiter also asks now and then.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bus::Bus;
use futures::StreamExt;
use schemas::{CallId, Problem, TaskId, session::GetTask, subject, task::Task};
use tokio::{sync::watch, time::timeout};

use crate::caller::Caller;

const POLL: Duration = Duration::from_secs(1);
/// No notice says that a task has gone back to work, so a wait for that starts by asking often.
const EAGER_POLL: Duration = Duration::from_millis(5);
/// How long a decision's reply is held for the task to take it up.
const UPTAKE: Duration = Duration::from_secs(2);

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

/// Make it before the request whose outcome it waits for, or the notice can pass unheard.
pub(crate) struct Waiter<'a> {
    caller: &'a Caller,
    request: GetTask,
    subject: String,
    notices: watch::Receiver<Option<Task>>,
}

impl<'a> Waiter<'a> {
    pub(crate) fn new(caller: &'a Caller, id: &TaskId) -> Self {
        let subject = subject::notice(&caller.context.org, id);
        let notices = caller.gateway.notices.tasks().entry(subject.clone()).or_default().subscribe();
        Self { caller, request: GetTask { id: id.clone() }, subject, notices }
    }

    /// The task once it has ended or needs a person, or as last seen after `limit`.
    pub(crate) async fn until_settled(self, task: Task, limit: Duration) -> Task {
        self.until(task, limit, POLL, |task| task.status.has_ended() || task.status.needs_person()).await
    }

    /// The task once a cancellation has ended it, or as last seen after a short while.
    pub(crate) async fn until_ended(self, task: Task) -> Task {
        self.until(task, UPTAKE, POLL / 10, |task| task.status.has_ended()).await
    }

    /// Returns once the task no longer waits on `call`, or after a short while, so that a client that has just
    /// decided the call is not told that it still needs a person.
    pub(crate) async fn until_taken_up(self, call: &CallId) {
        if let Ok(Ok(task)) = timeout(UPTAKE, self.caller.ask(&self.request)).await {
            self.until(task, UPTAKE, EAGER_POLL, |task| task.status.has_ended() || !task.waiting_on.contains(call))
                .await;
        }
    }

    /// Never fails: the task is stored, and a client that got an error in its place might send it again.
    async fn until(
        mut self,
        mut task: Task,
        limit: Duration,
        mut pause: Duration,
        done: impl Fn(&Task) -> bool,
    ) -> Task {
        if limit.is_zero() {
            return task;
        }
        let caller = self.caller;
        let watching = async {
            while !done(&task) {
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
