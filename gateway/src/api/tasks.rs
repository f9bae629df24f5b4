//! Submitting, reading and cancelling tasks.

use std::time::Duration;

use axum::Json;
use kit::fail_point::fail_point;
use schemars::JsonSchema;
use schemas::{
    Page, PageRequest, SessionId, TaskId, Timestamp,
    session::{GetTask, ListTasks, SubmitTask},
    task::{NewTask, Surface, Task, TaskStatus},
    timeline::{Activity, GetActivity, GetTimeline, Timeline},
    tree::{GetBranches, TaskTree},
    usage::GetTaskSpend,
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    idempotency::IdempotencyKey,
    params::{Header, HeaderField, Id, Params},
    waiting::Waiter,
};

const MAX_WAIT_SECONDS: f64 = 300.0;
const LEDGER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitQuery {
    /// Hold the reply for up to this many seconds, until the task has ended or needs a person. Over 300 counts as 300.
    #[serde(default)]
    #[schemars(with = "Option<f64>", range(min = 0), !default)]
    pub(super) wait: Wait,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Wait(pub(super) Duration);

impl TryFrom<String> for Wait {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0);
        let seconds = seconds.ok_or("expected a number of seconds, such as `wait=30`")?;
        Ok(Self(Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS))))
    }
}

/// The surface that the task's receipts name. It is the client's own claim, and grants nothing.
#[derive(JsonSchema)]
pub(super) struct ClaimedSurface(#[schemars(with = "String", extend("enum" = ["http", "cli"]))] pub(super) Surface);

impl HeaderField for ClaimedSurface {
    const NAME: &str = "Chancery-Surface";
    const EXPECTED: &str = "`http` or `cli`";

    fn parse(text: &str) -> Option<Self> {
        [Surface::Http, Surface::Cli].into_iter().find(|surface| surface.to_string() == text).map(Self)
    }
}

pub(super) async fn submit_task(
    caller: Caller,
    Params(WaitQuery { wait }): Params<WaitQuery>,
    Header(key): Header<IdempotencyKey>,
    Header(surface): Header<ClaimedSurface>,
    JsonBody(task): JsonBody<NewTask>,
) -> Reply<Task> {
    task.validate()?;
    let id = match &key {
        Some(IdempotencyKey(key)) => caller.keyed_task(key),
        None => TaskId::generate(),
    };
    let waiter = Waiter::new(&caller, &id);
    let surface = surface.map_or(Surface::Http, |claimed| claimed.0);
    fail_point("gateway.before_submit");
    let task = waiter.submit(&SubmitTask { id: id.clone(), keyed: key.is_some(), task, surface }).await?;
    fail_point("gateway.after_submit");
    // A key that has lapsed stands for a task with another id.
    let waiter = if task.id == id { waiter } else { Waiter::new(&caller, &task.id) };
    Ok(Json(waiter.until_settled(task, wait.0).await))
}

pub(super) async fn get_task(
    caller: Caller,
    Id(id): Id<TaskId>,
    Params(WaitQuery { wait }): Params<WaitQuery>,
) -> Reply<Task> {
    let waiter = Waiter::new(&caller, &id);
    let task = caller.ask(&GetTask { id }).await?;
    Ok(Json(waiter.until_settled(task, wait.0).await))
}

pub(super) async fn cancel_task(caller: Caller, Id(id): Id<TaskId>) -> Reply<Task> {
    Ok(Json(caller.cancel_task(id).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TaskFilter {
    status: Option<TaskStatus>,
    session_id: Option<SessionId>,
    /// Words that the first 200 bytes of the prompt must all hold, whatever their case and accents.
    search: Option<String>,
    /// Created at this time or later.
    since: Option<Timestamp>,
    /// Created before this time.
    until: Option<Timestamp>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_tasks(caller: Caller, Params(filter): Params<TaskFilter>) -> Reply<Page<Task>> {
    let TaskFilter { status, session_id, search, since, until, cursor } = filter;
    caller.relay(&ListTasks { status, session_id, search, since, until, page: PageRequest { cursor } }).await
}

pub(super) async fn get_timeline(caller: Caller, Id(id): Id<TaskId>) -> Reply<Timeline> {
    caller.relay(&GetTimeline { id }).await
}

/// Only the costs need `llm`, so the tree is given without them if that is slow to answer.
pub(super) async fn get_tree(caller: Caller, Id(id): Id<TaskId>) -> Reply<TaskTree> {
    let branches = caller.ask(&GetBranches { id }).await?;
    let request = GetTaskSpend { tasks: branches.iter().map(|branch| branch.id.clone()).collect() };
    let ledger = caller.gateway.bus.call(&caller.context, &request, LEDGER_PATIENCE).await.ok();
    Ok(Json(TaskTree::new(&branches, ledger.as_ref().map(|ledger| &ledger.tasks))))
}

pub(super) async fn get_activity(caller: Caller, Params(request): Params<GetActivity>) -> Reply<Activity> {
    caller.relay(&request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_a_capped_number_of_seconds() {
        for (text, millis) in [("0", 0), ("-0", 0), ("0.25", 250), ("30", 30_000), ("1e300", 300_000)] {
            assert_eq!(Wait::try_from(text.to_owned()), Ok(Wait(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", "-1", "NaN", "30s", "true"] {
            assert!(Wait::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
