//! Revoking the configuration's rules at run time, and restoring them.

use chancery_tests::{Installation, call_then_report};
use schemas::{permissions::Rule, task::TaskStatus};
use serde_json::json;

use crate::edits::{file, hold, notes};

const ALLOW: &str = "[[rules]]\ntool = \"fs_write\"\ndecision = \"allow\"\n";
const DENY: &str = "[[rules]]\ntool = \"shell\"\ndecision = \"deny\"\n";

async fn runs_unasked(chancery: &Installation) {
    chancery.model.set_script(call_then_report([("fs_write", file("free.txt", "x"))]));
    assert_eq!(chancery.ask("Go").await.status, TaskStatus::Completed);
}

#[tokio::test]
async fn a_revoked_rule_stays_so_wherever_it_moves_until_it_is_restored() {
    let mut chancery = Installation::builder().toml(&[ALLOW, DENY].concat()).start().await;
    let [allow, deny]: [Rule; 2] = chancery.items("/v1/rules").await.try_into().unwrap();
    let refusal = chancery.post(&format!("/v1/rules/{}/revoke", deny.id), json!({})).await;
    assert!(refusal.problem(400, "invalid_request").contains("only a rule that allows"));
    chancery.post("/v1/rules/rul_none/revoke", json!({})).await.problem(404, "not_found");
    runs_unasked(&chancery).await;

    for _ in 0..2 {
        let said = chancery.cli(&["rules", "revoke", allow.id.as_str()]).await.ok();
        assert_eq!(said, "Rule 1 (fs_write) is revoked by owner\n");
    }
    let (task, _) = hold(&chancery, file("a.txt", "x")).await;
    chancery.cancel(&task).await.ok();

    chancery.configure(&[DENY, ALLOW].concat());
    chancery.restart().await;
    let (task, held) = hold(&chancery, file("a.txt", "x")).await;
    let restored: Rule = chancery.post(&format!("/v1/rules/{}/restore", allow.id), json!({})).await.parse();
    assert_eq!(restored, Rule { number: 2, ..allow });
    // The rule is back, and still the call that was put to a person follows their answer.
    chancery.decide(&held, "deny").await;
    chancery.output(&task).await;
    assert!(!chancery.root().join("a.txt").exists());
    runs_unasked(&chancery).await;
    for topic in ["rule_restored", "rule_revoked"] {
        assert_eq!(notes(&chancery, topic).await.len(), 1);
    }
}
