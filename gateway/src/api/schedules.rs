//! Schedules, their runs, and their webhooks.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use schemars::JsonSchema;
use schemas::{
    MessageId, Page, RunId, ScheduleId,
    perimeter::Exposure,
    permissions::Grant,
    schedules::{
        AddSchedule, ChangeSchedule, GetRun, GetSchedule, GrantToSchedule, HOOK_HEADERS, HookReceipt, ListRuns,
        ListSchedules, MAX_HOOK_BYTES, PreviewSchedule, ReceiveHook, RetryRun, Run, RunSchedule, Schedule,
        ScheduleFields, ScheduleGrants, SchedulePreview, ScheduleSecrets, ScheduleStatus, SetScheduleSecrets,
        SetScheduleStatus,
    },
};
use serde::Deserialize;

use crate::{
    Gateway,
    body::{FileBody, JsonBody},
    caller::Caller,
    failure::Reply,
    idempotency::{IdempotencyKey, keyed},
    openapi::{Describe, Operation},
    params::{Header, Id, Paging, Params},
};

pub(super) async fn add_schedule(
    caller: Caller,
    Header(key): Header<IdempotencyKey>,
    JsonBody(fields): JsonBody<ScheduleFields>,
) -> Reply<Schedule> {
    let id = key.map_or_else(ScheduleId::generate, |key| ScheduleId::derive(&keyed("schedule", &caller, &key)));
    caller.relay(&AddSchedule { id, fields, session_id: None, exposure: Exposure::default() }).await
}

pub(super) async fn list_schedules(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Schedule>> {
    caller.relay(&ListSchedules { page: paging.into() }).await
}

pub(super) async fn get_schedule(caller: Caller, Id(id): Id<ScheduleId>) -> Reply<Schedule> {
    caller.relay(&GetSchedule { id }).await
}

pub(super) async fn change_schedule(
    caller: Caller,
    Id(id): Id<ScheduleId>,
    JsonBody(fields): JsonBody<ScheduleFields>,
) -> Reply<Schedule> {
    caller.relay(&ChangeSchedule { id, fields }).await
}

pub(super) async fn remove_schedule(caller: Caller, Id(id): Id<ScheduleId>) -> Reply<Schedule> {
    caller.relay(&SetScheduleStatus { id, status: ScheduleStatus::Removed }).await
}

pub(super) async fn pause_schedule(caller: Caller, Id(id): Id<ScheduleId>) -> Reply<Schedule> {
    caller.relay(&SetScheduleStatus { id, status: ScheduleStatus::Paused }).await
}

pub(super) async fn resume_schedule(caller: Caller, Id(id): Id<ScheduleId>) -> Reply<Schedule> {
    caller.relay(&SetScheduleStatus { id, status: ScheduleStatus::Active }).await
}

pub(super) async fn preview_schedule(
    caller: Caller,
    JsonBody(timing): JsonBody<PreviewSchedule>,
) -> Reply<SchedulePreview> {
    caller.relay(&timing).await
}

pub(super) async fn set_hook_secrets(
    caller: Caller,
    Id(id): Id<ScheduleId>,
    JsonBody(secrets): JsonBody<ScheduleSecrets>,
) -> Reply<ScheduleSecrets> {
    caller.relay(&SetScheduleSecrets { id, secrets }).await
}

pub(super) async fn list_schedule_grants(caller: Caller, Id(id): Id<ScheduleId>) -> Reply<Page<Grant>> {
    let id = caller.ask(&GetSchedule { id }).await?.id;
    Ok(Json(Page::whole(caller.ask(&ScheduleGrants { id, revoke: false }).await?)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewScheduleGrant {
    tool: String,
}

pub(super) async fn grant_to_schedule(
    caller: Caller,
    Id(id): Id<ScheduleId>,
    JsonBody(grant): JsonBody<NewScheduleGrant>,
) -> Reply<Grant> {
    caller.relay(&GrantToSchedule { id, tool: grant.tool }).await
}

pub(super) async fn run_schedule(
    caller: Caller,
    Id(schedule_id): Id<ScheduleId>,
    Header(key): Header<IdempotencyKey>,
) -> Reply<Run> {
    let id = key.map_or_else(RunId::generate, |key| RunId::derive(&keyed(schedule_id.as_str(), &caller, &key)));
    caller.relay(&RunSchedule { schedule_id, id }).await
}

pub(super) async fn list_runs(
    caller: Caller,
    Id(schedule_id): Id<ScheduleId>,
    Params(paging): Params<Paging>,
) -> Reply<Page<Run>> {
    caller.relay(&ListRuns { schedule_id, page: paging.into() }).await
}

pub(super) async fn get_run(caller: Caller, Id(id): Id<RunId>) -> Reply<Run> {
    caller.relay(&GetRun { id }).await
}

pub(super) async fn retry_run(caller: Caller, Id(id): Id<RunId>) -> Reply<Run> {
    caller.relay(&RetryRun { id }).await
}

pub(super) struct HookHeaders(BTreeMap<String, String>);

impl<S: Sync> FromRequestParts<S> for HookHeaders {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let header = |name: &str| Some((name.into(), parts.headers.get(name)?.to_str().ok()?.into()));
        Ok(Self(HOOK_HEADERS.into_iter().filter_map(header).collect()))
    }
}

impl Describe for HookHeaders {
    fn describe(operation: &mut Operation<'_>) {
        let text = operation.schema::<String>();
        HOOK_HEADERS.into_iter().for_each(|name| operation.parameter("header", name, text.clone()));
    }
}

pub(super) async fn receive_hook(
    State(gateway): State<Arc<Gateway>>,
    Id(id): Id<ScheduleId>,
    HookHeaders(headers): HookHeaders,
    FileBody(body): FileBody<MAX_HOOK_BYTES>,
) -> Reply<HookReceipt> {
    let hook = ReceiveHook { id, headers, body, ticket: MessageId::generate().to_string() };
    Ok(Json(gateway.ask_for_anyone(&hook).await?))
}
