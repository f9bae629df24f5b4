//! Forking a session, retrying an answer, and exporting a conversation.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    SessionId, TaskId,
    fork::{ForkSession, NewFork, NewRetry, RetryAnswer},
    session::SessionSummary,
    task::{Surface, Task},
};
use serde::Deserialize;

use super::tasks::{ClaimedSurface, WaitQuery};
use crate::{
    body::JsonBody,
    caller::Caller,
    export::{ExportFormat, SessionExport},
    failure::{Failure, Reply},
    idempotency::{IdempotencyKey, keyed},
    params::{Header, Id, Params},
    waiting::Waiter,
};

pub(super) async fn fork_session(
    caller: Caller,
    Id(from): Id<SessionId>,
    Header(key): Header<IdempotencyKey>,
    JsonBody(fork): JsonBody<NewFork>,
) -> Reply<SessionSummary> {
    let id = key.map_or_else(SessionId::generate, |key| SessionId::derive(&keyed("fork", &caller, &key)));
    caller.relay(&ForkSession { id, from, fork }).await
}

pub(super) async fn retry_answer(
    caller: Caller,
    Id(session_id): Id<SessionId>,
    Params(WaitQuery { wait }): Params<WaitQuery>,
    Header(key): Header<IdempotencyKey>,
    Header(surface): Header<ClaimedSurface>,
    JsonBody(retry): JsonBody<NewRetry>,
) -> Reply<Task> {
    let id = key.map_or_else(TaskId::generate, |key| TaskId::derive(&keyed("retry", &caller, &key)));
    let (waiter, surface) = (Waiter::new(&caller, &id), surface.map_or(Surface::Http, |claimed| claimed.0));
    let task = caller.ask(&RetryAnswer { id, session_id, retry, surface }).await?;
    Ok(Json(waiter.until_settled(task, wait.0).await))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExportQuery {
    /// Without it, `json`.
    format: Option<ExportFormat>,
}

pub(super) async fn export_session(
    caller: Caller,
    Id(id): Id<SessionId>,
    Params(query): Params<ExportQuery>,
) -> Result<SessionExport, Failure> {
    Ok(SessionExport::start(caller, id, query.format.unwrap_or_default()).await?)
}
