//! One governed turn: parked for approval, resumed after a restart, receipted, and verified offline.

use std::collections::HashSet;

use chancery_tests::{Export, Installation, Response, call_then_report};
use reqwest::Method;
use schemas::{ServiceName, task::TaskStatus};
use serde_json::json;

async fn writer() -> Installation {
    let write = call_then_report([("fs_write", json!({"path": "hello.txt", "content": "héllo"}))]);
    Installation::builder().script(write).start().await
}

#[tokio::test]
async fn each_service_is_a_process_behind_one_locked_door() {
    let chancery = Installation::builder().start().await;
    let mut pids = HashSet::from([chancery.supervisor().pid]);
    for name in ServiceName::NAMES.iter().chain(&["nats"]) {
        assert!(pids.insert(chancery.process(name).await.pid), "{name} shares a process");
    }
    let stranger = chancery.anonymous(Method::GET, "/v1/approvals").bearer_auth("wrong");
    Response::of(stranger).await.problem(401, "unauthorized");
    assert_eq!(chancery.ask("Say this back").await.output.as_deref(), Some("Say this back"));
}

#[tokio::test]
async fn a_held_write_survives_a_restart_and_runs_once_it_is_approved() {
    let mut chancery = writer().await;
    let task = chancery.ask("Write hello.txt").await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval, "{task:?}");

    chancery.restart().await;
    let [approval] = chancery.pending().await;
    assert_eq!((&approval.task_id, approval.tool.as_str()), (&task.id, "fs_write"));
    assert_eq!(approval.arguments, json!({"path": "hello.txt", "content": "héllo"}));
    assert!(!chancery.root().join("hello.txt").exists(), "the write did not wait");

    chancery.decide(&approval, "once").await;
    let answer = chancery.output(&task).await;
    assert_eq!(chancery.read("hello.txt"), "héllo");
    assert_eq!(answer.trim(), chancery.model.last_request().tool_results().concat().trim());
    assert_eq!(chancery.model.requests().len(), 2, "the restart repeated a model call");
}

#[tokio::test]
async fn the_receipts_verify_offline_but_not_once_edited_or_with_a_strangers_keys() {
    let mut chancery = writer().await;
    let task = chancery.ask("Write hello.txt").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    chancery.output(&task).await;
    let export = chancery.export().await;
    chancery.stop().await;

    export.verify().await.ok();
    assert!(export.receipts.contains("fs_write"), "no receipt names the tool");
    let edited = Export { receipts: export.receipts.replacen("fs_write", "fs_wrote", 1), keys: export.keys.clone() };
    assert_eq!(edited.verify().await.code, Some(1));
    let keys = Installation::builder().start().await.export().await.keys;
    assert_eq!(Export { keys, ..export }.verify().await.code, Some(5));
}
