//! The installation itself: its tools, its processes and its probes.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State};
use kit::roll;
use schemars::JsonSchema;
use schemas::{
    Page, Problem,
    service::Instance,
    tools::{GetCatalogue, ToolSpec},
};
use serde::Serialize;

use crate::{Gateway, caller::Caller, failure::Reply, openapi};

/// How long a silent service has to answer a roll call.
const ROLL_CALL_LIMIT: Duration = Duration::from_millis(750);
/// How long further replicas have, once every service has answered.
const STRAGGLERS: Duration = Duration::from_millis(50);

pub(super) async fn list_tools(caller: Caller) -> Reply<Page<ToolSpec>> {
    Ok(Json(Page::whole(caller.ask(&GetCatalogue {}).await?.tools)))
}

pub(super) async fn list_instances(caller: Caller) -> Reply<Page<Instance>> {
    Ok(Json(Page::whole(present(&caller.gateway).await?.to_vec())))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(super) async fn check_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

pub(super) async fn check_readiness(State(gateway): State<Arc<Gateway>>) -> Reply<Health> {
    let absent = roll::absent(present(&gateway).await?.iter());
    if absent.is_empty() {
        Ok(check_health().await)
    } else {
        Err(Problem::unavailable(format!("not answering: {}", absent.join(", "))).into())
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Index {
    name: &'static str,
    version: &'static str,
    openapi: &'static str,
    health: &'static str,
    readiness: &'static str,
}

pub(super) async fn get_index() -> Json<Index> {
    let version = env!("CARGO_PKG_VERSION");
    Json(Index { name: "Chancery", version, openapi: openapi::PATH, health: "/healthz", readiness: "/readyz" })
}

/// Probes need no key, so those that come together share one roll call.
async fn present(gateway: &Gateway) -> Result<Arc<Vec<Instance>>, Problem> {
    gateway.roll.get(&(), || roll::call(&gateway.bus, ROLL_CALL_LIMIT, STRAGGLERS)).await
}
