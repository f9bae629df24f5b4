//! Receipts and the effect ledger, as an auditor and an operator meet them.

use std::fs;

use chancery_tests::{Export, Installation, call_then_report, eventually};
use kit::sql;
use schemas::{
    ServiceName,
    receipts::{Effect, EffectStatus},
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

fn writer() -> chancery_tests::Builder {
    let write = ("fs_write", json!({"path": "private-name.txt", "content": "private words"}));
    Installation::builder().script(call_then_report([write]))
}

/// An edit that shows how often it ran: each run adds an `x`.
fn counter() -> chancery_tests::Builder {
    let edit = ("fs_edit", json!({"path": "count.txt", "old": "end", "new": "x end"}));
    Installation::builder().script(call_then_report([edit])).file("count.txt", "end").allow("fs_edit")
}

fn payloads(export: &Export, task: &Task) -> Vec<Value> {
    let payloads = export.lines().into_iter().map(|mut line| line["payload"].take());
    payloads.filter(|payload| payload["task"] == task.id.as_str()).collect()
}

fn kinds(export: &Export, task: &Task) -> Vec<Value> {
    payloads(export, task).into_iter().map(|mut payload| payload["kind"].take()).collect()
}

/// Crashes `tools` at a fail point in a call, and returns the task and its effect once they need a person.
async fn doubt(chancery: &Installation, fail_point: &str) -> (Task, Effect) {
    chancery.arm(fail_point);
    let task = chancery.submit("Count").await;
    chancery.reaches(&task, TaskStatus::NeedsReview).await;
    let [effect] = chancery.items::<Effect>("/v1/effects?status=unknown").await.try_into().expect("one doubt");
    (task, effect)
}

#[tokio::test]
async fn an_approved_write_is_receipted_without_its_content() {
    let chancery = writer().start().await;
    let task = chancery.submit("Write").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    chancery.output(&task).await;

    let export = chancery.verified_export().await;
    assert_eq!(export.lines()[0]["payload"]["kind"], "boot");
    assert_eq!(kinds(&export, &task), ["decision", "decision", "admission", "outcome"]);
    let receipts = payloads(&export, &task);
    assert!(receipts.iter().all(|receipt| receipt["keyid"].is_string() && receipt["tool"] == "fs_write"));
    let allow = ["decision", "org", "requester", "approvers", "surface", "agent"].map(|name| &receipts[1][name]);
    assert_eq!(json!(allow), json!(["allow", "default", "owner", ["owner"], "http", "default"]));
    assert!(!export.receipts.contains("private"), "{}", export.receipts);

    let edited = Export { receipts: export.receipts.replacen("fs_write", "fs_wrote", 1), ..export.clone() };
    let line = export.receipts.lines().position(|line| line.contains("fs_write")).unwrap() + 1;
    let verdict = edited.verify().await;
    assert!(verdict.code == Some(1) && verdict.stderr.contains(&format!("line {line}:")), "{verdict:?}");

    let keyid = receipts[0]["keyid"].as_str().unwrap();
    for (from, to, code) in [(keyid, "another", 5), ("false", "true", 6), ("keys", "locks", 2)] {
        let verdict = Export { keys: export.keys.replace(from, to), ..export.clone() }.verify().await;
        assert_eq!(verdict.code, Some(code), "{verdict:?}");
    }
    let path = format!("/v1/receipts/export?session_id={}", task.session_id);
    let session = Export { receipts: chancery.get(&path).await.text, ..export };
    assert!(session.verify().await.ok().contains(&format!("session/{} alone", task.session_id)));
}

#[tokio::test]
async fn reads_are_unsigned_and_get_their_checkpoint_after_a_crash() {
    let script = call_then_report([("fs_read", json!({"path": "a.txt"}))]);
    let chancery = Installation::builder().script(script).file("a.txt", "a").start().await;
    let task = chancery.ask("Read").await;
    chancery.kill("receipts").await;

    // An export would write the checkpoint itself, so look in the store.
    let store = chancery.store(ServiceName::Receipts).await;
    let covering = format!("%\"session/{}\":%\"seq\":3}}%", task.session_id);
    let probe =
        async || store.fetch_optional(sql!("SELECT 1 FROM receipts WHERE line LIKE $1", &covering)).await.ok()?;
    eventually("a checkpoint over the read", probe).await;

    let receipts = payloads(&chancery.verified_export().await, &task);
    assert!(receipts.len() == 3 && receipts.iter().all(|receipt| receipt.get("keyid").is_none()), "{receipts:?}");
}

#[tokio::test]
async fn an_older_history_fails_against_a_checkpoint_that_the_auditor_holds() {
    let chancery = writer().allow("fs_write").start().await;
    let older = chancery.verified_export().await;
    chancery.ask("Write").await;
    let newer = chancery.verified_export().await;
    let seal = newer.receipts.lines().last().unwrap();
    for (name, text) in [("keys", &*newer.keys), ("older", &older.receipts), ("newer", &newer.receipts), ("seal", seal)]
    {
        fs::write(chancery.home().join(name), text).unwrap();
    }
    for (file, earlier, code) in [("newer", "older", 0), ("newer", "seal", 0), ("older", "seal", 1), ("newer", "no", 2)]
    {
        let verdict = chancery.cli(&["receipts", "verify", file, "--trust", "keys", "--checkpoint", earlier]).await;
        assert_eq!(verdict.code, Some(code), "{verdict:?}");
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_of_receipts_at_any_step_costs_no_effect_and_repeats_none() {
    let chancery = counter().start().await;
    let steps = ["decision", "admission", "outcome"];
    for point in steps.iter().flat_map(|step| ["before", "after"].map(|side| format!("receipts.{side}_{step}"))) {
        fs::write(chancery.root().join("count.txt"), "end").unwrap();
        chancery.arm(&point);
        let task = chancery.submit("Count").await;
        chancery.fired(&point).await;
        chancery.output(&task).await;
        assert_eq!(chancery.read("count.txt"), "x end", "{point}");
        let mut kinds = kinds(&chancery.verified_export().await, &task);
        // A slow restart can outlast the lease. The late outcome then settles the doubt.
        kinds.retain(|kind| kind != "doubt");
        assert_eq!(kinds, steps, "{point}");
    }
}

#[tokio::test]
async fn an_effect_with_no_outcome_waits_for_a_person_and_is_not_repeated() {
    let chancery = counter().start().await;
    let (task, effect) = doubt(&chancery, "tools.after_run").await;
    assert_eq!((effect.tool.as_str(), &effect.arguments["path"]), ("fs_edit", &json!("count.txt")));
    let path = format!("/v1/effects/{}", effect.id);
    let resolved: Effect = chancery.post(&path, json!({"resolution": "happened"})).await.parse();
    assert_eq!(resolved.status, EffectStatus::Succeeded);
    chancery.post(&path, json!({"resolution": "retry"})).await.problem(409, "already_decided");

    chancery.output(&task).await;
    assert!(chancery.model.last_request().tool_results()[0].contains("says that it did."));
    assert_eq!(chancery.read("count.txt"), "x end");
    assert_eq!(kinds(&chancery.verified_export().await, &task), ["decision", "admission", "doubt", "resolution"]);
}

#[tokio::test]
async fn a_retry_is_a_new_receipted_attempt() {
    let chancery = counter().start().await;
    let (task, effect) = doubt(&chancery, "tools.after_admit").await;
    assert_eq!(chancery.read("count.txt"), "end");
    chancery.post(&format!("/v1/effects/{}", effect.id), json!({"resolution": "retry"})).await.ok();

    chancery.output(&task).await;
    assert_eq!(chancery.read("count.txt"), "x end");
    let export = chancery.verified_export().await;
    assert_eq!(kinds(&export, &task), ["decision", "admission", "doubt", "resolution", "admission", "outcome"]);
    assert_eq!(payloads(&export, &task)[5]["attempt"], 2);
}
