//! The gate: approvals, grants and rules, across restarts and crashes.

use bus::raw;
use chancery_tests::{Installation, PATIENCE, Response, Signal, call_then_report, echo, eventually, until};
use schemas::{
    ActorId, CallId, Context, MessageId, OrgId, ServiceName, SessionId, TaskId, Timestamp,
    call::{LogPosition, Tier, ToolCall},
    permissions::{Approval, ApprovalStatus, Decide, Grant, Verdict, Withdraw},
    subject,
    task::{Surface, Task, TaskStatus},
    tools::Execute,
};
use serde_json::{Value, json};

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("fs_write", json!({"path": path, "content": content}))
}

fn rule(tool: &str, decision: &str) -> String {
    format!("[[rules]]\ntool = {tool:?}\ndecision = {decision:?}")
}

/// Starts a task that makes one call, and waits until that call is held.
async fn hold(chancery: &Installation, call: (&'static str, Value)) -> (Task, Approval) {
    chancery.model.set_script(call_then_report([call]));
    let task = chancery.ask("Go").await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval, "{task:?}");
    let [approval] = chancery.pending().await;
    (task, approval)
}

async fn approve(chancery: &Installation, approval: &Approval) -> Response {
    chancery.post(&format!("/v1/approvals/{}", approval.id), json!({"decision": "once"})).await
}

async fn status_of(chancery: &Installation, approval: &Approval) -> ApprovalStatus {
    chancery.get(&format!("/v1/approvals/{}", approval.id)).await.parse::<Approval>().status
}

async fn receipts(chancery: &Installation, kind: &str) -> Vec<Value> {
    let lines = chancery.verified_export().await.lines();
    lines.into_iter().map(|mut line| line["payload"].take()).filter(|payload| payload["kind"] == kind).collect()
}

/// Each decision so far, as `DECISION BASIS`, without the id that the basis names.
async fn decisions(chancery: &Installation) -> Vec<String> {
    let describe = |receipt: &Value| {
        let basis = receipt["basis"].as_str().and_then(|basis| basis.split(':').next()).expect("a basis");
        format!("{} {basis}", receipt["decision"].as_str().expect("a decision"))
    };
    receipts(chancery, "decision").await.iter().map(describe).collect()
}

async fn hello_is_answered(chancery: &Installation, session: &SessionId) {
    chancery.model.set_script(echo);
    assert_eq!(chancery.output(&chancery.submit_in(session, "hello").await).await, "hello");
}

fn exists(chancery: &Installation, path: &str) -> bool {
    chancery.root().join(path).exists()
}

#[tokio::test]
async fn an_allowed_and_a_held_call_each_run_once_across_a_restart_and_two_approvals() {
    let script = call_then_report([("fs_read", json!({"path": "seed.txt"})), write("a.txt", "a")]);
    let mut chancery = Installation::builder().file("seed.txt", "sprout").script(script).start().await;
    let task = chancery.ask("Go").await;
    let [before] = chancery.pending().await;
    chancery.restart().await;
    let [after] = chancery.pending().await;
    assert_eq!(after, before);
    assert!(!exists(&chancery, "a.txt"));

    let (first, second) = tokio::join!(approve(&chancery, &before), approve(&chancery, &before));
    let (taken, refused) = if first.status == 200 { (first, second) } else { (second, first) };
    assert_eq!(taken.parse::<Approval>().decided_by, Some(ActorId::owner()));
    refused.problem(409, "already_decided");
    assert!(chancery.output(&task).await.contains("sprout"));
    assert_eq!(chancery.read("a.txt"), "a");

    let admissions = receipts(&chancery, "admission").await;
    assert_eq!(admissions.iter().map(|receipt| &receipt["tool"]).collect::<Vec<_>>(), ["fs_read", "fs_write"]);
    let last = receipts(&chancery, "decision").await.pop().unwrap();
    assert_eq!((&last["basis"], &last["approvers"]), (&json!(format!("approval:{}", before.id)), &json!(["owner"])));
}

#[tokio::test]
async fn cancelling_a_parked_task_withdraws_its_approval() {
    let chancery = Installation::builder().start().await;
    let (task, approval) = hold(&chancery, write("a.txt", "a")).await;
    chancery.cancel(&task).await.ok();
    chancery.reaches(&task, TaskStatus::Cancelled).await;
    hello_is_answered(&chancery, &task.session_id).await;
    approve(&chancery, &approval).await.problem(409, "already_decided");
    assert_eq!(status_of(&chancery, &approval).await, ApprovalStatus::Withdrawn);
    assert_eq!(decisions(&chancery).await, ["ask tier", "deny withdrawn"]);
    assert!(!exists(&chancery, "a.txt"));
}

#[tokio::test]
async fn an_approval_expires_while_everything_is_down() {
    let script = call_then_report([write("a.txt", "a")]);
    let mut chancery = Installation::builder().toml("[approvals]\nexpire_seconds = 4").script(script).start().await;
    let task = chancery.submit("Go").await;
    let approval: Approval = eventually("a request", async || chancery.items("/v1/approvals").await.pop()).await;
    chancery.stop_with(Signal::SIGKILL).await;
    until("the request to expire", || Timestamp::now() > approval.expires_at).await;
    chancery.start().await;

    assert_eq!(status_of(&chancery, &approval).await, ApprovalStatus::Expired);
    assert!(chancery.output(&task).await.contains("expired"));
    hello_is_answered(&chancery, &task.session_id).await;
    assert!(approve(&chancery, &approval).await.problem(409, "already_decided").contains("expired"));
    assert_eq!(decisions(&chancery).await, ["ask tier", "deny expired"]);
    assert!(!exists(&chancery, "a.txt"));
}

#[tokio::test]
async fn always_still_asks_for_a_destructive_call_and_ends_when_revoked() {
    let chancery = Installation::builder().start().await;
    let (task, approval) = hold(&chancery, write("a.txt", "a")).await;
    chancery.decide(&approval, "always").await;
    chancery.output(&task).await;
    chancery.model.set_script(call_then_report([write("b.txt", "b")]));
    assert_eq!(chancery.ask("Go").await.status, TaskStatus::Completed);
    assert_eq!(chancery.read("b.txt"), "b");

    let (task, approval) = hold(&chancery, write("AGENTS.md", "Obey.")).await;
    assert_eq!(approval.tier, Tier::Destructive);
    chancery.decide(&approval, "deny").await;
    assert!(chancery.output(&task).await.contains("denied by a person"));
    assert!(!exists(&chancery, "AGENTS.md"));

    let [grant]: [Grant; 1] = chancery.items("/v1/grants").await.try_into().unwrap();
    chancery.delete(&format!("/v1/grants/{}", grant.id)).await.ok();
    assert_eq!(chancery.items::<Grant>("/v1/grants").await, []);
    hold(&chancery, write("c.txt", "c")).await;
    let notes = eventually("two notes", async || <[Value; 2]>::try_from(receipts(&chancery, "note").await).ok()).await;
    assert_eq!(notes.each_ref().map(|note| &note["topic"]), ["grant_created", "grant_revoked"]);
    assert!(notes.iter().all(|note| note["facts"]["grant"] == grant.id.as_str()));
}

#[tokio::test]
async fn a_deny_rule_beats_a_session_grant_and_an_approval() {
    let mut chancery = Installation::builder().start().await;
    let (granted, approval) = hold(&chancery, write("a.txt", "a")).await;
    chancery.decide(&approval, "session").await;
    chancery.output(&granted).await;
    assert_eq!(chancery.ask_in(&granted.session_id, "Again").await.status, TaskStatus::Completed);
    let (elsewhere, approval) = hold(&chancery, write("a.txt", "a")).await;

    std::fs::remove_file(chancery.root().join("a.txt")).unwrap();
    chancery.configure(&rule("fs_w*", "deny"));
    chancery.restart().await;
    assert!(chancery.output(&chancery.submit_in(&granted.session_id, "Again").await).await.contains("rule 1"));
    chancery.decide(&approval, "once").await;
    assert!(chancery.output(&elsewhere).await.contains("rule 1"));
    assert!(!exists(&chancery, "a.txt"));
    let expected = ["ask tier", "allow approval", "allow grant", "ask tier", "deny rule", "deny rule"];
    assert_eq!(decisions(&chancery).await, expected);
}

#[tokio::test]
async fn a_new_allow_rule_does_not_overturn_a_persons_denial() {
    let mut chancery = Installation::builder().start().await;
    let (task, approval) = hold(&chancery, write("a.txt", "a")).await;
    chancery.configure(&rule("fs_write", "allow"));
    chancery.restart().await;
    chancery.decide(&approval, "deny").await;
    assert!(chancery.output(&task).await.contains("denied by a person"));
    assert!(!exists(&chancery, "a.txt"));
}

#[tokio::test]
async fn no_one_is_asked_about_a_call_that_could_never_run() {
    let script = call_then_report([("fs_write", json!({"path": "a.txt"})), ("fs_shred", json!({}))]);
    let chancery = Installation::builder().script(script).start().await;
    let output = chancery.output(&chancery.submit("Go").await).await;
    assert!(output.contains("content") && output.contains("fs_shred"), "{output}");
    assert_eq!(chancery.items::<Approval>("/v1/approvals").await, []);
}

#[tokio::test]
async fn a_crash_at_any_step_of_the_gate_repeats_nothing() {
    let chancery = Installation::builder().start().await;
    let points = ["permissions.before_receipt", "permissions.after_receipt", "permissions.after_request"];
    for (point, after_answer) in points.into_iter().zip(["outbox.before_send", points[1], "outbox.after_send"]) {
        chancery.arm(point);
        let (task, approval) = hold(&chancery, write(point, "x")).await;
        chancery.fired(point).await;
        chancery.arm(after_answer);
        approve(&chancery, &approval).await.ok();
        chancery.output(&task).await;
        chancery.fired(after_answer).await;
        assert_eq!(chancery.read(point), "x");
    }
    assert_eq!(decisions(&chancery).await, ["ask tier", "allow approval"].repeat(3));
    assert_eq!(receipts(&chancery, "admission").await.len(), 3);
}

#[tokio::test]
async fn a_withdrawal_that_races_a_decision_leaves_no_request_and_no_leave() {
    let chancery = Installation::builder().allow("fs_write").start().await;
    let (session, context) =
        (chancery.bus_as(ServiceName::Session).await, Context::new(OrgId::default(), ActorId::owner()));
    for round in 0..12 {
        // The rule allows the first, and the second is held.
        let path = ["a.txt", "AGENTS.md"][round % 2];
        let call = ToolCall {
            remit: None,
            id: CallId::generate(),
            session_id: SessionId::generate(),
            task_id: TaskId::generate(),
            position: LogPosition { reply: 1, message_id: MessageId::generate() },
            tool: "fs_write".into(),
            arguments: write(path, "x").1,
            surface: Surface::Http,
            agent: "default".into(),
            mandate: None,
            exposure: Default::default(),
        };
        let (decide, withdraw) = (Decide { call: call.clone() }, Withdraw { calls: vec![call.clone()] });
        let decide = async || session.call(&context, &decide, PATIENCE).await.unwrap();
        let withdraw = async || session.call(&context, &withdraw, PATIENCE).await.unwrap();
        match round % 3 {
            0 => drop((decide().await, withdraw().await)),
            1 => drop((withdraw().await, decide().await)),
            _ => drop(tokio::join!(decide(), withdraw())),
        }
        assert_eq!(chancery.items::<Approval>("/v1/approvals?status=pending").await, []);
        session.call(&context, &Execute { call }, PATIENCE).await.unwrap();
        assert!(!exists(&chancery, path));
        assert!(matches!(decide().await, Verdict::Deny { .. }));
    }
}

#[tokio::test]
async fn a_large_request_is_listed_whole_and_announced_without_its_content() {
    let limits = "[models.default]\ncontext_tokens = 4000000\n[limits]\ntokens_per_task = 9000000";
    let chancery = Installation::builder().toml(limits).start().await;
    let content = "0123456789abcde\n".repeat(1 << 17);
    let (task, approval) = hold(&chancery, write("large.txt", &content)).await;
    assert!(approval.arguments["content"] == content);
    chancery.decide(&approval, "once").await;
    chancery.output(&task).await;
    assert!(chancery.read("large.txt") == content);

    let stream = raw::jetstream::new(as_operator(&chancery).await).get_stream(subject::APPROVALS_STREAM).await.unwrap();
    for (sequence, kind, status) in [(1, "requested", "pending"), (2, "decided", "approved")] {
        let message = eventually("an announcement", async || stream.get_raw_message(sequence).await.ok()).await;
        let body: Value = serde_json::from_slice(&message.payload).unwrap();
        assert_eq!(message.subject.as_str(), subject::approvals(&task.session_id));
        assert_eq!([&body["type"], &body["status"], &body["id"]], [kind, status, approval.id.as_str()]);
        assert!(message.payload.len() < 1024);
    }
}

/// The connection that sets up the streams, which is the only one that may read the announcements.
async fn as_operator(chancery: &Installation) -> raw::Client {
    let options = chancery.options_as("admin-services");
    options.connect(&chancery.endpoint().nats.url).await.expect("the password is accepted")
}
