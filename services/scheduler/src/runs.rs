//! Runs that a person asks for, and reading runs.

mod briefing;
mod progress;

use std::sync::Arc;

use bus::Request;
pub(crate) use progress::{advance, begin_next, conclude};
use schemas::{
    Code, Page, Problem, RunId, Timestamp,
    schedules::{GetRun, ListRuns, RetryRun, Run, RunCause, RunSchedule, RunStatus},
};

use crate::{
    Scheduler,
    plan::{Firing, Plan},
    schedules::living,
};

pub(crate) async fn run_now(scheduler: Arc<Scheduler>, request: Request<RunSchedule>) -> Result<Run, Problem> {
    let plan = scheduler.own(&request.context, &request.body.schedule_id).await?;
    scheduler.fire_by_hand(&plan, request.body.id, None).await
}

pub(crate) async fn retry(scheduler: Arc<Scheduler>, request: Request<RetryRun>) -> Result<Run, Problem> {
    let earlier = scheduler.store.seen_by(&request.context).firing(&request.body.id).await?;
    let plan = scheduler.own(&request.context, &earlier.run.schedule_id).await?;
    if !matches!(earlier.run.status, RunStatus::Failed | RunStatus::Cancelled) {
        return Err(Problem::invalid(format!(
            "that run is {}; only a failed or a cancelled one is retried",
            earlier.run.status
        )));
    }
    // One retry for each run, since a second would not know what the first had done.
    scheduler.fire_by_hand(&plan, RunId::derive(&["retry", earlier.run.id.as_str()]), Some(earlier)).await
}

pub(crate) async fn list(scheduler: Arc<Scheduler>, request: Request<ListRuns>) -> Result<Page<Run>, Problem> {
    let (view, ListRuns { schedule_id, page }) = (scheduler.store.seen_by(&request.context), &request.body);
    view.plan(schedule_id).await?;
    let mut runs = view.runs(schedule_id, page).await?;
    view.add_deliveries(&mut runs.items).await.map(|()| runs)
}

pub(crate) async fn get(scheduler: Arc<Scheduler>, request: Request<GetRun>) -> Result<Run, Problem> {
    let view = scheduler.store.seen_by(&request.context);
    let mut run = view.firing(&request.body.id).await?.run;
    view.add_deliveries(std::slice::from_mut(&mut run)).await.map(|()| run)
}

impl Scheduler {
    async fn fire_by_hand(&self, seen: &Plan, id: RunId, earlier: Option<Firing>) -> Result<Run, Problem> {
        let mut change = self.store.change(&seen.org).await?;
        if let Some(made) = change.firing(&id).await? {
            return Ok(made.run);
        }
        let mut plan = living(change.plan(&seen.schedule.id).await?)?;
        if plan.is_full() {
            return Err(Problem::new(Code::RateLimited, "too many of its runs are waiting"));
        }
        let mut firing = plan.fire(id, RunCause::Person, None, Timestamp::now());
        if let Some(Firing { run, payload, sequel_to, may_have_acted, setting, .. }) = earlier {
            firing.sequel_to =
                run.session_id.filter(|_| may_have_acted).map(|session| (session, run.task_id)).or(sequel_to);
            if firing.sequel_to.is_some() {
                firing.setting = setting;
            }
            (firing.run.retry_of, firing.run.labels, firing.payload) = (Some(run.id), run.labels, payload);
        }
        change.save_plans([&plan]).await?;
        change.save_runs([(&plan, &firing)]).await?;
        self.commit(change).await.map(|()| firing.run)
    }
}
