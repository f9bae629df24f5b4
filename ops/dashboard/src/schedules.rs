//! Schedules, and the history of their runs.

mod editor;

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    GrantId, Page, PageRequest, Problem, RunId, ScheduleId,
    access::Right,
    permissions::{Grant, RevokeGrant},
    schedules::{
        GetSchedule, GrantToSchedule, ListRuns, ListSchedules, RetryRun, Run, RunSchedule, RunStatus, Schedule,
        ScheduleGrants, ScheduleSecrets, ScheduleStatus, SetScheduleSecrets, SetScheduleStatus, Trigger,
    },
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Form, Path, Query},
    markdown, show,
    visitor::Visitor,
};

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/schedules", get(list))
        .route("/schedule-editor", get(editor::open).post(editor::submit))
        .route("/schedules/{id}", get(one).post(act))
        .route("/schedules/{id}/secrets", post(secrets))
}

#[derive(Template)]
#[template(path = "schedules/list.html")]
struct Schedules {
    page: Page<Schedule>,
    may_run: bool,
}

async fn list(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let (request, may_run) = (ListSchedules { page }, visitor.may(Right::Run));
    visitor
        .show(Section::SCHEDULES, "Schedules", async { Ok(Schedules { page: visitor.read(&request).await?, may_run }) })
        .await
}

#[derive(Template)]
#[template(path = "schedules/schedule.html")]
struct Detail {
    schedule: Schedule,
    runs: Page<Run>,
    grants: Vec<Grant>,
    /// The address of its webhook, if it has one.
    hook: Option<String>,
    is_own: bool,
    has_charge: bool,
}

async fn one(visitor: Visitor, Path(id): Path<ScheduleId>, Query(page): Query<PageRequest>) -> Response {
    let body = async {
        let schedule = visitor.read(&GetSchedule { id: id.clone() }).await?;
        let runs = visitor.read(&ListRuns { schedule_id: id.clone(), page }).await?;
        let hook = matches!(schedule.timing.trigger, Some(Trigger::Webhook { .. }))
            .then(|| visitor.caller.gateway.site().link(&format!("hooks/{id}")));
        let may_change = visitor.may(Right::Run) && schedule.status != ScheduleStatus::Removed;
        let is_own = may_change && schedule.creator == visitor.caller.context.actor;
        let has_charge = is_own || (may_change && visitor.may(Right::Admin));
        Ok(Detail {
            schedule,
            runs,
            grants: visitor.read(&ScheduleGrants { id, revoke: false }).await?,
            hook,
            is_own,
            has_charge,
        })
    };
    visitor.show(Section::SCHEDULES, "Schedule", body).await
}

/// The button that was pressed.
#[derive(Deserialize)]
struct Act {
    status: Option<ScheduleStatus>,
    run: Option<String>,
    retry: Option<RunId>,
    tool: Option<String>,
    revoke: Option<GrantId>,
}

async fn act(visitor: Visitor, Path(id): Path<ScheduleId>, Form(act): Form<Act>) -> Response {
    let (caller, page) = (&visitor.caller, format!("schedules/{id}"));
    let done = match act {
        Act { status: Some(status), .. } => caller.ask(&SetScheduleStatus { id, status }).await.map(drop),
        Act { run: Some(_), .. } => caller.ask(&RunSchedule { schedule_id: id, id: RunId::generate() }).await.map(drop),
        Act { retry: Some(id), .. } => caller.ask(&RetryRun { id }).await.map(drop),
        Act { tool: Some(tool), .. } => caller.ask(&GrantToSchedule { id, tool: tool.trim().into() }).await.map(drop),
        Act { revoke: Some(id), .. } => caller.ask(&RevokeGrant { id }).await.map(drop),
        _ => Err(Problem::invalid("the form asks for nothing")),
    };
    visitor.conclude(Section::SCHEDULES, done.map(|()| page)).await
}

#[derive(Template)]
#[template(path = "schedules/secrets.html")]
struct Secrets {
    id: ScheduleId,
    secrets: ScheduleSecrets,
}

async fn secrets(visitor: Visitor, Path(id): Path<ScheduleId>) -> Response {
    let request = SetScheduleSecrets { id: id.clone(), secrets: ScheduleSecrets::default() };
    visitor
        .show(Section::SCHEDULES, "Secrets", async { Ok(Secrets { id, secrets: visitor.caller.ask(&request).await? }) })
        .await
}
