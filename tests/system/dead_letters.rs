//! Messages that keep failing, and how long an idempotency key holds.

use std::fs;

use bus::raw::{HeaderMap, jetstream};
use chancery_tests::{Gate, Installation, ModelRequest, PATIENCE, Response, call, echo, eventually, say};
use kit::sql;
use reqwest::Method;
use schemas::{
    ActorId, Code, Context, OrgId, ServiceName, TaskId, Timestamp,
    event::Event,
    letters::{DeadLetter, LetterStatus},
    receipts::Effect,
    session::SubmitTask,
    subject,
    task::{Surface, Task, TaskStatus},
};
use serde_json::{Value, json};

const PENDING: &str = "/v1/dead-letters?status=pending";

/// From now on, `session` does this whenever one of the task's actions ends: `panic`, `abort` or nothing.
pub(crate) fn poison(chancery: &Installation, task: &Task, how: &str) {
    fs::write(chancery.home().join(format!("fail-points/poison.{}", task.id)), how).unwrap();
}

pub(crate) async fn only_pending_letter(chancery: &Installation) -> DeadLetter {
    let probe = async || {
        let response = chancery.get(PENDING).await;
        (response.status != 503).then(|| response.parse::<schemas::Page<DeadLetter>>())?.items.try_into().ok()
    };
    let [letter] = eventually("one pending dead letter", probe).await;
    letter
}

/// Waits for the task to fail, and returns the letter that its error names.
async fn letter_of(chancery: &Installation, task: &Task) -> DeadLetter {
    let error = chancery.finished(task).await.error.expect("the task should fail");
    let letter = only_pending_letter(chancery).await;
    assert_eq!((error.code, letter.task_id.as_ref()), (Code::DeadLetter, Some(&task.id)));
    assert!(error.detail.contains(letter.id.as_str()) && error.detail.contains(&letter.cause), "{error}");
    letter
}

async fn decide(chancery: &Installation, letter: &DeadLetter, verb: &str) -> Response {
    chancery.post(&format!("/v1/dead-letters/{}/{verb}", letter.id), json!({})).await
}

async fn publish(client: bus::raw::Client, subject: String, headers: &[(&str, &str)], body: Value) {
    let mut map = HeaderMap::new();
    headers.iter().for_each(|&(name, value)| map.insert(name, value));
    let streams = jetstream::ContextBuilder::new().timeout(PATIENCE).ack_timeout(PATIENCE).build(client);
    streams.publish_with_headers(subject, map, body.to_string().into()).await.unwrap().await.unwrap();
}

async fn repair_log(chancery: &Installation, damage: u64) {
    let logs = jetstream::new(chancery.nats_admin().await).get_stream(subject::SESSIONS_STREAM).await;
    logs.unwrap().delete_message(damage).await.unwrap();
}

#[tokio::test]
async fn a_task_that_keeps_failing_is_set_aside_and_its_replay_repeats_no_effect() {
    let gate = Gate::new();
    let held = gate.clone();
    let script = move |request: &ModelRequest| match (request.prompt().as_str(), request.tool_results().as_slice()) {
        ("Write", []) => call("fs_write", json!({"path": "a.txt", "content": "written"})),
        ("Write", [result]) => say(result).after(&held),
        _ => echo(request),
    };
    let mut chancery = Installation::builder().script(script).allow("fs_write").start().await;
    let task = chancery.submit("Write").await;
    gate.reached().await;
    let behind = chancery.submit_in(&task.session_id, "Next").await;
    fs::write(chancery.root().join("a.txt"), "changed since").unwrap();
    poison(&chancery, &task, "panic");
    gate.release();

    let letter = letter_of(&chancery, &task).await;
    assert_eq!((letter.message.as_str(), letter.cause.as_str(), letter.failures), ("Write", "a panic: poisoned", 5));
    assert_eq!(chancery.output(&behind).await, "Next");
    chancery.events(&task.session_id).await.through(|event| event.data["task"]["status"] == "failed").await;
    assert!(chancery.cli(&["dead-letters"]).await.ok().contains(letter.id.as_str()));
    assert!(chancery.cli(&["dead-letters", "show", letter.id.as_str()]).await.ok().contains("poisoned"));

    chancery.restart().await;
    let replayed = chancery.cli(&["dead-letters", "replay", letter.id.as_str(), "--json"]).await.json();
    let successor: Task =
        chancery.get(&format!("/v1/tasks/{}", replayed["replay_task_id"].as_str().unwrap())).await.parse();
    assert!(chancery.output(&successor).await.contains("a.txt"), "the model was not given the first result");
    assert_eq!(chancery.read("a.txt"), "changed since");
    assert_eq!(chancery.items::<Effect>("/v1/effects").await.len(), 1);

    assert_eq!(decide(&chancery, &letter, "replay").await.ok(), replayed);
    decide(&chancery, &letter, "discard").await.problem(409, "already_decided");
    assert_eq!(chancery.items::<Task>("/v1/tasks").await.len(), 3);
    assert_eq!(chancery.task(&task).await.status, TaskStatus::Failed);
    assert_eq!(chancery.cli(&["dead-letters", "--json"]).await.json(), json!([]));
    chancery.get("/v1/dead-letters/dlt_unknown").await.problem(404, "not_found");
    let receipted = async || chancery.verified_export().await.receipts.contains("dead_letter_replayed").then_some(());
    eventually("the replay's receipt", receipted).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_task_that_kills_its_process_is_set_aside_and_those_that_die_with_it_are_not() {
    let (deadly, slow) = (Gate::new(), Gate::new());
    let gates = (deadly.clone(), slow.clone());
    let script = move |request: &ModelRequest| {
        echo(request).after(if request.prompt() == "Deadly" { &gates.0 } else { &gates.1 })
    };
    let chancery = Installation::builder().script(script).start().await;
    let mut bystanders = Vec::new();
    for number in 0..8 {
        bystanders.push(chancery.submit(&number.to_string()).await);
    }
    let task = chancery.submit("Deadly").await;
    slow.reached_by(bystanders.len()).await;
    poison(&chancery, &task, "abort");
    deadly.release();

    let letter = letter_of(&chancery, &task).await;
    assert!(letter.cause.contains("died"), "{letter:?}");
    slow.release();
    for (number, bystander) in bystanders.iter().enumerate() {
        assert_eq!(chancery.output(bystander).await, number.to_string());
    }
    crate::governance::save(&chancery, "suit", "org", "legal_hold", "reason = 'A suit'").await;
    decide(&chancery, &letter, "discard").await.problem(409, "legal_hold");
    chancery.delete("/v1/policies/suit").await.ok();
    let discarded = chancery.cli(&["dead-letters", "discard", letter.id.as_str(), "--json"]).await.json();
    assert_eq!([&discarded["status"], &discarded["decided_by"]], ["discarded", "owner"]);
    decide(&chancery, &letter, "replay").await.problem(409, "already_decided");
    assert_eq!(chancery.items::<Value>("/v1/dead-letters").await, [discarded]);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_task_whose_log_is_unreadable_fails_and_runs_when_replayed_after_the_repair() {
    let chancery = Installation::builder().start().await;
    let session = chancery.ask("One").await.session_id;
    let damage = chancery.store_on_bus(subject::session_log(&session), schemas::FORMAT, "damaged").await;
    let task = chancery.submit_in(&session, "Two").await;

    let letter = letter_of(&chancery, &task).await;
    assert!(letter.cause.contains("unreadable") && letter.message == "Two", "{letter:?}");
    assert_eq!(chancery.ask("Elsewhere").await.output.as_deref(), Some("Elsewhere"));

    repair_log(&chancery, damage).await;
    assert_eq!(decide(&chancery, &letter, "replay").await.parse::<DeadLetter>().replay_task_id, Some(task.id.clone()));
    let answer = eventually("the replayed task", async || chancery.task(&task).await.output).await;
    assert_eq!((answer.as_str(), chancery.model.requests().len()), ("Two", 3));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_discard_or_a_cancel_ends_the_task_in_its_log_and_frees_those_behind_it() {
    let gate = Gate::new();
    let held = gate.clone();
    let script = move |request: &ModelRequest| match request.prompt().as_str() {
        "Write" => call("fs_write", json!({"path": "a.txt", "content": "written"})).after(&held),
        _ => echo(request),
    };
    let chancery = Installation::builder().script(script).allow("fs_write").start().await;
    let tasks = [chancery.submit("Write").await, chancery.submit("Write").await];
    gate.reached_by(tasks.len()).await;
    let (reader, mut queued) = (chancery.bus_as(ServiceName::Gateway).await, Vec::new());
    for task in &tasks {
        let behind = chancery.submit_in(&task.session_id, "Next").await;
        let logged = async || {
            let entries = reader.read_log(&task.session_id, 0).await.ok()?.entries;
            let mut events = entries.into_iter().flat_map(|entry| entry.events);
            events.find(|event| matches!(event, Event::TaskAccepted(accepted) if accepted.task_id == behind.id))
        };
        eventually("the next task to be in the log", logged).await;
        let damage = chancery.store_on_bus(subject::session_log(&task.session_id), schemas::FORMAT, "damaged").await;
        queued.push((behind, damage));
    }
    gate.release();
    for (task, (_, damage)) in tasks.iter().zip(&queued) {
        assert_eq!(chancery.finished(task).await.error.map(|error| error.code), Some(Code::DeadLetter));
        repair_log(&chancery, *damage).await;
    }

    let letters = chancery.items::<DeadLetter>(PENDING).await;
    let letter = letters.iter().find(|letter| letter.task_id.as_ref() == Some(&tasks[0].id)).unwrap();
    decide(&chancery, letter, "discard").await.ok();
    chancery.cancel(&tasks[1]).await.ok();
    for (task, (behind, _)) in tasks.iter().zip(&queued) {
        assert_eq!(chancery.output(behind).await, "Next");
        assert_eq!(chancery.task(task).await.status, TaskStatus::Cancelled);
    }
    assert!(chancery.items::<Effect>("/v1/effects").await.is_empty());
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_bus_task_that_was_set_aside_unread_runs_when_replayed() {
    let chancery = Installation::builder().start().await;
    let session = chancery.ask("One").await.session_id;
    let store = chancery.store(ServiceName::Session).await;
    store.execute(sql!("UPDATE sessions SET title = 'damaged'")).await.unwrap();
    let task = json!({"prompt": "Two", "session_id": session});
    publish(chancery.nats().await, subject::tasks(&OrgId::default()), &[("Nats-Msg-Id", "named")], task).await;
    let letter = only_pending_letter(&chancery).await;
    let failed = async || chancery.items::<Task>("/v1/tasks?status=failed").await.pop();
    let task = eventually("the failed task", failed).await;
    assert_eq!(task.id.as_str(), "named");

    store.execute(sql!("UPDATE sessions SET title = $1", sql::Json(&"One"))).await.unwrap();
    decide(&chancery, &letter, "replay").await.ok();
    assert_eq!(eventually("the replayed task", async || chancery.task(&task).await.output).await, "Two");
    assert_eq!(chancery.items::<Task>(&format!("/v1/tasks?session_id={session}")).await.len(), 2);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_message_whose_body_is_gone_is_set_aside_and_holds_up_no_other() {
    let chancery = Installation::builder().start().await;
    let headers = [("Chancery-Body", "BODIES/gone"), ("Chancery-Mac", "00"), ("Nats-Msg-Id", "intake:large#00")];
    publish(chancery.nats_admin().await, subject::intake(&OrgId::default()), &headers, Value::Null).await;
    assert_eq!(chancery.ask("Behind").await.output.as_deref(), Some("Behind"));
    let letter = only_pending_letter(&chancery).await;
    assert!(letter.cause.contains("body is missing"), "{letter:?}");
    assert_eq!(letter.task_id.unwrap().as_str(), "large");
}

#[tokio::test]
async fn a_clients_message_id_cannot_make_another_task_pass_for_a_repeat() {
    let chancery = Installation::builder().start().await;
    let (org, id) = (OrgId::default(), TaskId::generate());
    let taken = format!("intake:{id}");
    publish(chancery.nats().await, subject::tasks(&org), &[("Nats-Msg-Id", &taken)], json!({"prompt": "First"})).await;
    let task = serde_json::from_value(json!({"prompt": "Second"})).unwrap();
    let submit = SubmitTask { id, keyed: true, task, surface: Surface::Bus };
    let gateway = chancery.bus_as(ServiceName::Gateway).await;
    let task = gateway.call(&Context::new(org, ActorId::owner()), &submit, PATIENCE).await.unwrap();
    assert_eq!(chancery.output(&task).await, "Second");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_outbox_row_that_cannot_be_sent_is_listed_and_holds_up_no_other() {
    let chancery =
        Installation::builder().script(|_| call("fs_write", json!({"path": "a", "content": ""}))).start().await;
    let store = chancery.store(ServiceName::Permissions).await;
    store.execute(sql!("INSERT INTO outbox VALUES ('default:damaged', 1, '{\"type\": \"wak')")).await.unwrap();
    let letter = only_pending_letter(&chancery).await;
    assert_eq!((letter.source.as_str(), letter.message.as_str()), ("outbox.permissions", "{\"type\": \"wak"));

    chancery.submit("Write").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    chancery.model.requested(2).await;

    decide(&chancery, &letter, "replay").await.ok();
    let again = only_pending_letter(&chancery).await;
    assert!(again.id != letter.id && again.message == letter.message, "{again:?}");
    assert_eq!(decide(&chancery, &again, "discard").await.parse::<DeadLetter>().status, LetterStatus::Discarded);
    let row = || store.fetch_optional(sql!("SELECT name FROM outbox WHERE name = 'default:damaged'"));
    eventually("the row to go", async || row().await.unwrap().is_none().then_some(())).await;
}

#[tokio::test]
async fn a_key_holds_for_seven_days_across_restarts_and_is_then_free() {
    const HOUR: i64 = 3_600_000;
    let send = async |chancery: &Installation, prompt: &str| {
        let request = chancery.request(Method::POST, "/v1/tasks?wait=120").header("Idempotency-Key", "weekly");
        Response::of(request.json(&json!({"prompt": prompt}))).await
    };
    let age = async |chancery: &Installation, task: &Task, hours: i64| {
        let aged =
            Task { created_at: Timestamp::from_millis(Timestamp::now().millis() - hours * HOUR), ..task.clone() };
        let update = sql!("UPDATE tasks SET task = $1 WHERE id = $2", sql::Json(&aged), &task.id);
        assert_eq!(chancery.store(ServiceName::Session).await.execute(update).await, Ok(1));
    };
    let mut chancery = Installation::builder().start().await;
    let mut earlier: Vec<Task> = Vec::new();
    for prompt in ["One", "One", "Two"] {
        let (task, racing) = tokio::join!(send(&chancery, prompt), send(&chancery, prompt));
        let task: Task = task.parse();
        assert_eq!((task.output.as_deref(), &racing.parse::<Task>().id), (Some(prompt), &task.id));
        assert!(earlier.iter().all(|earlier| earlier.id != task.id && earlier.session_id != task.session_id));

        age(&chancery, &task, 7 * 24 - 1).await;
        if earlier.len() == 1 {
            chancery.restart().await;
        }
        assert_eq!(send(&chancery, prompt).await.parse::<Task>().id, task.id);
        send(&chancery, "Other").await.problem(409, "idempotency_conflict");
        age(&chancery, &task, 7 * 24 + 1).await;
        earlier.push(task);
    }
    assert_eq!(chancery.model.requests().len(), 3);
    assert_eq!(chancery.output(&earlier[0]).await, "One");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_subagent_that_is_set_aside_fails_for_its_parent_and_is_not_replayed() {
    let gate = Gate::new();
    let chancery = Installation::builder().script(crate::subagents::obey_after(&gate)).start().await;
    let parent = chancery.submit(&crate::subagents::delegating(&["wait"])).await;
    gate.reached().await;
    let child = eventually("the child", async || {
        chancery.items::<Task>("/v1/tasks").await.into_iter().find(|task| task.parent.is_some())
    })
    .await;
    poison(&chancery, &child, "panic");
    gate.release();
    let letter = letter_of(&chancery, &child).await;
    assert!(chancery.output(&parent).await.contains("failed\ndead_letter"));
    assert!(decide(&chancery, &letter, "replay").await.problem(400, "invalid_request").contains("subagent"));
    decide(&chancery, &letter, "discard").await.ok();
}
