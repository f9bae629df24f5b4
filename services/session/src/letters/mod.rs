//! Setting aside a message that keeps failing.
//!
//! Each failure that is the message's own is a strike, and progress clears them. The more strikes, the less of the
//! usual code is trusted with it: first its driver fails its task in the log; if that fails too, the message is
//! taken off the queue without a driver; at last, without being read.

pub(crate) mod desk;
mod witness;

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use bus::{Delivery, Kept};
use futures::FutureExt;
use schemas::{
    Code, Context, LetterId, OrgId, Problem, TaskId, Timestamp,
    event::Submission,
    letters::{DeadLetter, EXCERPT_BYTES, LetterStatus, MAX_FAILURES},
    seat::Seat,
    session::ListTasks,
    subject,
    task::{Encoding, Task, TaskStatus},
    text,
};
use serde::{Deserialize, Serialize};
pub(crate) use witness::{Witness, suspect};

use crate::{
    Sessions, client_tasks, door,
    intake::{self, Addressed},
    persist, report,
    store::Snapshot,
    turn::Input,
};

const WITHOUT_DRIVER: u32 = MAX_FAILURES + 2;
const WITHOUT_READING: u32 = WITHOUT_DRIVER + 2;
pub(crate) const CRASH: &str = "the session service died while it ran this message";

/// A message's failures since it last made progress.
#[derive(Debug, Clone)]
pub(crate) struct Strikes {
    pub(crate) count: u32,
    pub(crate) cause: String,
    pub(crate) since: Timestamp,
}

/// What a replay does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Remedy {
    /// The log has ended the task, so a successor takes it up.
    Succeed(Arc<Submission>),
    /// The log is as the message left it, so it is delivered again, as after a crash.
    Redeliver(Kept),
    /// The service that holds the outbox row tries it again.
    Resend,
    /// The task is held for review after a restore. It goes on, from this status.
    Release(TaskStatus),
}

impl Strikes {
    pub(crate) fn condemn(&self) -> bool {
        self.count >= MAX_FAILURES
    }

    pub(crate) fn bar_driver(&self) -> bool {
        self.count >= WITHOUT_DRIVER
    }

    pub(crate) fn bar_reading(&self) -> bool {
        self.count >= WITHOUT_READING
    }

    /// The same until the strikes are cleared, so that a crash while setting a message aside makes no second letter.
    pub(crate) fn letter(&self, delivery: &Delivery, message: &str) -> DeadLetter {
        let id = LetterId::derive(&[&delivery.id, &self.since.to_string()]);
        DeadLetter { failures: self.count, ..pending(id, delivery.subject.clone(), message, &self.cause) }
    }
}

pub(crate) fn pending(id: LetterId, source: String, message: &str, cause: &str) -> DeadLetter {
    DeadLetter {
        id,
        status: LetterStatus::Pending,
        source,
        message: text::preview(message, EXCERPT_BYTES),
        cause: text::preview(cause, EXCERPT_BYTES),
        failures: MAX_FAILURES,
        task_id: None,
        session_id: None,
        created_at: Timestamp::now(),
        decided_by: None,
        replay_task_id: None,
    }
}

/// The error of the task that fails with a letter.
pub(crate) fn reason(letter: &DeadLetter) -> Problem {
    let DeadLetter { id, failures, cause, .. } = letter;
    let detail = format!("set aside after {failures} failures: {cause}; see `chancery dead-letters show {id}`");
    Problem::new(Code::DeadLetter, detail)
}

/// A panic is one more way for a message to fail.
pub(crate) async fn unwound<T>(work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let describe = |panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Problem::internal(format!("a panic: {}", text.unwrap_or("no message"))))
    };
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(describe)
}

/// Counts a failure against a message, unless the fault lies elsewhere.
pub(crate) async fn strike(sessions: &Sessions, input: &str, problem: &Problem) {
    tracing::error!(input, %problem, "a message failed, and will be delivered again");
    if problem.blames_message()
        && let Err(problem) = sessions.store.strike(input, &problem.detail).await
    {
        tracing::warn!(input, %problem, "could not count a failure");
    }
}

/// Keeps the whole message, and fails its task in the lists alone. The message may then be acknowledged.
pub(crate) async fn set_aside(
    sessions: &Sessions,
    delivery: &Delivery,
    strikes: &Strikes,
    read: Option<&Addressed>,
) -> Result<(), Problem> {
    let org = read.map_or_else(|| intake::org_of(delivery), |read| read.org.clone());
    let task = victim(sessions, &org, delivery, read).await.or_else(|problem| match problem.blames_message() {
        true => Ok(None),
        false => Err(problem),
    })?;
    let (message, encoding) = match read.map(|read| &read.input) {
        Some(Input::Task { submission, .. }) => (submission.prompt.clone(), submission.encoding),
        Some(Input::Wake(reason)) => (serde_json::to_string(reason).map_err(Problem::internal)?, Encoding::default()),
        _ => (String::from_utf8_lossy(delivery.payload()).into_owned(), Encoding::default()),
    };
    let letter = DeadLetter {
        task_id: task.as_ref().map(|task| task.id.clone()),
        session_id: read.map(|read| read.session.clone()),
        ..strikes.letter(delivery, &message)
    };
    let (store, remedy) = (sessions.store.of(&org), Remedy::Redeliver(delivery.keep()));
    persist(|| store.file_letter(&letter, &remedy)).await?;
    tracing::error!(letter = %letter.id, cause = letter.cause, "set a message aside");
    let Some(task) = task else { return Ok(()) };
    let seat = Seat::of_task(&delivery.subject);
    if read.is_none() && (seat.is_some() || delivery.subject == subject::tasks(&org)) {
        // An id that has a row and no key can never be bound, so a replay would be refused.
        persist(|| store.bind_key(&task.id, client_tasks::unread_digest(delivery), Timestamp::now())).await?;
    }
    let (waiting_on, questions, subagent_needs) = Default::default();
    let (error, ended_at) = (Some(reason(&letter)), Some(Timestamp::now()));
    let task = Task { status: TaskStatus::Failed, error, ended_at, waiting_on, questions, subagent_needs, ..task };
    // The result goes first: once the row has ended, a repeat of this finds no task to fail.
    report::publish_result(
        sessions,
        &org,
        &task,
        encoding,
        seat.filter(|seat| task.requester.as_ref() == Some(&seat.actor)).as_ref(),
    )
    .await?;
    persist(|| store.save(Arc::new(Snapshot::unlogged(task.clone())))).await?;
    crate::measure::ended(&task);
    persist(|| store.overrule(&task)).await
}

/// The unfinished task that cannot go on without a message: its own, or else the one that its session has started.
async fn victim(
    sessions: &Sessions,
    org: &OrgId,
    delivery: &Delivery,
    read: Option<&Addressed>,
) -> Result<Option<Task>, Problem> {
    let unread = |id: TaskId| match Seat::of_task(&delivery.subject) {
        Some(Seat { org, actor, .. }) => client_tasks::unlogged(&Context::new(org, actor), &id),
        None => Task::queued(id.clone(), door::own_session(org, &id), Timestamp::now()),
    };
    let own = match read.map(|read| &read.input) {
        Some(Input::Task { submission, .. }) => Some(submission.as_queued()),
        Some(_) => None,
        None => intake::task_in_headers(org, delivery).map(unread),
    };
    let store = sessions.store.of(org);
    if let Some(own) = own {
        let task = store.task(&own.id).await?.unwrap_or(own);
        if !task.status.has_ended() {
            return Ok(Some(task));
        }
    }
    let Some(read) = read else { return Ok(None) };
    for status in [TaskStatus::Running, TaskStatus::AwaitingApproval, TaskStatus::NeedsReview] {
        let filter = ListTasks { status: Some(status), session_id: Some(read.session.clone()), ..ListTasks::default() };
        if let Some(task) = store.tasks(&filter).await?.items.pop() {
            return Ok(Some(task));
        }
    }
    Ok(None)
}

/// Lets a test make a task fail every time, with a file `poison.TASK` among the fail points that says how.
#[cfg(debug_assertions)]
pub(crate) fn poison_point(task: &TaskId) {
    let Some(folder) = std::env::var_os("CHANCERY_FAIL_POINTS") else { return };
    match std::fs::read_to_string(std::path::Path::new(&folder).join(format!("poison.{task}"))).as_deref() {
        Ok("abort") => std::process::abort(),
        Ok("panic") => panic!("poisoned"),
        _ => {}
    }
}

#[cfg(not(debug_assertions))]
pub(crate) fn poison_point(_task: &TaskId) {}
