//! Editing a held call's arguments, over the API and the command line.

use chancery_tests::{Installation, PATIENCE, Response, call_then_report, eventually};
use schemas::{
    ActorId, CallId, Context, MessageId, OrgId, ServiceName, SessionId, TaskId,
    call::{LogPosition, Tier, ToolCall},
    permissions::{Approval, ApprovalStatus, Decide, Verdict, Withdraw},
    task::{Surface, Task, TaskStatus},
    tools::Execute,
};
use serde_json::{Value, json};

pub(crate) fn file(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

/// Starts a task that writes a file, and waits until that call is held.
pub(crate) async fn hold(chancery: &Installation, arguments: Value) -> (Task, Approval) {
    chancery.model.set_script(call_then_report([("fs_write", arguments)]));
    let task = chancery.ask("Go").await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval, "{task:?}");
    let [approval] = chancery.pending().await;
    (task, approval)
}

pub(crate) async fn edit(chancery: &Installation, approval: &Approval, decision: &str, arguments: Value) -> Response {
    chancery
        .post(&format!("/v1/approvals/{}", approval.id), json!({"decision": decision, "arguments": arguments}))
        .await
}

/// Waits for a note with this topic, and returns all that have it.
pub(crate) async fn notes(chancery: &Installation, topic: &str) -> Vec<Value> {
    let probe = async || {
        let payloads = chancery.export().await.lines().into_iter().map(|mut line| line["payload"].take());
        Some(payloads.filter(|payload| payload["topic"] == topic).collect::<Vec<_>>()).filter(|notes| !notes.is_empty())
    };
    eventually(topic, probe).await
}

fn files(chancery: &Installation) -> Vec<String> {
    let entries = chancery.root().read_dir().expect("the root exists");
    entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

#[tokio::test]
async fn an_edit_runs_as_a_new_call_and_its_grant_covers_only_that() {
    let chancery = Installation::builder().start().await;
    let (task, held) = hold(&chancery, file("a.txt", "x")).await;
    for (decision, arguments, cause) in [
        ("once", json!({"path": "b.txt"}), "content"),
        ("once", file("../b.txt", "x"), "could not run"),
        ("once", json!("b.txt"), "map"),
        ("deny", file("b.txt", "x"), "goes only with"),
    ] {
        let refusal = edit(&chancery, &held, decision, arguments).await;
        assert!(refusal.problem(400, "invalid_request").contains(cause), "{}", refusal.text);
    }
    let preview = chancery.cli(&["approvals", "show", held.id.as_str(), "--set", "content=new"]).await.ok();
    assert!(preview.contains("+new"), "{preview}");
    assert_eq!(chancery.pending::<1>().await[0], held);

    let approve = ["approvals", "approve", held.id.as_str(), "--for", "session", "--set", "path=b.txt", "--json"];
    let new: Approval = serde_json::from_value(chancery.cli(&approve).await.json()).unwrap();
    assert_eq!((new.status, new.replaces.as_ref()), (ApprovalStatus::Approved, Some(&held.id)));
    chancery.output(&task).await;
    assert_eq!(files(&chancery), ["b.txt"]);
    let told = chancery.model.last_request().tool_results().concat();
    assert!(told.starts_with("A person changed the arguments") && told.contains("- path: \"b.txt\""), "{told}");
    edit(&chancery, &held, "once", file("c.txt", "x")).await.problem(409, "already_decided");

    let export = chancery.verified_export().await;
    let story =
        |kind| export.about(&task, kind).into_iter().map(|it| json!([it["call"], it["decision"]])).collect::<Vec<_>>();
    let (old_id, new_id) = (&held.call_id, &new.call_id);
    assert_eq!(story("decision"), [json!([old_id, "ask"]), json!([old_id, "deny"]), json!([new_id, "allow"])]);
    assert_eq!(story("admission"), [json!([new_id, null])]);
    assert_eq!(notes(&chancery, "call_edited").await[0]["facts"]["replacement"], new_id.as_str());

    for (path, status) in [("b.txt", TaskStatus::Completed), ("a.txt", TaskStatus::AwaitingApproval)] {
        chancery.model.set_script(call_then_report([("fs_write", file(path, "x"))]));
        assert_eq!(chancery.ask_in(&task.session_id, "Again").await.status, status);
    }
}

#[tokio::test]
async fn an_edit_that_raises_the_tier_is_asked_about_again_and_grants_nothing() {
    let chancery = Installation::builder().start().await;
    let (task, held) = hold(&chancery, file("a.txt", "x")).await;
    let raised: Approval = edit(&chancery, &held, "always", file("AGENTS.md", "x")).await.parse();
    assert_eq!((raised.status, raised.tier), (ApprovalStatus::Pending, Tier::Destructive));
    assert_eq!(chancery.reaches(&task, TaskStatus::AwaitingApproval).await.id, raised.task_id);
    assert!(files(&chancery).is_empty() && chancery.items::<Value>("/v1/grants").await.is_empty());

    edit(&chancery, &raised, "once", file("AGENTS.md", "y")).await.ok();
    chancery.output(&task).await;
    assert_eq!((files(&chancery), chancery.read("AGENTS.md")), (vec!["AGENTS.md".into()], "y".into()));
}

#[tokio::test]
async fn an_edit_runs_once_through_crashes() {
    let chancery = Installation::builder().start().await;
    for point in ["permissions.after_receipt", "outbox.after_send", "session.after_allow"] {
        let (task, held) = hold(&chancery, file("a.txt", "x")).await;
        chancery.arm(point);
        edit(&chancery, &held, "once", file("b.txt", point)).await.ok();
        chancery.output(&task).await;
        chancery.fired(point).await;
        assert_eq!((files(&chancery), chancery.read("b.txt")), (vec!["b.txt".into()], point.into()));
        assert_eq!(chancery.verified_export().await.about(&task, "admission").len(), 1);
    }
}

#[tokio::test]
async fn a_session_can_spend_an_edit_on_nothing_else_and_withdraws_it_unawares() {
    let chancery = Installation::builder().start().await;
    let (session, context) =
        (chancery.bus_as(ServiceName::Session).await, Context::new(OrgId::default(), ActorId::owner()));
    let decide =
        async |call: &ToolCall| session.call(&context, &Decide { call: call.clone() }, PATIENCE).await.unwrap();
    let edited = async || {
        let call = ToolCall {
            remit: None,
            id: CallId::generate(),
            session_id: SessionId::generate(),
            task_id: TaskId::generate(),
            position: LogPosition { reply: 1, message_id: MessageId::generate() },
            tool: "fs_write".into(),
            arguments: file("a.txt", "x"),
            surface: Surface::Http,
            agent: "default".into(),
            mandate: None,
            exposure: Default::default(),
        };
        decide(&call).await;
        let [held] = chancery.pending().await;
        let new: Approval = edit(&chancery, &held, "once", file("b.txt", "x")).await.parse();
        (ToolCall { id: new.call_id, arguments: new.arguments, ..call.clone() }, call)
    };

    let (new, old) = edited().await;
    assert!(matches!(decide(&old).await, Verdict::Edited(edit) if edit.replacement == new.id));
    let other = ToolCall { arguments: file("c.txt", "x"), ..new };
    let (withdrawn, cancelled) = edited().await;
    session.call(&context, &Withdraw { calls: vec![cancelled] }, PATIENCE).await.unwrap();
    for call in [old, other, withdrawn] {
        assert_ne!(decide(&call).await, Verdict::Allow);
        session.call(&context, &Execute { call }, PATIENCE).await.unwrap();
    }
    assert_eq!(files(&chancery), [""; 0]);
}
