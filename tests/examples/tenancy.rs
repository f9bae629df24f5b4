//! Measures what one organisation's backlog costs another, and how long an ended key goes on working.

use std::{
    future::ready,
    time::{Duration, Instant},
};

use chancery_tests::{Account, Installation};
use futures::{StreamExt, future::join_all, stream};
use schemas::task::Task;
use serde_json::json;

const BACKLOG: usize = 5000;
const PROBES: usize = 20;
const ROUNDS: usize = 10;

#[tokio::main]
async fn main() {
    let chancery = Installation::builder().start().await;
    let (busy, calm) = (chancery.found("Busy").await, chancery.found("Calm").await);
    report("a task, with no backlog", probe(&calm).await);

    let key = busy.issue(json!({"name": "load", "holder": "service-account"})).await;
    let nats = busy.with_key(&key.token).bus_options().connect(&busy.endpoint().nats.url).await.expect("a connection");
    let publish = async |_| nats.request("tasks.busy", "Hello".into()).await.expect("the task is stored");
    stream::iter(0..BACKLOG + BACKLOG / 2).map(publish).buffer_unordered(256).count().await;
    let waiting = async || chancery.metric("chancery_queue_waiting", "TASKS_busy").await;
    let (before, times, after) = (waiting().await, probe(&calm).await, waiting().await);
    report(&format!("a task, beside {before} to {after} queued"), times);
    drop(chancery);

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
        let (dropped, mut drops) = tokio::sync::mpsc::unbounded_channel();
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
    report("a revoked key, on two gateways and the bus", times);
}

/// From submission to answer, which is more than the time to start.
async fn probe(account: &Account) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..PROBES {
        let began = Instant::now();
        let task: Task = account.post("/v1/tasks?wait=100", json!({"prompt": "Hello"})).await.parse();
        assert_eq!(task.output.as_deref(), Some("Hello"));
        times.push(began.elapsed());
    }
    times
}

fn report(label: &str, mut times: Vec<Duration>) {
    times.sort();
    println!("{label}: median {:.0?}, worst {:.0?}", times[times.len() / 2], times[times.len() - 1]);
}
