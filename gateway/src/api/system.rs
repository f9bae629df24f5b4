//! The installation itself: its tools, its processes and its probes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{Json, extract::State};
use bus::Bus;
use futures::StreamExt;
use schemars::JsonSchema;
use schemas::{
    Page, Problem, ServiceName,
    service::Instance,
    subject,
    tools::{GetCatalogue, ToolSpec},
};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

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
    let absent = absent(present(&gateway).await?.iter());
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
    gateway.roll.get(&(), || call_roll(&gateway.bus)).await
}

async fn call_roll(bus: &Bus) -> Result<Vec<Instance>, Problem> {
    if !bus.is_connected() {
        return Err(Problem::unavailable("not answering: nats"));
    }
    let mut answers = bus.listen::<Instance>(subject::PRESENT.into()).await?;
    bus.announce(subject::ROLL_CALL, &()).await;
    let mut deadline = Instant::now() + ROLL_CALL_LIMIT;
    // Another roll call's answers arrive here too, so a process can be heard twice.
    let mut present = BTreeMap::new();
    while let Ok(Some((_, process))) = timeout_at(deadline, answers.next()).await {
        present.insert((process.service.clone(), process.instance.clone()), process);
        if absent(present.values()).is_empty() {
            deadline = deadline.min(Instant::now() + STRAGGLERS);
        }
    }
    Ok(present.into_values().collect())
}

fn absent<'a>(present: impl Iterator<Item = &'a Instance> + Clone) -> Vec<&'static str> {
    ServiceName::NAMES.iter().copied().filter(|name| present.clone().all(|process| process.service != *name)).collect()
}
