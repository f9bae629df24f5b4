//! Many tasks, two replicas of `llm` on PostgreSQL, and one budget.

use std::collections::HashSet;

use futures::future::join_all;

use super::*;

const TASKS: usize = 64;
const CEILING: u64 = 2000;

/// What the model's server bills for a request, whether or not anyone reads the reply. Every other one is as dear as
/// a request can be.
fn bill(request: &ModelRequest) -> [u64; 2] {
    let worst = [size(request), request.ceiling().unwrap_or(CEILING)];
    if request.index.is_multiple_of(2) { worst } else { worst.map(|tokens| tokens / 4) }
}

fn billed(chancery: &Installation) -> u64 {
    chancery.model.requests().iter().flat_map(bill).sum()
}

/// How many replicas have a call held at the model's server, which tells them apart by their keys.
fn replicas_calling(chancery: &Installation) -> usize {
    let requests = chancery.model.requests();
    HashSet::<_>::from_iter(requests[1..].iter().map(|request| &request.headers["authorization"])).len()
}

#[tokio::test]
#[ignore = "make test-full"]
async fn spend_never_passes_a_budget_that_two_replicas_race_for_though_one_is_killed() {
    let gate = Gate::new();
    let midway = gate.clone();
    let script = move |request: &ModelRequest| {
        let ([input, output], begun) = (bill(request), Reply::stream().text("Hel"));
        if request.index == 0 { begun } else { begun.hold(&midway) }.text("lo").usage(input, output).finish("stop")
    };
    let toml = format!("[models.default]\napi_key_env = 'KEY'\nmax_output_tokens = {CEILING}");
    // On one broker, since a cluster's node prefers its own subscribers and might give one replica every call.
    let chancery = Installation::builder().postgres().env("KEY", "first-key").script(script).toml(&toml).start().await;
    let replica = crate::routing::second_llm(&chancery, &[("KEY", "second-key")]).await;
    chancery.output(&chancery.submit("Measure").await).await;
    let limit = 28 * billed(&chancery);
    set_tokens(&chancery, "all", limit).await;

    // Room is granted in batches, so in a rush one replica may win it all. Each must have a call before the rush.
    let mut tasks = Vec::new();
    while replicas_calling(&chancery) < 2 {
        tasks.push(chancery.submit("Measure").await);
        gate.reached_by(tasks.len()).await;
    }
    tasks.extend(join_all((tasks.len()..TASKS).map(|_| chancery.submit("Measure"))).await);
    gate.reached_by(20).await;
    replica.kill().await;
    chancery.model.abandoned(1).await;
    gate.release();
    let mut refused = 0;
    for task in &tasks {
        let task = chancery.finished(task).await;
        if task.status != TaskStatus::Completed {
            refusal(task);
            refused += 1;
        }
    }

    let (spent, billed, rows) = (settled(&chancery).await, billed(&chancery), ledger(&chancery).await);
    println!("limit {limit}, spent {spent}, billed {billed}, {refused} of {TASKS} refused, {} rows", rows.len());
    assert!(billed <= spent && spent <= limit, "{billed} billed and {spent} spent of {limit}");
    let lost = Vec::from_iter(rows.iter().filter(|row| row.0 == "lost"));
    assert!(!lost.is_empty() && lost.iter().all(|row| row.2), "{rows:?}");
    assert!(0 < refused && refused < TASKS, "{refused} refused");
    assert!(limit - spent < lost[0].1, "a task was refused with {} tokens left", limit - spent);
}
