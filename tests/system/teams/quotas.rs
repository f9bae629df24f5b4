//! One organisation's load is not another's.

use chancery_tests::{Gate, Installation, ModelRequest, echo, eventually};
use schemas::task::{Task, TaskStatus};
use serde_json::json;

use super::answer;

#[tokio::test]
async fn a_full_queue_holds_up_its_own_organisation_alone() {
    let gate = Gate::new();
    let held = gate.clone();
    let script = move |request: &ModelRequest| match request.prompt().as_str() {
        "Slow" => echo(request).after(&held),
        _ => echo(request),
    };
    let chancery = Installation::builder().script(script).start().await;
    let quotas = json!({"concurrent_tasks": 2, "queued_tasks": 3});
    let founded = chancery.post("/v1/orgs", json!({"name": "Acme", "quotas": quotas})).await.ok();
    let (acme, mut tasks) = (chancery.with_key(founded["token"].as_str().unwrap()), Vec::new());
    for _ in 0..3 {
        tasks.push(acme.submit("Slow").await);
    }
    gate.reached_by(2).await;
    acme.post("/v1/tasks", json!({"prompt": "Slow"})).await.problem(503, "overloaded");
    assert_eq!(answer(&chancery, json!({"prompt": "Quick"})).await, "Quick");
    assert_eq!(acme.task(&tasks[2]).await.status, TaskStatus::Queued);

    chancery.put("/v1/orgs/acme/quotas", json!({})).await.ok();
    gate.reached_by(3).await;
    gate.release();
    for task in &tasks {
        acme.output(task).await;
    }
    assert_eq!(chancery.items::<Task>("/v1/tasks").await.len(), 1);
}

#[tokio::test]
async fn a_rate_is_an_organisations_own() {
    let chancery = Installation::builder().start().await;
    let acme = chancery.found("Acme").await;
    chancery.put("/v1/orgs/acme/quotas", json!({"tasks_per_minute": 1})).await.ok();
    let refusal =
        async || Some(acme.post("/v1/tasks", json!({"prompt": "Hi"})).await).filter(|reply| reply.status == 429);
    assert!(eventually("the limit", refusal).await.header("retry-after").is_some());
    for _ in 0..3 {
        answer(&chancery, json!({"prompt": "Hi"})).await;
    }
}
