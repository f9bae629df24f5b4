//! Tools that are served on the bus.

use std::{
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use chancery_tests::{Account, Daemon, Host, Installation, eventually, nats_server, project, python, until};
use schemas::{CallId, receipts::EffectStatus, task::TaskStatus};
use sdk::{Client, Worker, WorkerCall};
use serde_json::{Value, json};

use super::{accept_all, installation, servers::result_of, until_offered};
use crate::teams::order;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    note: String,
}

pub(super) async fn robot(chancery: &Installation) -> Account {
    chancery.post("/v1/people", json!({"name": "Robot", "is_service": true})).await.ok();
    chancery.with_key(&chancery.issue(json!({"name": "worker", "holder": "robot", "scopes": ["run"]})).await.token)
}

/// Its functions note their keys. Told to, they take their time, or die at the first attempt.
pub(super) fn worker(keys: &Arc<Mutex<Vec<CallId>>>) -> Worker {
    let keys = keys.clone();
    let function = move |Note { note }, call: WorkerCall| {
        let is_first = !keys.lock().unwrap().contains(&call.idempotency_key);
        keys.lock().unwrap().push(call.idempotency_key);
        async move {
            assert!(note != "die" || !is_first, "the worker dies");
            tokio::time::sleep(Duration::from_secs(if note == "slowly" { 7 } else { 0 })).await;
            Ok::<_, String>(format!("Noted {note}"))
        }
    };
    Worker::default().tool("note", "Note it", function.clone()).tool("safely", "Note it once", function).idempotent()
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_workers_tool_waits_for_an_admin_and_its_death_in_mid_call_is_an_unknown_outcome() {
    let chancery = installation().allow("worker:*").start().await;
    let (robot, keys) = (robot(&chancery).await, Arc::default());
    let nats = robot.bus_options().connect(&robot.endpoint().nats.url).await.unwrap();
    let serving = worker(&keys).register(&Client::with_nats(nats.clone(), robot.key())).await.unwrap();
    assert_eq!(serving.held, ["worker:robot:note", "worker:robot:safely"]);
    let serving = tokio::spawn(serving.run());
    let note = async |tool: &str, note: &str| {
        result_of(&chancery, &format!("worker:robot:{tool}"), json!({"note": note})).await
    };
    assert!(note("note", "early").await.contains("no tool named"));
    accept_all(&chancery).await;
    until_offered(&chancery, "worker:robot:safely", true).await;

    // The broker does not check where an answer is sent, so the worker checks who has called.
    nats.publish_with_reply("$JS.API.INFO", "workers.note", "".into()).await.unwrap();
    let ada = chancery.hire("Ada", "member").await;
    ada.post("/v1/workers", json!({"tools": []})).await.problem(403, "forbidden");
    crate::teams::bus::Client::connect(&ada, "default.ada").await.cannot_publish("workers.note").await;

    let (slow, repeated) = tokio::join!(note("note", "slowly"), note("safely", "die"));
    assert!(slow.contains("Noted slowly") && repeated.contains("Noted die"), "{slow} {repeated}");
    let task = chancery.ask(&order("worker:robot:note", json!({"note": "die"}))).await;
    chancery.reaches(&task, TaskStatus::NeedsReview).await;
    let (doubted, keys) = (chancery.effect(EffectStatus::Unknown).await, keys.lock().unwrap().clone());
    assert_eq!((keys.len(), keys.last()), (4, Some(&doubted.id)));

    serving.abort();
    nats.drain().await.unwrap();
    assert!(note("note", "late").await.contains("the call did not run"));
    assert!(chancery.cli(&["workers"]).await.ok().contains("worker:robot:note"));
    chancery.cli(&["workers", "remove", "robot"]).await.ok();
    until_offered(&chancery, "worker:robot:note", false).await;
}

#[tokio::test]
async fn the_python_example_serves_its_tool_through_a_leaf_node() {
    let ((host, _reservation), mut chancery) = (Host::reserve(), installation().allow("worker:*").prepare().await);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    chancery.start_with(&["--nats-leaf-port", &port.to_string()]).await;
    let (robot, file) = (robot(&chancery).await, chancery.home().join("leaf.conf"));
    let remote = json!({"url": format!("nats-leaf://key:{}@127.0.0.1:{port}", robot.key())});
    std::fs::write(
        &file,
        json!({"listen": format!("{}:4222", host.ip), "leafnodes": {"remotes": [remote]}}).to_string(),
    )
    .unwrap();
    let leaf = Daemon::new("leaf", host.place(Command::new(nats_server()).arg("--config").arg(file)), chancery.home());
    leaf.start();
    let url = format!("nats://{}:4222", host.ip);
    let through = eventually("the leaf", async || Client::nats(&url, robot.key()).await.ok()).await;
    assert_eq!(through.ask("Through the leaf").await.unwrap().output.unwrap(), "Through the leaf");

    let mut example = Command::new(python());
    example.arg(project().join("examples/serve_tool.py")).arg(url).env("CHANCERY_TOKEN", robot.key());
    let example = Daemon::new("example", host.place(&example), chancery.home());
    example.start();
    until("the example", || example.log().contains("Serving")).await;
    assert_eq!(accept_all(&chancery).await[0]["is_new"], Value::Bool(true));
    until_offered(&chancery, "worker:robot:shout", true).await;
    assert!(result_of(&chancery, "worker:robot:shout", json!({"text": "quiet"})).await.contains("QUIET"));
}
