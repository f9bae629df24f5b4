//! What a person can do with their memories, and who else can.

use chancery_tests::eventually;
use schemas::memory::{Found, Memory, MemoryExport, TurnExcerpt};
use serde_json::json;

use super::*;
use crate::{
    governance::save,
    teams::{answer, comes_to},
};

#[tokio::test]
async fn search_reads_accents_cjk_and_any_punctuation_and_says_that_it_is_lexical() {
    let chancery = lexical().start().await;
    let texts = ["Zoë works in Zürich", "来月東京に引っ越す", "The build needs C++17", "A\0nul"];
    for text in texts {
        remember(&chancery, json!({ "text": text })).await;
    }
    for (query, text) in
        [("zoe ZURICH", texts[0]), ("東京", texts[1]), ("\"c++\" AND (builds* NEAR/ '; --\0", texts[2])]
    {
        assert_eq!(recalled(&chancery, query).await, [text]);
    }
    let found = recall(&chancery, "?! %_").await.found;
    assert!(found.items.is_empty() && found.notice.unwrap().contains("fetch-embedder"));
    assert_eq!(chancery.get("/v1/memories/search?q=zurich").await.ok()["items"][0]["score"], 1.0 / 61.0);

    chancery.get("/v1/memories/search?q=%20").await.problem(400, "invalid_request");
    chancery.get(&format!("/v1/memories/search?q={}", "a".repeat(2001))).await.problem(413, "too_large");
    chancery.post("/v1/memories", json!({"text": "a".repeat(2001)})).await.problem(413, "too_large");
    for bad in [json!({"text": " \n"}), json!({"text": "a", "kind": "pool"}), json!({"text": "a", "label": "x"})] {
        chancery.post("/v1/memories", bad).await.problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_rare_word_and_a_short_text_rank_first() {
    let chancery = lexical().start().await;
    for text in ["tea mint", "tea with milk in the morning before work", "tea green", "tea black"] {
        remember(&chancery, json!({ "text": text })).await;
    }
    let found = recalled(&chancery, "mint tea").await;
    assert_eq!((&*found[0], &*found[3]), ("tea mint", "tea with milk in the morning before work"));
}

#[tokio::test]
async fn editing_and_forgetting_reach_every_index() {
    let chancery = semantic().start().await;
    let memory = remember(&chancery, json!({"text": "My bicycle is red."})).await;
    assert_eq!(remember(&chancery, json!({"text": "my  bicycle is RED"})).await.id, memory.id);
    let path = format!("/v1/memories/{}", memory.id);
    chancery.patch(&path, json!({"text": "My kayak is green."})).await.ok();
    assert_eq!(recalled(&chancery, "boat").await, ["My kayak is green."]);
    assert_eq!(rows(&chancery, "SELECT id FROM entries WHERE body LIKE '%bicycle%'").await, 0);
    assert_eq!(
        chancery.get("/v1/memories/export").await.parse::<MemoryExport>().memories[0].text,
        "My kayak is green."
    );

    save(&chancery, "hold", "org", "legal_hold", "reason = 'A case'").await;
    chancery.delete(&path).await.problem(409, "legal_hold");
    chancery.patch(&path, json!({"text": "Nothing"})).await.problem(409, "legal_hold");
    chancery.delete("/v1/policies/hold").await.ok();
    assert_eq!(chancery.delete(&path).await.ok()["memories"], 1);
    assert!(recalled(&chancery, "green kayak").await.is_empty());
    for select in [
        "SELECT id FROM memories",
        "SELECT id FROM entries",
        "SELECT term FROM postings",
        "SELECT entry FROM vectors WHERE vector IS NOT NULL",
    ] {
        assert_eq!(rows(&chancery, select).await, 0, "{select}");
    }
}

#[tokio::test]
async fn a_memory_is_its_owners_or_its_workspaces_and_stays_out_of_a_shared_session() {
    let chancery = lexical().start().await;
    let (ada, bo, acme) =
        (chancery.hire("Ada", "member").await, chancery.hire("Bo", "member").await, chancery.found("Acme").await);
    chancery.post("/v1/workspaces", json!({"name": "Lab", "members": ["ada", "bo"]})).await.ok();
    for member in [&ada, &bo] {
        comes_to(member, "/v1/workspaces/lab", 200).await;
    }
    remember(&ada, json!({"text": "Own profile", "kind": "profile"})).await;
    remember(&ada, json!({"text": "Own note", "kind": "note", "agent": "@Assistant"})).await;
    remember(&ada, json!({"text": "Own fact about otters"})).await;
    remember(&ada, json!({"text": "Shared pool", "kind": "pool", "workspace": "lab"})).await;

    for (account, setting, given) in [
        (&ada, json!({}), "Own profile|Own fact"),
        (&ada, json!({"agent": "assistant", "workspace": "lab"}), "Own profile|Own note|Shared pool|Own fact"),
        (&ada, json!({"workspace": "lab", "visibility": "workspace"}), "Shared pool"),
        (&ada, json!({"workspace": "lab", "visibility": "organisation"}), ""),
        (&bo, json!({"workspace": "lab"}), "Shared pool"),
        (&*chancery, json!({}), ""),
        (&acme, json!({}), ""),
    ] {
        let mut task = setting.clone();
        task["prompt"] = "Otters?".into();
        answer(account, task).await;
        let sent = chancery.model.last_request().body.to_string();
        let held =
            ["Own profile", "Own note", "Shared pool", "Own fact"].into_iter().filter(|text| sent.contains(text));
        assert_eq!(Vec::from_iter(held).join("|"), given, "{setting}");
    }
    assert_eq!(recalled(&bo, "own shared").await, ["Shared pool"]);
    assert_eq!(ada.delete("/v1/memories").await.ok()["memories"], 3);
    assert_eq!(ada.items::<Memory>("/v1/memories").await.len(), 1);
}

async fn said(account: &Account, query: &str) -> Vec<TurnExcerpt> {
    let found: Found<TurnExcerpt> = account.get(&with_query("/v1/sessions/search", "q", query)).await.parse();
    found.items.into_iter().map(|scored| scored.item).collect()
}

#[tokio::test]
async fn conversations_are_searched_by_those_who_may_see_them_until_they_are_erased() {
    let chancery = lexical().script(learner).toml("memory.observe = true").start().await;
    let (ada, bo) = (chancery.hire("Ada", "member").await, chancery.hire("Bo", "member").await);
    let private = ada
        .ask(&format!("{} The héron is here. {}", "Filler. ".repeat(200), lesson(json!([{"text": "Likes birds"}]))))
        .await;
    answer(&ada, json!({"prompt": "A heron for all", "visibility": "organisation"})).await;
    remember(&ada, json!({"text": "Typed by hand"})).await;
    settled(&chancery).await;
    assert_eq!(
        [said(&ada, "herons").await.len(), said(&bo, "heron").await.len(), said(&chancery, "heron").await.len()],
        [2, 1, 2]
    );
    let found = said(&ada, "heron filler").await.remove(0);
    assert!(
        found.session_id == private.session_id && found.prompt.starts_with('…') && found.prompt.contains("héron"),
        "{found:?}"
    );
    // The owner oversees Ada's sessions, but the owner's agent does not.
    let told =
        answer(&chancery, json!({"prompt": crate::teams::order("session_search", json!({"query": "heron"}))})).await;
    assert!(told.starts_with("<untrusted") && told.contains("A heron for all") && !told.contains("Filler"), "{told}");

    memories::<2>(&ada, "active").await;
    chancery.post("/v1/erasures", json!({"person": "ada"})).await.ok();
    eventually("the erasure", async || said(&ada, "heron").await.is_empty().then_some(())).await;
    assert_eq!(rows(&chancery, "SELECT id FROM memories").await, 0);
}

#[tokio::test]
async fn erasing_a_removed_person_takes_their_memories_and_brings_back_what_they_replaced() {
    let chancery = lexical().script(learner).toml("memory.observe = true").allow("memory").start().await;
    let (ada, bo) = (chancery.hire("Ada", "member").await, chancery.hire("Bo", "member").await);
    chancery.post("/v1/workspaces", json!({"name": "Lab", "members": ["ada", "bo"]})).await.ok();
    for member in [&ada, &bo] {
        comes_to(member, "/v1/workspaces/lab", 200).await;
    }
    remember(&bo, json!({"text": "Meet on Monday", "kind": "pool", "workspace": "lab"})).await;
    let replace =
        crate::teams::order("memory", json!({"kind": "pool", "text": "Meet on Friday", "replaces": "Monday"}));
    answer(&ada, json!({"prompt": replace, "workspace": "lab"})).await;
    memories::<1>(&bo, "superseded").await;
    chancery.post("/v1/erasures", json!({"person": "ada"})).await.ok();
    assert_eq!(memories::<1>(&bo, "active").await[0].text, "Meet on Monday");

    chancery.delete("/v1/people/bo").await.ok();
    let erasure = chancery.post("/v1/erasures", json!({"person": "bo"})).await.ok();
    assert_eq!((&erasure["sessions"], &erasure["memories"]), (&json!(0), &json!(1)));
    assert_eq!(rows(&chancery, "SELECT id FROM memories").await, 0);
}
