//! Erasure, retention and legal holds.

use std::fs;

use chancery_tests::{Installation, eventually};
use kit::{fail_point::Trigger, sql};
use schemas::{
    ServiceName, SessionId,
    erasure::ERASED,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use super::{installation, read, save, say_to};
use crate::{
    artifacts::upload,
    forks::fork,
    teams::{audited, order, start, write},
};

const WORD: &str = "xanthicword";

/// All that the API tells of these tasks.
async fn told(chancery: &Installation, tasks: &[Task]) -> String {
    let own = tasks.iter().flat_map(|Task { id, session_id, .. }| {
        [format!("tasks/{id}/timeline"), format!("tasks/{id}/proof"), format!("sessions/{session_id}/export")]
    });
    let lists =
        ["tasks", "sessions", "approvals", "effects", "questions", "artifacts", &format!("tasks?search={WORD}")]
            .map(String::from);
    let mut text = String::new();
    for path in own.chain(lists) {
        let reply = chancery.get(&format!("/v1/{path}")).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.text);
        text += &reply.text;
    }
    text
}

fn files_that_hold(folder: &std::path::Path, word: &str) -> Vec<std::path::PathBuf> {
    let holds = |path: &std::path::PathBuf| {
        fs::read(path).is_ok_and(|bytes| bytes.windows(word.len()).any(|it| it == word.as_bytes()))
    };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() { files_that_hold(&path, word) } else { Vec::from_iter(holds(&path).then_some(path)) }
        })
        .collect()
}

#[tokio::test]
async fn a_persons_content_goes_from_every_store_through_a_crash_and_the_chains_still_verify() {
    let mut chancery = installation().file("a.txt", "plain").start().await;
    let (ada, erasure) = (chancery.hire("Ada", "member").await, json!({"person": "ada"}));
    let file = upload(&ada, &format!("{WORD}.txt"), "attached").await;
    let writing = start(&ada, json!({"prompt": write("out.txt", WORD), "attachments": [file.id]})).await;
    chancery.post("/v1/erasures", erasure.clone()).await.problem(409, "busy");
    ada.decide(&ada.pending::<1>().await[0], "once").await;
    let asking = ada.ask(&order("ask_user", json!({"question": WORD}))).await;
    ada.post(&format!("/v1/questions/{}", asking.questions[0]), json!({"answer": WORD})).await.ok();
    let shared = start(&chancery, json!({"prompt": read("a.txt"), "visibility": "organisation"})).await;
    let tasks = [writing, asking, ada.ask_in(&shared.session_id, WORD).await];
    let kept = chancery.ask(&format!("{} keep", read("a.txt"))).await;
    for task in &tasks {
        ada.output(task).await;
    }
    assert!(told(&chancery, &tasks).await.contains(WORD));

    let admin = chancery.hire("Admin", "admin").await;
    admin.post("/v1/erasures", json!({"person": "owner"})).await.problem(403, "forbidden");
    admin.post("/v1/erasures", json!({"person": "adda"})).await.problem(404, "not_found");
    save(&chancery, "case", "org", "legal_hold", "reason = 'A suit'").await;
    chancery.post("/v1/erasures", erasure.clone()).await.problem(409, "legal_hold");
    ada.delete(&format!("/v1/artifacts/{}", file.id)).await.problem(409, "legal_hold");
    chancery.delete("/v1/policies/case").await.ok();
    assert_eq!(chancery.post("/v1/erasures", json!({"person": "ada", "dry_run": true})).await.ok()["pending"], 3);
    let armed = chancery.arm_in(ServiceName::Session, "session.after_append", Trigger { skip: 1, pause: false });
    assert_eq!(chancery.post("/v1/erasures", erasure.clone()).await.ok()["person"], "ada");
    armed.fired().await;
    eventually("the erasure to end", async || {
        (chancery.post("/v1/erasures", erasure.clone()).await.ok()["sessions"] == 0).then_some(())
    })
    .await;

    assert!(!told(&chancery, &tasks).await.contains(WORD));
    chancery.get(&format!("/v1/artifacts/{}", file.id)).await.problem(404, "not_found");
    assert_eq!(chancery.task(&tasks[0]).await.output.as_deref(), Some(ERASED));
    assert_eq!(chancery.task(&kept).await, kept);
    assert_eq!(audited(&chancery, "action=person_erased").await.facts["sessions"], "3");
    // The session goes on, with nothing of its past.
    assert!(chancery.ask_in(&shared.session_id, &read("a.txt")).await.output.unwrap().contains("plain"));
    assert_eq!(chancery.model.last_request().texts("user").len(), 1);
    chancery.verified_export().await;

    chancery.stop().await;
    assert_eq!(files_that_hold(&chancery.data().join("nats"), WORD), Vec::<std::path::PathBuf>::new());
    chancery.remove_store(ServiceName::Session).await;
    chancery.start().await;
    crate::teams::comes_to(&chancery, &format!("/v1/tasks/{}", tasks[1].id), 200).await;
    assert_eq!(chancery.task(&tasks[1]).await.status, TaskStatus::Completed);
}

#[tokio::test]
async fn retention_erases_what_has_been_idle_unless_it_is_held_and_a_repeat_does_not_run_again() {
    let chancery = installation().allow("fs_write").start().await;
    let (acme, held) = (chancery.found("Acme").await, chancery.found("Held").await);
    let sent = json!({"id": "old", "prompt": write("once.txt", "x")}).to_string();
    let (nats, long) = (chancery.nats().await, "long ".repeat(300_000));
    nats.request("tasks.default", sent.clone().into()).await.unwrap();
    crate::teams::comes_to(&chancery, "/v1/tasks/old", 200).await;
    let old: Task = chancery.finished(&chancery.get("/v1/tasks/old").await.parse()).await;
    let (large, theirs, suits) = (chancery.ask(&long).await, acme.ask("Hi").await, held.ask("Hi").await);
    chancery.queues_are_empty().await;
    let age = sql!("UPDATE sessions SET updated_at = updated_at - 3 * 86400000");
    chancery.store(ServiceName::Session).await.execute(age).await.unwrap();
    let fresh = chancery.ask("Fresh").await;
    save(&held, "suit", "org", "legal_hold", "reason = 'A suit'").await;
    for (account, days) in [(&held, 1), (&acme, 4), (&*chancery, 2)] {
        save(account, "keep", "org", "retention", &format!("days = {days}")).await;
    }
    // A sweep comes every minute, and at each start.
    chancery.kill("session").await;
    for task in [&old, &large] {
        let title = async || chancery.get(&format!("/v1/sessions/{}", task.session_id)).await.json["title"].clone();
        eventually("the sweep", async || (title().await == ERASED).then_some(())).await;
    }
    for (account, task) in [(&*chancery, &fresh), (&acme, &theirs), (&held, &suits)] {
        assert_eq!(&account.task(task).await, task);
    }
    fs::remove_file(chancery.root().join("once.txt")).unwrap();
    nats.request("tasks.default", sent.into()).await.unwrap();
    say_to(&chancery, "Behind it").await;
    chancery.queues_are_empty().await;
    assert!(!chancery.root().join("once.txt").exists());
    assert_eq!(chancery.items::<Value>("/v1/effects").await[0]["arguments"], Value::Null);
}

#[tokio::test]
async fn an_expiry_spares_a_forks_files_and_is_called_off_for_a_session_that_was_used_again() {
    let chancery = installation().start().await;
    let file = upload(&chancery, "notes.txt", "quince").await;
    let old = start(&chancery, json!({"prompt": "Hi", "attachments": [file.id]})).await.session_id;
    let (heir, revived) = (fork(&chancery, &old, json!({})).await, chancery.ask("Hi").await);
    let store = chancery.store(ServiceName::Session).await;
    save(&chancery, "keep", "org", "retention", "days = 1").await;
    let expire = async |id: &SessionId| {
        chancery.queues_are_empty().await;
        store.execute(sql!("UPDATE sessions SET updated_at = 0 WHERE id = $1", id)).await.unwrap();
        chancery.kill("session").await;
        let title = async || chancery.get(&format!("/v1/sessions/{id}")).await.json["title"].clone();
        eventually("the sweep", async || (title().await == ERASED).then_some(())).await;
    };
    let held_up =
        sql!("INSERT INTO erasures (org, id, wished, days) VALUES ('default', $1, 0, 1)", &revived.session_id);
    store.execute(held_up).await.unwrap();
    expire(&old).await;
    assert_eq!(chancery.task(&revived).await, revived);
    let reader = chancery.ask_in(&heir, &order("read_artifact", json!({"artifact": "notes.txt"}))).await;
    assert!(reader.output.unwrap().contains("quince"));
    expire(&heir).await;
    chancery.get(&format!("/v1/artifacts/{}", file.id)).await.problem(404, "not_found");
}
