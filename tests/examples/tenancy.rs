//! Measures what one organisation's backlog costs another, and how long an ended key goes on working.

use std::{future::ready, time::Instant};

use chancery_tests::{Gate, Installation, ModelRequest, echo, report_times};
use futures::{StreamExt, future::join_all, stream};
use schemas::service::QueueDepth;
use serde_json::json;
use tokio::sync::mpsc::unbounded_channel;

const BACKLOG: u64 = 5000;
const PROBE: &str = "Probe";
const ROUNDS: usize = 10;

#[tokio::main]
async fn main() {
    backlog().await;
    revocation().await;
}

/// The worst case for a neighbour: the whole backlog is let go at once, at a model that takes no time.
async fn backlog() {
    let (gate, (asked, mut arrivals)) = (Gate::new(), unbounded_channel());
    let held = gate.clone();
    let script = move |request: &ModelRequest| {
        if request.prompt() == PROBE {
            asked.send(Instant::now()).expect("the probe is waiting");
            return echo(request);
        }
        echo(request).after(&held)
    };
    let chancery = Installation::builder().script(script).toml("limits.tasks_per_minute = 1000000").start().await;
    let (busy, calm) = (chancery.found("Busy").await, chancery.found("Calm").await);
    let mut probe = async || {
        let began = Instant::now();
        calm.post("/v1/tasks?wait=100", json!({"prompt": PROBE})).await.ok();
        arrivals.recv().await.expect("the model was asked") - began
    };
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(probe().await);
    }
    report_times("to the model, with no backlog", times);

    chancery.put("/v1/orgs/busy/quotas", json!({"concurrent_tasks": 1})).await.ok();
    let key = busy.issue(json!({"name": "load", "holder": "service-account"})).await;
    let nats = busy.with_key(&key.token).bus_options().connect(&busy.endpoint().nats.url).await.expect("a connection");
    let publish = async |_| nats.request("tasks.busy", "Hello".into()).await.expect("the task is stored");
    stream::iter(0..2 * BACKLOG).map(publish).buffer_unordered(256).count().await;
    chancery.put("/v1/orgs/busy/quotas", json!({})).await.ok();
    gate.release();
    let mut times = Vec::new();
    while busy.items::<QueueDepth>("/v1/queues").await[0].waiting >= BACKLOG {
        times.push(probe().await);
    }
    report_times("to the model, beside the backlog", times);
}

async fn revocation() {
    let mut cluster = Installation::builder().cluster().await;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let key = cluster.issue(json!({"name": "brief"})).await;
        let holders = ["gateway-1", "gateway-2"].map(|gateway| {
            cluster.use_gateway(gateway);
            cluster.with_key(&key.token)
        });
        let task = holders[0].ask("Hello").await;
        let streams = join_all(holders.iter().map(|holder| holder.events(&task.session_id))).await;
        let (dropped, mut drops) = unbounded_channel();
        let options = holders[0].bus_options().event_callback(move |event| {
            let _ = dropped.send(event);
            ready(())
        });
        let _nats = options.connect(&cluster.endpoint().nats.url).await.expect("a connection");

        cluster.delete(&format!("/v1/keys/{}", key.key.id)).await.ok();
        let revoked = Instant::now();
        let ends = streams.into_iter().map(async |mut events| while events.next().await.is_some() {});
        let refusals = holders.iter().map(async |holder| while holder.get("/v1/me").await.status == 200 {});
        let hang_up = async { while drops.recv().await.is_some_and(|event| event != bus::raw::Event::Disconnected) {} };
        tokio::join!(join_all(ends), join_all(refusals), hang_up);
        times.push(revoked.elapsed());
    }
    report_times("a revoked key, on two gateways and the bus", times);
}
