//! The vectors' suite, for each of their stores.

use std::process::Command;

use chancery_tests::{Daemon, Host, Postgres, counterpart};
use qdrant_client::{Qdrant, qdrant::CountPointsBuilder};
use schemas::{InstanceId, memory::MemoryState};

use super::*;

const FACT: &str = "I am allergic to peanuts.";
const PARAPHRASE: &str = "Which foods make me ill?";
const CROWD: usize = 60;

/// An outside store follows a moment later.
async fn comes_first(account: &Account, text: &str) {
    let probe = async || {
        let found = recall(account, PARAPHRASE).await.found;
        (found.notice.is_none() && found.items.first()?.item.text == text).then_some(())
    };
    eventually(&format!("{text} to be nearest"), probe).await;
}

/// `count` says how many vectors the store has, and `wipe` loses them all.
async fn suite(chancery: &Installation, count: impl AsyncFn() -> usize, wipe: impl AsyncFn()) {
    let holds =
        async |wanted| eventually(&format!("{wanted} vectors"), async || (count().await == wanted).then_some(())).await;
    let (bo, acme) = (chancery.hire("Bo", "member").await, chancery.found("Acme").await);
    let fact = remember(chancery, json!({ "text": FACT })).await;
    remember(chancery, json!({"text": "Our office is on the third floor."})).await;
    // More of another's vectors are nearer than any search takes.
    let crowd: String = (0..CROWD).map(|number| format!("# {number}\n\n{PARAPHRASE}\n\n")).collect();
    add(&bo, "crowd", "crowd.md", crowd).await;
    remember(&acme, json!({ "text": PARAPHRASE })).await;
    holds(CROWD + 3).await;
    comes_first(chancery, FACT).await;
    comes_first(&acme, PARAPHRASE).await;
    assert!(recalled(&bo, PARAPHRASE).await.is_empty());
    assert_eq!(look_up(&bo, "dishes that cause sickness").await.len(), 10);

    bo.delete("/v1/collections/crowd").await.ok();
    holds(3).await;
    wipe().await;
    holds(3).await;
    comes_first(chancery, FACT).await;
    chancery.post("/v1/memory/reindex", json!({})).await.parse::<MemoryState>();
    chancery.delete(&format!("/v1/memories/{}", fact.id)).await.ok();
    holds(2).await;
    assert!(!recalled(chancery, PARAPHRASE).await.contains(&FACT.into()));
}

#[tokio::test]
async fn in_the_services_own_rows() {
    let chancery = semantic().start().await;
    let count = async || rows(&chancery, "SELECT entry FROM vectors WHERE vector IS NOT NULL").await;
    suite(&chancery, count, async || _ = chancery.kill("memory").await).await;
}

async fn pgvector_suite(chancery: &Installation, postgres: &Postgres) {
    let table = async || postgres.query("SELECT oid::regclass FROM pg_class WHERE relname = 'chancery_vectors'").await;
    let count = async || match table().await {
        none if none.is_empty() => 0,
        // It may be dropped between the two queries.
        table => postgres.try_query(&format!("SELECT count(*) FROM {table}")).await.stdout.trim().parse().unwrap_or(0),
    };
    suite(chancery, count, async || drop(postgres.query(&format!("DROP TABLE {}", table().await)).await)).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn in_pgvector_beside_the_rows() {
    let mut chancery = semantic().sqlite().toml("memory.vectors.store = 'pgvector'").prepare().await;
    chancery.keep_stores_in(Postgres::start_with_pgvector().await);
    chancery.start().await;
    pgvector_suite(&chancery, chancery.postgres()).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn in_pgvector_with_hnsw_on_a_server_of_its_own() {
    let postgres = Postgres::start_with_pgvector().await;
    let mut url = Url::parse(&postgres.owner_url()).unwrap();
    let password = url.password().unwrap().to_owned();
    url.set_password(None).unwrap();
    let settings = format!("memory.vectors = {{ store = 'pgvector-hnsw', url = '{url}', secret_env = 'VECTORS' }}");
    let chancery = semantic().toml(&settings).env("VECTORS", &password).start().await;
    pgvector_suite(&chancery, &postgres).await;
    assert_eq!(postgres.query("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%hnsw%'").await, "1");

    postgres.daemon.kill().await;
    let found = recall(&chancery, "office").await.found;
    assert!(found.items.len() == 1 && found.notice.unwrap().contains("words alone"));
}

/// `QDRANT_URL` names a real server's gRPC port, and `QDRANT_API_KEY` its key. Otherwise a stand-in runs.
#[tokio::test]
#[ignore = "make test-full"]
async fn in_qdrant() {
    let ((host, _reserved), home) = (Host::reserve(), tempfile::tempdir().unwrap());
    let (mut stand_in, address) = (None, format!("{}:26334", host.ip));
    let url = std::env::var("QDRANT_URL").unwrap_or_else(|_| {
        let command = host.place(Command::new(counterpart("qdrant")).arg(&address).env("TMPDIR", home.path()));
        stand_in.insert(Daemon::new("qdrant", command, home.path())).start();
        format!("http://{address}")
    });
    let (name, key) =
        (InstanceId::generate().to_string(), std::env::var("QDRANT_API_KEY").unwrap_or_else(|_| "none".into()));
    let settings =
        format!("memory.vectors = {{ store = 'qdrant', url = '{url}', name = '{name}', secret_env = 'VECTORS' }}");
    let mut chancery = semantic().toml(&settings).env("VECTORS", &key).start().await;
    let client = Qdrant::from_url(&url).api_key(key).skip_compatibility_check().build().unwrap();
    let count = async || {
        client
            .count(CountPointsBuilder::new(&name).exact(true))
            .await
            .ok()
            .and_then(|it| it.result)
            .map_or(0, |it| it.count as usize)
    };
    let wipe = async || assert!(client.delete_collection(&name).await.unwrap().result);
    suite(&chancery, &count, &wipe).await;
    chancery.stop().await;
    wipe().await;
}

#[tokio::test]
async fn a_faulty_setting_is_named_before_anything_starts() {
    let chancery = Installation::builder().prepare().await;
    for (setting, cause) in [
        ("vectors.store = 'qdrant'", "needs a `url`"),
        ("vectors.url = 'http://127.0.0.1:1'", "needs a `store`"),
        ("graph = { store = 'surrealdb', url = 'ws://root:hunter2@127.0.0.1:1' }", "takes no password"),
        ("embedder = 'default'", "`embeddings = true`"),
        ("model = 'none'", "a chat model or a tier"),
    ] {
        chancery.configure(&format!("memory.{setting}"));
        let refusal = chancery
            .cli(&["up", "--listen", "127.0.0.1:0", "--config", chancery.config_file().to_str().unwrap()])
            .await;
        assert!(refusal.stderr.contains(cause) && !refusal.stderr.contains("hunter2"), "{setting}: {refusal:?}");
    }
}
