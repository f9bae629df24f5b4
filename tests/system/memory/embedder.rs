//! The local embedder, a provider's, and changing from one to another.

use std::{collections::BTreeMap, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_tests::wires::embeddings;
use schemas::{ServiceName, memory::MemoryState};

use super::*;
use crate::governance::save;

async fn embedded(account: &Account) -> MemoryState {
    let probe = async || {
        Some(account.get("/v1/memory").await.parse::<MemoryState>())
            .filter(|it| it.embedder.is_some() && it.unembedded == 0)
    };
    eventually("the vectors", probe).await
}

/// The fixture has what sentence-transformers' `encode` gives for each of its texts.
#[tokio::test]
async fn vectors_match_those_of_sentence_transformers() {
    let chancery = semantic().start().await;
    let reference = fs::read(project().join("tests/fixtures/embeddings.json")).unwrap();
    let store = chancery.store(ServiceName::Memory).await;
    for (text, wanted) in serde_json::from_slice::<BTreeMap<String, Vec<f32>>>(&reference).unwrap() {
        let id = remember(&chancery, json!({ "text": text })).await.id;
        embedded(&chancery).await;
        let select = kit::sql!("SELECT vector FROM vectors JOIN entries ON id = entry WHERE source = $1", &id);
        let bytes = BASE64_STANDARD.decode(store.fetch_all(select).await.unwrap()[0].text("vector").unwrap()).unwrap();
        let cosine: f32 =
            bytes.as_chunks().0.iter().zip(&wanted).map(|(&ours, theirs)| f32::from_le_bytes(ours) * theirs).sum();
        println!("{cosine} for {text:.40}");
        assert!(bytes.len() == 4 * wanted.len() && (0.999..1.001).contains(&cosine), "{cosine} for {text}");
    }
}

#[tokio::test]
async fn a_paraphrase_finds_its_fact_once_the_embedder_has_come() {
    let chancery = lexical().start().await;
    for text in ["I am allergic to peanuts.", "My daughter plays the violin.", "We deploy on Fridays."] {
        remember(&chancery, json!({ "text": text })).await;
    }
    assert!(recalled(&chancery, "kid's musical instrument").await.is_empty());
    std::os::unix::fs::symlink(chancery_tests::embedder(), chancery.home().join("nowhere")).unwrap();
    assert_eq!(embedded(&chancery).await.notice, None);
    assert_eq!(recalled(&chancery, "kid's musical instrument").await[0], "My daughter plays the violin.");
    chancery.ask("Which foods make me ill?").await;
    let prompt = chancery.model.last_request().prompt();
    assert!(prompt.contains("peanuts") && !prompt.contains("Fridays"), "{prompt}");
}

#[tokio::test]
async fn another_model_reindexes_in_the_background_and_is_sent_nothing_above_its_ceiling() {
    let (mut chancery, provider) = (semantic().start().await, embeddings::serve().await);
    remember(&chancery, json!({"text": "Open fact"})).await;
    remember(&chancery, json!({"text": "Secret fact", "label": "restricted"})).await;
    save(
        &chancery,
        "ceiling",
        "org",
        "perimeter",
        "ceilings = [{ model = 'vectors', label = 'internal', above = 'deny' }]",
    )
    .await;
    assert!(embedded(&chancery).await.embedder.unwrap().starts_with("local:"));
    let url = format!("{}/v1", provider.origin());
    chancery.configure(&format!("memory.embedder = 'vectors'\n[models.vectors]\nprovider = 'openai'\nbase_url = '{url}'\nmodel = 'small'\nembeddings = true"));
    chancery.restart().await;
    assert_eq!(embedded(&chancery).await.embedder.unwrap(), "vectors:small");
    assert_eq!(
        Vec::from_iter(provider.requests().iter().map(|request| request.body["input"].clone())),
        [json!(["Open fact"])]
    );
    assert_eq!(recalled(&chancery, "unrelated").await, ["Open fact"]);
    assert!(recalled(&chancery, "secret").await.contains(&"Secret fact".into()));
}

#[tokio::test]
async fn a_download_that_does_not_match_its_digest_is_not_kept() {
    let chancery = Installation::builder().prepare().await;
    let mirror = crate::web::site::Site::start(axum::Router::new().fallback(async || "Not the model")).await;
    let mut fetch = chancery.command(&["memory", "fetch-embedder", "--to", "model"]);
    let refusal = chancery_tests::run(fetch.env("HF_ENDPOINT", mirror.url("")), b"").await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("does not match"), "{refusal:?}");
    assert_eq!(fs::read_dir(chancery.home().join("model")).unwrap().count(), 0);
}
