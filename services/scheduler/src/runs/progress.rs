//! Making each run's task and following it to its end. The task's id is stored first, so every step is safe to repeat.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt as _, future::join_all, stream};
use schemas::{
    Code, Context, OrgId, Problem, RunId, Timestamp,
    access::Right,
    errand::{Errand, GetTasks, SubmitErrand},
    fork::{NewRetry, RetryAnswer},
    inbox::NoticeKind,
    schedules::{RunStatus, ScheduleStatus},
    task::{NewTask, Surface, Task, TaskStatus},
    text,
};

use super::briefing;
use crate::{
    Scheduler,
    crew::Room,
    inbox,
    plan::{Firing, Plan},
    restored,
    store::Change,
};

const LEASE: Duration = Duration::from_secs(10);
const ROUND: &Room = &Room { count: 200, but_for: Vec::new() };
const STARTED_AT_ONCE: usize = 64;
const MAX_OUTPUT_BYTES: usize = 64 << 10;

enum News {
    Task(Box<Task>),
    Refused(Problem),
}

pub(crate) async fn advance(scheduler: Arc<Scheduler>) -> Result<Option<Timestamp>, Problem> {
    let (next, now) = (scheduler.store.next_run_look(ROUND).await?, Timestamp::now());
    if next.is_none_or(|next| next > now) {
        return Ok(next);
    }
    let leased = scheduler.store.lease_runs(now + LEASE, ROUND).await?;
    let rounds: Vec<_> = leased.into_iter().map(|(org, firings)| scheduler.follow(org, firings)).collect();
    join_all(rounds).await.into_iter().collect::<Result<(), _>>().map(|()| Some(now))
}

impl Scheduler {
    async fn follow(&self, org: OrgId, firings: Vec<Firing>) -> Result<(), Problem> {
        let system = Context::system(org);
        let (starting, running): (Vec<_>, Vec<_>) =
            firings.iter().partition(|firing| firing.run.status == RunStatus::Starting);
        let plans = self
            .store
            .seen_by(&system)
            .plans(starting.iter().map(|firing| &firing.run.schedule_id).collect::<Vec<_>>())
            .await?;
        let plans: HashMap<_, _> = plans.iter().map(|plan| (&plan.schedule.id, plan)).collect();
        let starts: Vec<_> = starting
            .iter()
            .filter_map(|firing| Some(self.start(plans.get(&firing.run.schedule_id)?, firing)))
            .collect();
        let started: Vec<_> = stream::iter(starts).buffer_unordered(STARTED_AT_ONCE).collect().await;
        let mut news: HashMap<_, _> = started.into_iter().flatten().collect();
        let wanted: HashMap<_, _> =
            running.iter().map(|firing| (firing.run.task_id.clone(), firing.run.id.clone())).collect();
        for task in self.tasks(&system, wanted.keys().cloned().collect()).await.unwrap_or_default() {
            news.extend(wanted.get(&task.id).cloned().zip(Some(News::Task(task.into()))));
        }

        let (mut change, now) = (self.store.change(&system.org).await?, Timestamp::now());
        let mut open = change.open_runs(firings.iter().map(|firing| &firing.run.id).collect::<Vec<_>>()).await?;
        for (plan, firing) in &mut open {
            let news = news.remove(&firing.run.id);
            heed(&mut change, plan, firing, news, now).await?;
        }
        change
            .save_plans(
                open.iter()
                    .filter(|(_, firing)| firing.run.status.has_ended())
                    .map(|(plan, _)| plan)
                    .collect::<Vec<_>>(),
            )
            .await?;
        change.save_runs(open.iter().map(|(plan, firing)| (plan, firing)).collect::<Vec<_>>()).await?;
        self.commit(change).await
    }

    async fn tasks(&self, system: &Context, ids: Vec<schemas::TaskId>) -> Result<Vec<Task>, Problem> {
        if ids.is_empty() { Ok(Vec::new()) } else { self.bus.call(system, &GetTasks { ids }, Duration::ZERO).await }
    }

    /// There is no news while the way is barred for now.
    async fn start(&self, plan: &Plan, firing: &Firing) -> Option<(RunId, News)> {
        let news = match self.submit(plan, firing).await {
            Ok(task) => News::Task(task.into()),
            Err(passing) if !passing.blames_message() || passing.code == Code::RateLimited => return None,
            Err(problem) => {
                self.pause_if_disabled(&Context { workspace: None, ..plan.creator() }).await.ok()?;
                // A try that was cut off may have stored the task, before whatever refuses it now.
                let stored =
                    self.tasks(&Context::system(plan.org.clone()), vec![firing.run.task_id.clone()]).await.ok()?.pop();
                stored.map_or(News::Refused(problem), |task| News::Task(task.into()))
            }
        };
        Some((firing.run.id.clone(), news))
    }

    async fn submit(&self, plan: &Plan, firing: &Firing) -> Result<Task, Problem> {
        let (schedule, id) = (&plan.schedule, firing.run.task_id.clone());
        let errand = Some(Box::new(Errand::Run { schedule_id: schedule.id.clone() }));
        let sender = Context { errand, workspace: None, ..self.clearances.cleared(&plan.creator()).await? };
        sender.require(Right::Run)?;
        let awaits_review = self.restored_since.is_some_and(|since| restored::awaits_review(&firing.run, since));
        if let Some((session_id, earlier)) = firing.sequel_to.clone() {
            if awaits_review {
                return Err(Problem::invalid("the original of this restored installation may have made this retry"));
            }
            let retry = NewRetry { task_id: Some(earlier), model: schedule.model.clone() };
            return self
                .bus
                .call(&sender, &RetryAnswer { id, session_id, retry, surface: Surface::Schedule }, Duration::ZERO)
                .await;
        }
        let report = match &plan.last_report {
            Some(id) => self.store.seen_by(&sender).firing(id).await.map(|it| Some(it.run)).or_else(none_if_missing)?,
            None => None,
        };
        let task = NewTask {
            prompt: schedule.prompt.clone(),
            session_id: schedule.session_id.clone(),
            agent: schedule.agent.clone(),
            model: schedule.model.clone(),
            workspace: schedule.workspace.clone().filter(|_| schedule.session_id.is_none()),
            ..NewTask::default()
        };
        let mut briefing = briefing::of(plan, firing, report, Timestamp::now())?;
        briefing.awaits_review = awaits_review;
        self.bus.call(&sender, &SubmitErrand { id, task, briefing, agent_version: None }, Duration::ZERO).await
    }
}

fn none_if_missing<T>(problem: Problem) -> Result<Option<T>, Problem> {
    if problem.code == Code::NotFound { Ok(None) } else { Err(problem) }
}

/// The caller saves both.
async fn heed(
    change: &mut Change,
    plan: &mut Plan,
    firing: &mut Firing,
    news: Option<News>,
    now: Timestamp,
) -> Result<(), Problem> {
    // The longer it has taken, the less often it is asked after.
    let longest = Duration::from_secs(match firing.run.status {
        RunStatus::Running => 2,
        RunStatus::Starting => 10,
        _ => 30,
    });
    firing.look_at = Some(now + (now.since(firing.run.fired_at) / 4).clamp(Duration::from_millis(200), longest));
    let task = match news {
        None => return Ok(()),
        Some(News::Task(task)) => *task,
        Some(News::Refused(problem)) => {
            // It may be the last result that is blocked, and only a good run would replace that.
            plan.last_report.take_if(|_| problem.code == Code::BlockedContent);
            firing.end(RunStatus::Failed, Some(problem.detail), now);
            return conclude(change, plan, firing).await;
        }
    };
    firing.run.session_id = Some(task.session_id);
    firing.run.labels.extend(task.labels);
    firing.may_have_acted = task.usage.model_calls > 0;
    let answer = task.output.unwrap_or_default();
    match task.status {
        TaskStatus::Completed if briefing::is_quiet(&answer) => firing.end(RunStatus::Quiet, None, now),
        TaskStatus::Completed => {
            firing.run.output = Some(text::preview(&answer, MAX_OUTPUT_BYTES));
            firing.end(RunStatus::Completed, None, now);
        }
        TaskStatus::Failed => firing.end(RunStatus::Failed, task.error.map(|error| error.detail), now),
        TaskStatus::Cancelled => firing.end(RunStatus::Cancelled, None, now),
        status => {
            firing.run.status = if status.needs_person() { RunStatus::Parked } else { RunStatus::Running };
            if status.needs_person() && task.waiting_on.iter().any(|call| !firing.told.contains(call)) {
                firing.told = task.waiting_on;
                let text = "It cannot go on until someone answers it, under Approvals in the dashboard.";
                inbox::tell(change, plan, Some(firing), NoticeKind::Parked, text.into()).await?;
            }
            return Ok(());
        }
    }
    conclude(change, plan, firing).await
}

/// Tells of a run that has ended, and makes way for the next. The caller saves both.
pub(crate) async fn conclude(change: &mut Change, plan: &mut Plan, firing: &Firing) -> Result<(), Problem> {
    let run = &firing.run;
    let mut text = run.output.clone().or(run.reason.clone()).unwrap_or_default();
    if plan.count(run) {
        let id = &plan.schedule.id;
        text += &format!("\n\nThat is five failures in a row, so it is paused until `chancery schedules resume {id}`.");
        change
            .note(&Context::system(plan.org.clone()), "schedule_paused", id, vec![("cause", "failures".into())])
            .await?;
    }
    match run.status {
        RunStatus::Completed => inbox::tell(change, plan, Some(firing), NoticeKind::Result, text).await?,
        RunStatus::Failed => inbox::tell(change, plan, Some(firing), NoticeKind::Failure, text).await?,
        _ => {}
    }
    begin_next(change, plan).await
}

/// A pause holds back all but what a person has asked for. The caller saves the plan.
pub(crate) async fn begin_next(change: &mut Change, plan: &mut Plan) -> Result<(), Problem> {
    if plan.current.is_some() || plan.waiting == 0 {
        return Ok(());
    }
    let is_paused = plan.schedule.status == ScheduleStatus::Paused;
    let Some(mut next) = change.waiting(&plan.schedule.id, is_paused, 1).await?.pop() else { return Ok(()) };
    plan.waiting -= 1;
    plan.begin(&mut next, Timestamp::now());
    change.save_runs([(&*plan, &next)]).await
}
