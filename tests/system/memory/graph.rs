//! The graph's suite, for each of its stores.

use std::process::Command;

use chancery_tests::{Daemon, Host, counterpart, http_client};
use schemas::graph::Edge;

use super::*;
use crate::teams::{answer, order};

async fn related(account: &Account, query: &str) -> Vec<String> {
    let mut edges = Vec::from_iter(recall(account, query).await.edges.iter().map(Edge::to_string));
    edges.sort();
    edges
}

/// An outside store follows a moment later.
async fn comes_to(account: &Account, query: &str, edges: &[&str]) {
    eventually(&format!("{edges:?} around {query}"), async || (related(account, query).await == edges).then_some(()))
        .await;
}

/// It leaves two edges.
async fn suite(chancery: &Installation) {
    let (bo, acme) = (chancery.hire("Bo", "member").await, chancery.found("Acme").await);
    for stranger in [&bo, &acme] {
        stranger.post("/v1/graph/edges", link("Zoë", "hides", "Theirs")).await.ok();
    }
    chancery
        .ask(&lesson(json!([{"text": "Zoë leads Project Apollo", "links": [link("Zoë", "leads", "Project Apollo")]}])))
        .await;
    let [fact] = memories(chancery, "active").await;
    let uses: Edge = chancery.post("/v1/graph/edges", link("project APOLLO", "Runs on", "東京")).await.parse();
    chancery.post("/v1/graph/edges", link("Japan", "has", "東京")).await.ok();
    assert_eq!(
        chancery.post("/v1/graph/edges", link("Project Apollo", "runs_on", "東京")).await.parse::<Edge>().id,
        uses.id
    );
    chancery.post("/v1/graph/edges", link("?", "is", "A")).await.problem(400, "invalid_request");

    let (leads, runs, has) = ("Zoë —leads→ Project Apollo", "Project Apollo —runs_on→ 東京", "Japan —has→ 東京");
    comes_to(chancery, "Is Japan far?", &[has, runs]).await;
    comes_to(chancery, "東京はどこ", &[has, runs, leads]).await;
    comes_to(&bo, "zoe", &["Zoë —hides→ Theirs"]).await;
    assert!(answer(chancery, json!({"prompt": order("recall", json!({"query": "Japan"}))})).await.contains(runs));
    assert_eq!(chancery.items::<Edge>("/v1/graph/edges").await[2].source, fact.source);

    chancery.patch(&format!("/v1/graph/edges/{}", uses.id), json!({"relation": "left"})).await.ok();
    chancery.patch(&format!("/v1/graph/nodes/{}", uses.to.id), json!({"name": "Tokyo"})).await.ok();
    chancery.delete(&format!("/v1/memories/{}", fact.id)).await.ok();
    comes_to(chancery, "Tokyo", &["Japan —has→ Tokyo", "Project Apollo —left→ Tokyo"]).await;
    for stranger in [&bo, &acme] {
        stranger.delete("/v1/memories").await.ok();
        comes_to(stranger, "zoe", &[]).await;
    }
}

fn observing() -> Builder {
    lexical().script(learner).toml("memory.observe = true")
}

#[tokio::test]
async fn in_sql_tables() {
    suite(&observing().start().await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn in_surrealdb() {
    let ((host, _reserved), home) = (Host::reserve(), tempfile::tempdir().unwrap());
    let (address, mut server) = (format!("{}:28000", host.ip), Command::new(counterpart("surrealdb")));
    server.args(["start", "--bind", &address, "--user", "root", "--pass", "graph-secret"]);
    server.arg(format!("surrealkv://{}/graph", home.path().display())).env("SURREAL_ONLINE_VERSION_CHECK", "false");
    let server = Daemon::new("surrealdb", host.place(&server), home.path());
    let run = async |query: &'static str| {
        let request = http_client().post(format!("http://{address}/sql")).basic_auth("root", Some("graph-secret"));
        let request = request
            .header("surreal-ns", "chancery")
            .header("surreal-db", "chancery")
            .header("accept", "application/json");
        request.body(query).send().await.ok()?.json::<Value>().await.ok()
    };
    let holds = async |count| {
        let probe = async || (run("SELECT * FROM link").await?[0]["result"].as_array()?.len() == count).then_some(());
        eventually(&format!("{count} links in SurrealDB"), probe).await;
    };
    server.start();
    eventually("SurrealDB", async || run("RETURN 1").await).await;
    let settings = format!("memory.graph = {{ store = 'surrealdb', url = 'ws://{address}', secret_env = 'GRAPH' }}");
    let chancery = observing().toml(&settings).env("GRAPH", "graph-secret").start().await;
    suite(&chancery).await;
    holds(2).await;
    assert!(!chancery.log().contains("walked in the SQL rows"), "SurrealDB did not answer the walks");

    server.kill().await;
    assert_eq!(related(&chancery, "Tokyo").await.len(), 2);
    std::fs::remove_dir_all(home.path().join("graph")).unwrap();
    server.start();
    holds(2).await;
}
