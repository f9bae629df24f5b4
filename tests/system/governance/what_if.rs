//! Explanations, simulations and suggestions.

use schemas::{
    policy::{Explanation, PolicyDraft, Simulation, Suggestion},
    receipts::Decision::{Allow, Ask, Deny},
    task::TaskStatus,
};
use serde_json::json;

use super::{decision, draft, installation, read, rule, save, say_to};
use crate::teams::write;

#[tokio::test]
async fn history_shows_what_a_draft_would_change_and_which_rule_would_spare_approvals() {
    let chancery = installation().file("a.txt", "a").start().await;
    let answers = [("notes", ["once"; 4]), ("mixed", ["once", "once", "once", "deny"])];
    for (folder, answer) in answers.into_iter().flat_map(|(folder, answers)| answers.map(|answer| (folder, answer))) {
        let task = chancery.ask(&write(&format!("{folder}/a.txt"), "a")).await;
        chancery.decide(&chancery.pending::<1>().await[0], answer).await;
        chancery.output(&task).await;
    }
    let reading = chancery.ask(&read("a.txt")).await;

    let [suggestion] = chancery.items::<Suggestion>("/v1/policy/suggestions").await.try_into().unwrap();
    assert_eq!((&*suggestion.rule.arguments["path"], suggestion.approvals), ("notes/*", 4));
    let suggested = PolicyDraft::of_rules(suggestion.scope, vec![suggestion.rule]);
    let simulate = async |body| chancery.post("/v1/policy/simulate", body).await.parse::<Simulation>();
    let found = simulate(json!({"name": "notes", "draft": suggested})).await;
    assert_eq!((found.replayed, found.changed), (9, 4));
    assert!(
        found
            .changes
            .iter()
            .all(|it| (it.before.decision, it.after.decision) == (Ask, Allow) && it.arguments.contains("notes/"))
    );
    let found =
        simulate(json!({"name": "shut", "draft": draft("org", "rules", &rule("fs_*", "*", "deny")), "calls": 2})).await;
    assert_eq!(
        Vec::from_iter(found.changes.iter().map(|it| (it.before.decision, it.after.decision))),
        [(Allow, Deny), (Ask, Deny)]
    );
    assert_eq!(say_to(&chancery, &read("a.txt")).await, chancery.output(&reading).await);

    chancery.put("/v1/policies/notes", json!(suggested)).await.ok();
    assert_eq!(chancery.ask(&write("notes/b.txt", "b")).await.status, TaskStatus::Completed);
    assert!(chancery.items::<Suggestion>("/v1/policy/suggestions").await.is_empty());
    assert_eq!(simulate(json!({"name": "notes"})).await.changed, 5);
    let acme = chancery.found("Acme").await;
    assert_eq!(acme.post("/v1/policy/simulate", json!({"name": "x", "draft": suggested})).await.ok()["replayed"], 0);

    save(&chancery, "reads", "org", "rules", &(rule("fs_read", "*", "ask") + &rule("fs_read", "a.*", "deny"))).await;
    let past = json!({"call_id": decision(&chancery, &reading).await["call"]});
    let told: Explanation = chancery.post("/v1/policy/explain", past.clone()).await.parse();
    assert_eq!(
        Vec::from_iter(told.findings.iter().map(|it| &*it.basis)),
        ["policy:org/reads@1#2", "policy:org/reads@1#1"]
    );
    assert_eq!((told.finding.decision, told.recorded.unwrap().basis), (Deny, "tier:read".into()));
    acme.post("/v1/policy/explain", past).await.problem(404, "not_found");
}
