//! Making, changing and stopping schedules.

mod checks;

use std::{collections::BTreeSet, sync::Arc};

use bus::Request;
use schemas::{
    Code, Context, Digest, Page, Problem, ScheduleId, Timestamp,
    access::Right,
    permissions::Grant,
    schedules::{
        AddSchedule, AddScheduleGrant, ChangeSchedule, GetSchedule, GrantToSchedule, ListSchedules, Overlap, Recipient,
        RunStatus, Schedule, ScheduleGrants, ScheduleStatus, SetScheduleStatus, Timing, Trigger,
    },
};

use crate::{PATIENCE, Scheduler, plan::Plan, runs, store::Change, timing};

pub(crate) async fn add(scheduler: Arc<Scheduler>, request: Request<AddSchedule>) -> Result<Schedule, Problem> {
    let (context, AddSchedule { id, mut fields, session_id, exposure }, now) =
        (&request.context, request.body, Timestamp::now());
    // An agent's call is known by its id alone, since each try of it counts a delay from another moment.
    let asked = Digest::of_json(&context.access.as_ref().map(|_| &fields));
    let repeat = |earlier: Plan| {
        let conflict =
            || Problem::new(Code::IdempotencyConflict, "this key was used for another schedule; use a new one");
        (earlier.request == asked).then_some(earlier.schedule).ok_or_else(conflict)
    };
    if let Some(earlier) = scheduler.store.seen_by(context).plans([&id]).await?.pop() {
        return repeat(earlier);
    }
    let blank = Schedule {
        id,
        name: String::new(),
        prompt: String::new(),
        timing: Timing { timezone: "UTC".into(), ..Timing::default() },
        agent: None,
        model: None,
        workspace: None,
        session_id,
        overlap: if fields.trigger.is_some() { Overlap::Queue } else { Overlap::Skip },
        deliver: vec![Recipient::Inbox {}],
        creator: context.actor.clone(),
        status: ScheduleStatus::Active,
        trouble: None,
        next_run_at: None,
        last_looked_at: None,
        failures_in_a_row: 0,
        exposure,
        created_at: now,
    };
    let mut plan = scheduler.vet(context, Plan::new(context.org.clone(), blank, asked), &mut fields, now).await?;
    plan.activate(now)?;
    // A key that is used again, after its schedule has been forgotten, gives the same id.
    scheduler.revoke_grants(context, &plan.schedule.id).await?;
    let mut change = scheduler.store.change(&context.org).await?;
    if let Some(earlier) = change.find(&plan.schedule.id).await? {
        return repeat(earlier);
    }
    scheduler.require_room(&mut change).await?;
    scheduler.save(change, context, "schedule_created", plan, true).await
}

pub(crate) async fn list(
    scheduler: Arc<Scheduler>,
    request: Request<ListSchedules>,
) -> Result<Page<Schedule>, Problem> {
    let (context, view) = (&request.context, scheduler.store.seen_by(&request.context));
    let page = view.schedules(&request.body.page).await?;
    if scheduler.has_paused_any(context, &page.items).await {
        view.schedules(&request.body.page).await
    } else {
        Ok(page)
    }
}

pub(crate) async fn get(scheduler: Arc<Scheduler>, request: Request<GetSchedule>) -> Result<Schedule, Problem> {
    let (context, view) = (&request.context, scheduler.store.seen_by(&request.context));
    scheduler.has_paused_any(context, &[view.plan(&request.body.id).await?.schedule]).await;
    Ok(view.plan(&request.body.id).await?.schedule)
}

pub(crate) async fn change(scheduler: Arc<Scheduler>, request: Request<ChangeSchedule>) -> Result<Schedule, Problem> {
    let (context, ChangeSchedule { id, mut fields }, now) = (&request.context, request.body, Timestamp::now());
    let old = scheduler.own(context, &id).await?;
    scheduler.vet(context, old, &mut fields, now).await?;
    // Or a key that cannot approve could turn a person's grants to its own ends.
    if !(context.is_person() && context.may(Right::Approve)) {
        scheduler.revoke_grants(context, &id).await?;
    }
    let mut change = scheduler.store.change(&context.org).await?;
    let old = living(change.plan(&id).await?)?;
    let mut plan = Plan { schedule: checks::edited(&old.schedule, &fields, now)?, ..old.clone() };
    let (before, after) = (&old.schedule, &plan.schedule);
    let is_elsewhere = match (&before.timing.trigger, &after.timing.trigger) {
        (Some(Trigger::Email { mailbox: old, .. }), Some(Trigger::Email { mailbox: new, .. })) => old != new,
        (old @ Some(Trigger::Folder { .. }), new) => old != new || before.workspace != after.workspace,
        (old, new) => old != new,
    };
    let has_fired = before.status == ScheduleStatus::Done && before.timing.at == after.timing.at;
    if before.timing != after.timing && before.status != ScheduleStatus::Paused && !has_fired {
        if before.status == ScheduleStatus::Done {
            scheduler.require_room(&mut change).await?;
        }
        plan.activate(now)?;
    }
    scheduler.save(change, context, "schedule_changed", plan, is_elsewhere).await
}

pub(crate) async fn set_status(
    scheduler: Arc<Scheduler>,
    request: Request<SetScheduleStatus>,
) -> Result<Schedule, Problem> {
    let (context, SetScheduleStatus { id, status }, now) = (&request.context, request.body, Timestamp::now());
    let seen = scheduler.in_charge_of(context, &id).await?;
    match status {
        ScheduleStatus::Active => drop(scheduler.clearances.of(&seen.creator()).await?),
        ScheduleStatus::Removed => scheduler.revoke_grants(context, &id).await?,
        ScheduleStatus::Paused | ScheduleStatus::Done => {}
    }
    let mut change = scheduler.store.change(&context.org).await?;
    let mut plan = change.plan(&id).await?;
    let action = match (plan.schedule.status, status) {
        (old, new) if old == new => return Ok(plan.schedule),
        (ScheduleStatus::Active, ScheduleStatus::Paused) => {
            plan.stop(status, None);
            "schedule_paused"
        }
        (ScheduleStatus::Paused, ScheduleStatus::Active) => {
            plan.activate(now)?;
            runs::begin_next(&mut change, &mut plan).await?;
            "schedule_resumed"
        }
        (_, ScheduleStatus::Removed) => {
            plan.stop(status, None);
            let mut waiting = change.waiting(&id, false, std::mem::take(&mut plan.waiting)).await?;
            waiting
                .iter_mut()
                .for_each(|firing| firing.end(RunStatus::Skipped, Some("the schedule was removed".into()), now));
            change.save_runs(waiting.iter().map(|firing| (&plan, firing))).await?;
            change.forget_trigger(&id).await?;
            "schedule_removed"
        }
        (old, new) => return Err(Problem::invalid(format!("a schedule that is {old} cannot be made {new}"))),
    };
    scheduler.save(change, context, action, plan, false).await
}

pub(crate) async fn grant(scheduler: Arc<Scheduler>, request: Request<GrantToSchedule>) -> Result<Grant, Problem> {
    let (context, GrantToSchedule { id, tool }) = (&request.context, request.body);
    let plan = living(scheduler.in_charge_of(context, &id).await?)?;
    if !context.is_person() {
        return Err(Problem::forbidden("only a person may give a schedule leave"));
    }
    let there = Context { workspace: plan.schedule.workspace, ..context.clone() };
    scheduler.bus.call(&there, &AddScheduleGrant { id, creator: plan.schedule.creator, tool }, PATIENCE).await
}

pub(crate) fn living(plan: Plan) -> Result<Plan, Problem> {
    let removed = Problem::invalid(format!("the schedule {} has been removed", plan.schedule.id));
    (plan.schedule.status != ScheduleStatus::Removed).then_some(plan).ok_or(removed)
}

impl Scheduler {
    /// Its runs have its creator's rights, so no one else may say what they do.
    pub(crate) async fn own(&self, caller: &Context, id: &ScheduleId) -> Result<Plan, Problem> {
        let plan = self.store.seen_by(caller).plan(id).await?;
        if plan.schedule.creator != caller.actor {
            return Err(Problem::forbidden("only its creator may do that; an admin can pause or remove it"));
        }
        living(plan)
    }

    async fn in_charge_of(&self, caller: &Context, id: &ScheduleId) -> Result<Plan, Problem> {
        let plan = self.store.seen_by(caller).plan(id).await?;
        if plan.schedule.creator != caller.actor {
            caller.require(Right::Admin)?;
        }
        Ok(plan)
    }

    async fn require_room(&self, change: &mut Change) -> Result<(), Problem> {
        let detail =
            format!("the organisation has {} schedules, which is `scheduler.max_schedules`", self.max_schedules);
        (change.count_living().await? < self.max_schedules)
            .then_some(())
            .ok_or_else(|| Problem::new(Code::TooLarge, detail))
    }

    async fn revoke_grants(&self, caller: &Context, id: &ScheduleId) -> Result<(), Problem> {
        self.bus
            .call(&caller.without_access(), &ScheduleGrants { id: id.clone(), revoke: true }, PATIENCE)
            .await
            .map(drop)
    }

    async fn save(
        &self,
        mut change: Change,
        caller: &Context,
        action: &str,
        plan: Plan,
        is_elsewhere: bool,
    ) -> Result<Schedule, Problem> {
        let Schedule { id, prompt, timing, deliver, agent, model, workspace, .. } = &plan.schedule;
        if timing::pause(timing).is_some() && plan.schedule.status != ScheduleStatus::Removed {
            change.watch(id, is_elsewhere).await?;
        }
        let terms = Digest::of_json(&(prompt, timing, deliver, agent, model, workspace));
        change.note(caller, action, id, vec![("terms", terms.to_string())]).await?;
        change.save_plan(&plan).await?;
        self.commit(change).await.map(|()| plan.schedule)
    }

    /// So that no one is shown a disabled person's schedule as active.
    async fn has_paused_any(&self, caller: &Context, shown: &[Schedule]) -> bool {
        let others = shown.iter().filter(|it| it.status == ScheduleStatus::Active && it.creator != caller.actor);
        let mut has_paused = false;
        for creator in others.map(|schedule| schedule.creator.clone()).collect::<BTreeSet<_>>() {
            has_paused |= self.pause_if_disabled(&Context::new(caller.org.clone(), creator)).await.unwrap_or(false);
        }
        has_paused
    }
}
