//! What policy can require before a version is shared.

use schemas::skills::SharedCatalogue;

use super::{
    evaluations::{evaluate, save_set},
    *,
};
use crate::governance::save;

const CASE: &str = "[[cases]]\nname = 'hi'\nprompt = 'Hi'\nexpect = [{ contains = 'Hi' }]\n";

#[tokio::test]
async fn a_wider_ring_needs_a_pass_on_todays_cases_and_another_persons_review() {
    let chancery = installation().start().await;
    let (ada, bob) = (chancery.hire("Ada", "admin").await, chancery.hire("Bob", "member").await);
    save(&chancery, "gate", "org", "promotion", "evaluation = true\nreviewer = true").await;
    let source = |persona| format!("---\nhandle: poet\ndescription: Rhymes\n---\n{persona}");
    ada.post("/v1/agents", json!({"source": source("First"), "visibility": "organisation"}))
        .await
        .problem(403, "forbidden");
    ada.post("/v1/agent-versions", json!({"source": source("First")})).await.ok();
    let skill = stage(&ada, "tea", "Boil").await;
    promote(&ada, &skill, "private").await.ok();
    assert!(viewed(&bob, "tea").await.contains("no skill"));

    for (subject, path, body) in [
        ("tea", "/v1/skills/tea/promote", json!({"digest": skill.digest, "visibility": "organisation"})),
        ("@poet", "/v1/agents/poet/promote", json!({"version": 1, "visibility": "organisation"})),
    ] {
        let refusal =
            async |account: &Account| account.post(path, body.clone()).await.problem(403, "forbidden").to_owned();
        assert!(refusal(&chancery).await.contains("pass its evaluation"));
        save_set(&ada, subject, &CASE.replace("'hi'", "'earlier'")).await;
        evaluate(&ada, json!({"subject": subject})).await;
        save_set(&ada, subject, CASE).await;
        assert!(refusal(&chancery).await.contains("pass its evaluation"));
        evaluate(&ada, json!({"subject": subject})).await;
        assert!(refusal(&ada).await.contains("other than ada"));
        chancery.post(path, body.clone()).await.ok();
    }
    let shared: SharedCatalogue = bob.get("/v1/catalogue").await.parse();
    assert!(shared.skills[0].name == "tea" && shared.agents.iter().any(|agent| agent.handle == "poet"));
    assert!(viewed(&bob, "tea").await.contains("Boil"));

    ada.post("/v1/agents", json!({"source": source("Second")})).await.problem(403, "forbidden");
    ada.post("/v1/agent-versions", json!({"source": source("Second")})).await.ok();
    ada.post("/v1/agents/poet/rollback", json!({"version": 2})).await.problem(400, "invalid_request");
    answer(&bob, json!({"prompt": "Hi", "agent": "poet"})).await;
    assert!(chancery.model.last_request().system().contains("First"));
}

#[tokio::test]
async fn only_an_admin_gives_everyone_a_skill_and_is_shown_all_of_it() {
    let chancery = installation().start().await;
    let bob = chancery.hire("Bob", "member").await;
    promote(&bob, &stage(&bob, "tea", "Hidden\n1\n2\n3\n4\nBoil").await, "private").await.ok();
    let second = stage(&bob, "tea", "Hidden\n1\n2\n3\n4\nSteep").await;
    promote(&bob, &second, "organisation").await.problem(403, "forbidden");
    for (reader, is_whole) in [(&bob, false), (&*chancery, true)] {
        assert_eq!(reader.get("/v1/skills/tea/review").await.text.contains("Hidden"), is_whole);
    }
}
