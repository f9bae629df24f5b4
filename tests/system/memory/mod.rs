//! Memories, knowledge and the graph.

mod agents;
mod crashes;
mod embedder;
mod formats;
mod graph;
mod knowledge;
mod learning;
mod people;
mod stores;
mod surfaces;

use chancery_tests::{Account, Builder, Installation, ModelRequest, Reply, Response, eventually, project, say};
use reqwest::{Method, Url};
use schemas::{
    knowledge::{Document, DocumentStatus, Passage},
    memory::{Found, Memory, Recalled},
};
use serde_json::{Value, json};

use crate::governance::follow;

/// With no embedder, whatever the user's cache holds.
fn lexical() -> Builder {
    Installation::builder().script(follow).toml("memory.embedder_folder = 'nowhere'")
}

/// With the real one.
fn semantic() -> Builder {
    chancery_tests::embedder();
    Installation::builder().script(follow)
}

fn is_observer(request: &ModelRequest) -> bool {
    request.system().starts_with("You keep an assistant's long-term memory")
}

/// As [`follow`], and its observer answers with whatever follows `LEARN` in the prompt.
pub(crate) fn learner(request: &ModelRequest) -> Reply {
    if !is_observer(request) {
        return follow(request);
    }
    let material: Value = serde_json::from_str(&request.prompt()).unwrap();
    say(material["prompt"].as_str().unwrap().split_once("LEARN").map_or("{}", |(_, facts)| facts))
}

pub(crate) fn lesson(facts: Value) -> String {
    format!("LEARN{}", json!({ "facts": facts }))
}

pub(crate) fn link(from: &str, relation: &str, to: &str) -> Value {
    json!({"from": {"name": from}, "relation": relation, "to": {"name": to}})
}

fn with_query(path: &str, name: &str, value: &str) -> String {
    format!("{path}?{}", Url::parse_with_params("x:", [(name, value)]).unwrap().query().unwrap())
}

async fn remember(account: &Account, memory: Value) -> Memory {
    account.post("/v1/memories", memory).await.parse()
}

async fn recall(account: &Account, query: &str) -> Recalled {
    account.get(&with_query("/v1/memories/search", "q", query)).await.parse()
}

async fn recalled(account: &Account, query: &str) -> Vec<String> {
    recall(account, query).await.found.items.into_iter().map(|scored| scored.item.text).collect()
}

/// Waits until exactly `N` memories have a status. The oldest comes first.
pub(crate) async fn memories<const N: usize>(account: &Account, status: &str) -> [Memory; N] {
    let probe = async || {
        Vec::from_iter(account.items(&format!("/v1/memories?status={status}")).await.into_iter().rev()).try_into().ok()
    };
    eventually(&format!("{N} {status} memories"), probe).await
}

/// Waits until `memory` has heard of every turn, and has done all that follows from them.
pub(crate) async fn settled(chancery: &Installation) {
    use schemas::ServiceName::{Memory, Session};
    for (service, select) in [
        (Session, "SELECT id FROM untold_turns UNION SELECT id FROM untold_sessions"),
        (Memory, "SELECT name FROM jobs WHERE lane IN ('reading', 'learning') OR name = 'sweep'"),
    ] {
        let store = chancery.store(service).await;
        eventually(select, async || store.fetch_all(kit::sql!(select)).await.ok()?.is_empty().then_some(())).await;
    }
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(project().join("tests/fixtures/documents").join(name)).unwrap()
}

/// `name` may go on with more of the query.
async fn send(account: &Account, collection: &str, name: &str, content: impl Into<Vec<u8>>) -> Response {
    let path = format!("/v1/collections/{collection}/documents?name={name}");
    Response::of(account.request(Method::POST, &path).body(content.into())).await
}

/// Waits until it has been read, or has failed.
async fn read(account: &Account, document: &Document) -> Document {
    let probe = async || {
        let response = account.get(&format!("/v1/documents/{}", document.id)).await;
        (response.status != 503)
            .then(|| response.parse::<Document>())
            .filter(|now| now.status != DocumentStatus::Queued)
    };
    eventually(&format!("{} to be read", document.name), probe).await
}

/// Makes the collection if need be.
pub(crate) async fn add(account: &Account, collection: &str, name: &str, content: impl Into<Vec<u8>>) -> Document {
    account.put(&format!("/v1/collections/{collection}"), json!({})).await.ok();
    read(account, &send(account, collection, name, content).await.parse()).await
}

async fn look_up(account: &Account, query: &str) -> Vec<Passage> {
    let found: Found<Passage> = account.get(&with_query("/v1/knowledge/search", "q", query)).await.parse();
    found.items.into_iter().map(|scored| scored.item).collect()
}

async fn titles(account: &Account, query: &str) -> Vec<String> {
    look_up(account, query).await.iter().map(|passage| passage.citation().title).collect()
}

/// How many rows a query of the memory service's store gives.
async fn rows(chancery: &Installation, select: &'static str) -> usize {
    chancery.store(schemas::ServiceName::Memory).await.fetch_all(kit::sql!(select)).await.unwrap().len()
}
