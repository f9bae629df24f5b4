//! What a copy had in hand waits for a person.

use std::time::Duration;

use chancery_tests::{Gate, Installation, eventually, until, write_own_name};
use kit::{
    outbox::{self, Outgoing},
    sql,
};
use schemas::{
    Context, OrgId, ServiceName, Timestamp,
    schedules::RunStatus,
    session::{Wake, WakeReason},
    task::{Task, TaskStatus},
};
use serde_json::json;

use super::{back_up, letters, restore, writers};
use crate::schedules::{add, ended};

async fn decide(chancery: &Installation, task: &Task, decision: &str) {
    let letter = letters(chancery).await.into_iter().find(|letter| letter.task_id.as_ref() == Some(&task.id)).unwrap();
    chancery.cli(&["dead-letters", decision, letter.id.as_str()]).await.ok();
}

#[tokio::test]
#[ignore = "make test-full"]
async fn tasks_that_were_running_or_queued_wait_one_by_one() {
    let (gate, limit) = (Gate::new(), "limits.concurrent_tasks = 3");
    let held = gate.clone();
    let original = Installation::builder().script(move |request| write_own_name(request).after(&held));
    let original = original.toml(limit).allow("fs_write").start().await;
    let (running, unwanted) = (original.submit("running").await, original.submit("unwanted").await);
    gate.reached_by(2).await;
    let behind = original.submit_in(&unwanted.session_id, "behind").await;
    let filler = original.submit("filler").await;
    gate.reached_by(3).await;
    let queued = original.submit("queued").await;
    original
        .nats()
        .await
        .request("tasks.default", json!({"id": "sent", "prompt": "sent"}).to_string().into())
        .await
        .unwrap();
    let file = back_up(&original).await;
    gate.release();
    original.output(&queued).await;

    let mut restored = restore(writers().allow("fs_write"), &file).await;
    eventually("a letter for each task", async || (letters(&restored).await.len() == 6).then_some(())).await;
    let sent = Task { id: "sent".parse().unwrap(), ..queued.clone() };
    eventually("the client's task", async || (restored.get("/v1/tasks/sent").await.status == 200).then_some(())).await;
    restored.restart().await;
    for task in [&running, &unwanted, &behind, &filler, &queued, &sent] {
        let waited: Task = restored.get(&format!("/v1/tasks/{}?wait=60", task.id)).await.parse();
        assert_eq!(waited.status, TaskStatus::NeedsReview);
        assert!(waited.error.unwrap().detail.contains("dead-letters replay"));
    }
    restored.output(&restored.submit("new").await).await;

    decide(&restored, &unwanted, "discard").await;
    restored.reaches(&unwanted, TaskStatus::Cancelled).await;
    for task in [&running, &queued, &sent] {
        decide(&restored, task, "replay").await;
        restored.output(task).await;
    }
    assert_eq!(restored.task(&behind).await.status, TaskStatus::NeedsReview);
    decide(&restored, &behind, "replay").await;
    restored.output(&behind).await;
    let prompts: Vec<_> = restored.model.requests().iter().step_by(2).map(|request| request.prompt()).collect();
    assert_eq!(prompts, ["new", "running", "queued", "sent", "behind"]);
}

#[tokio::test]
async fn a_call_that_was_approved_just_before_the_copy_waits_too() {
    let mut original = writers().start().await;
    let task = original.ask("approved").await;
    let [approval] = original.pending().await;
    original.stop().await;
    // As a decision leaves it, up to the moment at which its wake-up is sent.
    let store = original.store(ServiceName::Permissions).await;
    let wake = Wake { session_id: task.session_id.clone(), reason: WakeReason::Call { call_id: approval.call_id } };
    let (mut tx, context) = (store.begin().await.unwrap(), Context::system(OrgId::default()));
    tx.execute(sql!("UPDATE approvals SET status = 'approved', decision = 'once', decided_by = 'owner'"))
        .await
        .unwrap();
    outbox::put(&mut tx, "decided", Timestamp::now(), &Outgoing::Wake { context, wake }).await.unwrap();
    tx.commit().await.unwrap();

    let restored = restore(writers(), &back_up(&original).await).await;
    let is_woken = async || restored.task(&task).await.waiting_on.is_empty().then_some(());
    eventually("the wake-up", is_woken).await;
    restored.reaches(&task, TaskStatus::NeedsReview).await;
    assert!(!restored.root().join("approved").exists());
    decide(&restored, &task, "replay").await;
    assert_eq!(restored.output(&task).await, "Wrote 8 bytes to approved.");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_firing_that_fell_due_since_the_copy_waits_and_a_later_one_does_not() {
    let mut original = writers().allow("fs_write").start().await;
    // Long enough to stop it in, however loaded the machine.
    let due = Timestamp::now() + Duration::from_secs(15);
    let schedule = add(&original, json!({"prompt": "due", "at": due})).await;
    original.stop().await;
    assert!(Timestamp::now() < due, "the original took too long to stop");
    let file = back_up(&original).await;
    until("the schedule's time", || Timestamp::now() > due).await;

    let restored = restore(writers().allow("fs_write"), &file).await;
    let letter = eventually("its letter", async || letters(&restored).await.pop()).await;
    let later = add(&restored, json!({"prompt": "later", "at": Timestamp::now() + Duration::from_secs(1)})).await;
    assert_eq!(ended::<1>(&restored, &later).await[0].status, RunStatus::Completed);
    assert!(!restored.root().join("due").exists());
    restored.cli(&["dead-letters", "replay", letter.id.as_str()]).await.ok();
    assert_eq!(ended::<1>(&restored, &schedule).await[0].status, RunStatus::Completed);
    assert_eq!(restored.read("due"), "due");
}
