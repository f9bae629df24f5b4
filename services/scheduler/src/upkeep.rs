//! What is forgotten, and whose schedules may no longer run.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Code, Context, Problem, Timestamp,
    errand::EraseRuns,
    inbox::NoticeKind,
    schedules::{RunStatus, ScheduleStatus},
};

use crate::{Scheduler, inbox, plan::Plan, runs};

const EVERY: Duration = Duration::from_secs(60);
const ROUNDS_BETWEEN_PRUNINGS: u64 = 60;
const KEPT_DAYS: u32 = 90;

pub(crate) async fn keep(scheduler: Arc<Scheduler>) {
    let rounds = async {
        for round in 0_u64.. {
            tokio::time::sleep(EVERY).await;
            if let Err(problem) = scheduler.tidy(round.is_multiple_of(ROUNDS_BETWEEN_PRUNINGS)).await {
                tracing::warn!(%problem, "upkeep is held up");
            }
        }
    };
    scheduler.bus.stopping().run_until_cancelled(rounds).await;
}

pub(crate) async fn erase(scheduler: Arc<Scheduler>, request: Request<EraseRuns>) -> Result<(), Problem> {
    let mut change = scheduler.store.change(&request.context.org).await?;
    match &request.body {
        EraseRuns::Person { id } => {
            for plan in change.made_by(id).await? {
                change.erase(&plan.schedule.id).await?;
            }
            change.erase_inbox(id).await?;
        }
        EraseRuns::Session { id } => {
            change.erase_news_of(id).await?;
            for mut firing in change.runs_in(id).await? {
                let mut plan = change.plan(&firing.run.schedule_id).await?;
                if !firing.run.status.has_ended() {
                    firing.may_have_acted = true;
                    firing.end(RunStatus::Cancelled, None, Timestamp::now());
                    runs::conclude(&mut change, &mut plan, &firing).await?;
                }
                (firing.run.output, firing.payload, firing.run.reason) =
                    (None, None, Some("its session has been erased".into()));
                change.save_plans([&plan]).await?;
                change.save_runs([(&plan, &firing)]).await?;
            }
        }
    }
    scheduler.commit(change).await
}

impl Scheduler {
    async fn tidy(&self, prunes: bool) -> Result<(), Problem> {
        if prunes {
            let ago = |days: u32| Timestamp::now() - Duration::from_hours(24) * days;
            self.store.prune_arrivals(ago(KEPT_DAYS)).await?;
            for org in self.store.orgs().await? {
                let guard = self.guards.of(&org).await?;
                if guard.legal_hold().is_none() {
                    self.store.prune(&org, ago(guard.retention_days().unwrap_or(KEPT_DAYS).min(KEPT_DAYS))).await?;
                }
            }
        }
        for creator in self.store.active_creators().await? {
            self.pause_if_disabled(&creator).await?;
        }
        Ok(())
    }

    /// Returns whether they are disabled.
    pub(crate) async fn pause_if_disabled(&self, creator: &Context) -> Result<bool, Problem> {
        let cause = match self.clearances.of(creator).await {
            Err(problem) if problem.code == Code::Forbidden => problem.detail,
            other => return other.map(|_| false),
        };
        let (mut change, system) = (self.store.change(&creator.org).await?, Context::system(creator.org.clone()));
        for mut plan in change.made_by(&creator.actor).await?.into_iter().filter(Plan::is_active) {
            plan.stop(ScheduleStatus::Paused, Some(cause.clone()));
            change.save_plans([&plan]).await?;
            change
                .note(&system, "schedule_paused", &plan.schedule.id, vec![("cause", "creator_disabled".into())])
                .await?;
            inbox::tell(&mut change, &plan, None, NoticeKind::Failure, format!("It is paused, because {cause}."))
                .await?;
        }
        self.commit(change).await.map(|()| true)
    }
}
