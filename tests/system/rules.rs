//! Revoking the configuration's rules at run time, and restoring them.

use chancery_tests::{Installation, call_then_report};
use schemas::{permissions::Rule, task::TaskStatus};
use serde_json::json;

use crate::edits::{edit, file, hold, notes};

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

#[tokio::test]
#[ignore = "make test-full"]
async fn a_revocation_holds_on_every_replica_at_once_and_an_edit_outlives_the_one_that_held_it() {
    let cluster = Installation::builder().toml(ALLOW).cluster().await;
    runs_unasked(&cluster).await;
    let [rule]: [Rule; 1] = cluster.items("/v1/rules").await.try_into().unwrap();
    cluster.post(&format!("/v1/rules/{}/revoke", rule.id), json!({})).await.ok();
    // The broker spreads these over both replicas.
    let paths = ["a", "b", "c", "d", "e", "f", "g", "h"];
    cluster.model.set_script(call_then_report(paths.map(|path| ("fs_write", file(path, "x")))));
    let task = cluster.ask("Go").await;
    let [first, rest @ ..] = cluster.pending::<8>().await;

    cluster.member("permissions-1").kill().await;
    let race = ["one", "two"].map(|content| edit(&cluster, &first, "once", file("edited.txt", content)));
    let mut replies = futures::future::join_all(race).await;
    replies.sort_by_key(|reply| reply.status);
    assert_eq!([replies[0].status, replies[1].status], [200, 409]);
    for held in &rest {
        cluster.decide(held, "deny").await;
    }
    cluster.output(&task).await;
    assert_eq!(replies[0].json["arguments"]["content"], cluster.read("edited.txt"));
    assert!(paths.iter().all(|path| !cluster.root().join(path).exists()));
}
