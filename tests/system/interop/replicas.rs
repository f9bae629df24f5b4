//! Outside tools and peers on a cluster, where each request may meet another replica and another node.

use std::{sync::Arc, time::Duration};

use chancery_tests::Cluster;
use sdk::Client;
use serde_json::json;

use super::{
    accept_all, installation,
    servers::{notes, result_of},
    synadia, until_offered,
    workers::{robot, worker},
};
use crate::teams::order;

/// Each replica of `session` keeps an offer for a second, and each of `permissions` the catalogue that it came from.
const CACHES_LAPSE: Duration = Duration::from_millis(2250);

/// A probe speaks only for the replicas that it happened to meet.
async fn until_offered_everywhere(cluster: &Cluster, tool: &str) {
    until_offered(cluster, tool, true).await;
    tokio::time::sleep(CACHES_LAPSE).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_answer_finds_its_open_call_and_a_worker_and_a_peer_are_reached_on_any_node() {
    let cluster = installation().allow("mcp:*").allow("worker:*").toml(&notes("notes", "")).cluster().await;
    until_offered_everywhere(&cluster, "mcp:notes:add").await;
    for age in ["1", "2", "3", "4"] {
        let task = cluster.ask(&order("mcp:notes:ask", json!({}))).await;
        let [question] = cluster.asked().await;
        cluster.post(&format!("/v1/questions/{}", question.id), json!({"answer": age})).await.ok();
        assert!(cluster.output(&task).await.contains(&format!(r#""age": {age}"#)));
    }

    let (robot, keys) = (robot(&cluster).await, Arc::default());
    let nats = robot.bus_options().connect(&robot.endpoint().nats.url).await.unwrap();
    tokio::spawn(worker(&keys).register(&Client::with_nats(nats.clone(), robot.key())).await.unwrap().run());
    accept_all(&cluster).await;
    until_offered_everywhere(&cluster, "worker:robot:safely").await;
    let result = result_of(&cluster, "worker:robot:note", json!({"note": "slowly"})).await;
    assert!(result.contains("Noted slowly"), "{result}");
    for _ in 0..4 {
        let answer =
            synadia::prompt(&nats, "default.default", &order("worker:robot:note", json!({"note": "it"}))).await;
        assert!(answer.contains("Noted it"), "{answer}");
    }
    assert_eq!(keys.lock().unwrap().len(), 5);
}
