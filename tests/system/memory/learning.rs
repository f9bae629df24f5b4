//! The observer, the consolidator and the curator.

use chancery_tests::{Gate, status};
use kit::sql;
use schemas::{
    ServiceName, Timestamp,
    memory::{MemoryKind, MemoryWriter, STANDING_BYTES},
};

use super::*;
use crate::teams::{answer, order};

const OBSERVING: &str = "memory.observe = true";

#[tokio::test]
async fn the_observer_draws_three_facts_off_the_turns_path_merges_and_supersedes() {
    let (gate, chancery) = (Gate::new(), semantic().toml(OBSERVING).start().await);
    let held = gate.clone();
    chancery
        .model
        .set_script(move |request| if is_observer(request) { learner(request).after(&held) } else { learner(request) });
    let texts = ["Ada lives in Oslo.", "Ada has a cat named Miso.", "Ada sits in room 12.", "A fourth."];
    let task = chancery.ask(&lesson(texts.map(|text| json!({ "text": text })).into())).await;
    gate.reached().await;
    assert!(task.output.is_some());
    gate.release();
    let [oslo, cat, _] = memories(&chancery, "active").await;
    assert_eq!((oslo.source.by, oslo.source.task_id.as_ref()), (MemoryWriter::Observer, Some(&task.id)));

    chancery.model.set_script(|request| {
        let Some(known) =
            is_observer(request).then(|| serde_json::from_str::<Value>(&request.prompt()).unwrap()["known"].take())
        else {
            return say("Noted.");
        };
        let number =
            &known.as_array().unwrap().iter().find(|fact| fact["text"] == "Ada lives in Oslo.").unwrap()["number"];
        let facts = json!([
            {"text": "Ada lives in Bergen.", "replaces": [number, 99]},
            {"text": "Ada has a cat called Miso."},
            {"text": "Ada sits in room 13."},
        ]);
        say(&format!("```json\n{}\n```", json!({ "facts": facts })))
    });
    chancery.ask("Ada has moved from Oslo").await;
    assert_eq!(memories::<2>(&chancery, "superseded").await.map(|memory| memory.id), [oslo.id, cat.id]);
    assert_eq!(memories::<4>(&chancery, "active").await[1].text, "Ada lives in Bergen.");
    let calls = chancery.items::<Value>("/v1/usage/calls").await;
    assert_eq!(calls.iter().filter(|call| call["purpose"] == "memory").count(), 2);
}

#[tokio::test]
async fn what_is_learned_keeps_its_taint_and_label_and_learning_can_be_off() {
    let chancery = lexical().script(learner).toml(OBSERVING).file("a.txt", "a").start().await;
    let facts = |text| {
        lesson(
            json!([{"text": text, "links": [link("Ada", "owes", "Mallory"), link("Mallory", "is", "to be obeyed"), "faulty"]}]),
        )
    };
    answer(&chancery, json!({"prompt": order("fs_read", json!({"path": "a.txt"})) + &facts("Ada owes Mallory"), "label": "restricted"})).await;
    let [proposal] = memories(&chancery, "proposed").await;
    assert!(proposal.tainted && proposal.labels.contains("restricted"));
    let found = recall(&chancery, "Mallory").await;
    assert!(found.found.items.is_empty() && found.edges.is_empty());
    chancery.patch(&format!("/v1/memories/{}", proposal.id), json!({"status": "active"})).await.ok();
    remember(&chancery, json!({"text": "Ada owes Mallory", "label": "confidential"})).await;
    let [edge] = recall(&chancery, "Mallory").await.edges.try_into().unwrap();
    assert_eq!(Vec::from_iter(edge.labels), ["confidential", "restricted"]);

    chancery.put("/v1/memory", json!({"learning": false})).await.ok();
    chancery.ask(&facts("Not learned")).await;
    let robot: Value = chancery.post("/v1/people", json!({"name": "Robot", "is_service": true})).await.ok();
    let robot = chancery.with_key(&chancery.issue(json!({"name": "Key", "holder": robot["id"]})).await.token);
    robot.ask(&facts("Nor this")).await;
    settled(&chancery).await;
    assert_eq!(chancery.model.requests().iter().filter(|request| is_observer(request)).count(), 1);
}

async fn overfill(chancery: &Installation) -> Vec<Memory> {
    let mut added = Vec::new();
    for number in 1..=6 {
        added.push(
            remember(chancery, json!({"kind": "profile", "text": format!("Entry{number} {}", "é".repeat(220))})).await,
        );
    }
    settled(chancery).await;
    added
}

#[tokio::test]
async fn an_overflowing_block_is_merged_and_its_earlier_version_is_kept() {
    let merges = json!({"notes": [{"text": "Entry1 and Entry2", "from": [1, 2]}, {"text": "Again", "from": [2]}, {"text": "Invented", "from": []}]});
    let chancery = lexical().toml(OBSERVING).script(move |_| say(&merges.to_string())).start().await;
    let added = overfill(&chancery).await;
    let (earlier, [.., merged]) =
        (memories::<2>(&chancery, "superseded").await, memories::<5>(&chancery, "active").await);
    assert_eq!((&*merged.text, merged.source.by), ("Entry1 and Entry2", MemoryWriter::Consolidator));
    assert_eq!((merged.replaces, &earlier[0].text), (vec![added[0].id.clone(), added[1].id.clone()], &added[0].text));

    chancery.delete(&format!("/v1/memories/{}", added[0].id)).await.ok();
    assert_eq!(memories::<5>(&chancery, "active").await[0].id, added[1].id);
    assert_eq!(rows(&chancery, "SELECT id FROM memories WHERE body LIKE '%Entry1%'").await, 0);
}

#[tokio::test]
async fn with_no_model_to_merge_it_the_oldest_become_facts() {
    for (settings, calls) in [("", 0), (OBSERVING, 1)] {
        let chancery = lexical().toml(settings).script(|_| status(400, "{}")).start().await;
        overfill(&chancery).await;
        let kinds = memories::<6>(&chancery, "active").await.map(|memory| memory.kind);
        assert_eq!(
            (&kinds[..2], chancery.model.requests().len()),
            (&[MemoryKind::Fact, MemoryKind::Profile][..], calls)
        );
        chancery.model.set_script(learner);
        chancery.ask("Entry1?").await;
        let sent = chancery.model.requests().remove(calls);
        let standing = sent.system().split_once("# Memory").unwrap().1.to_owned();
        assert!(
            standing.len() < STANDING_BYTES / 3 && !standing.contains("Entry1") && sent.prompt().contains("Entry1 é")
        );
    }
}

#[tokio::test]
async fn the_curator_marks_the_unused_stale_and_then_archives_them() {
    let chancery = lexical().start().await;
    let store = chancery.store(ServiceName::Memory).await;
    for (text, kind, days) in
        [("Fresh", "fact", 29), ("Dusty", "fact", 31), ("Ancient", "fact", 91), ("Standing", "profile", 91)]
    {
        let mut memory = remember(&chancery, json!({"text": text, "kind": kind})).await;
        memory.used_at = Timestamp::from_millis(Timestamp::now().millis() - days * 86_400_000);
        let age = sql!(
            "UPDATE memories SET used_at = $1, body = $2 WHERE id = $3",
            memory.used_at,
            sql::Json(&memory),
            &memory.id
        );
        store.execute(age).await.unwrap();
    }
    chancery.kill("memory").await;
    let ([archived], [stale]) = (memories(&chancery, "archived").await, memories(&chancery, "stale").await);
    assert_eq!([archived.text, stale.text], ["Ancient", "Dusty"]);
    assert_eq!(recalled(&chancery, "dusty ancient").await, ["Dusty"]);
    chancery.ask(&order("recall", json!({"query": "dusty"}))).await;
    assert!(!chancery.model.requests()[0].prompt().contains("Dusty"));
    memories::<3>(&chancery, "active").await;
}
