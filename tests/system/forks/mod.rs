//! Forks that a person makes, retries, exports, and the fork that a long conversation makes by itself.

mod browser;
mod export;
pub(crate) mod moving;
mod retry;

use chancery_tests::{Builder, Installation, ModelRequest, Response, call_then_report, echo, eventually, run, say};
use reqwest::Method;
use schemas::{
    ServiceName, SessionId,
    artifact::{Artifact, TaskArtifact},
    message::{Message, Role},
    session::{SessionSummary, Transcript},
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

pub(crate) async fn keyed(chancery: &Installation, path: &str, key: &str, body: Value) -> Response {
    Response::of(chancery.request(Method::POST, path).header("idempotency-key", key).json(&body)).await
}

pub(crate) async fn fork(chancery: &Installation, session: &SessionId, body: Value) -> SessionId {
    chancery.post(&format!("/v1/sessions/{session}/fork"), body).await.parse::<SessionSummary>().id
}

async fn transcript(chancery: &Installation, session: &SessionId) -> Transcript {
    chancery.get(&format!("/v1/sessions/{session}")).await.parse()
}

async fn upload(chancery: &Installation, name: &str, content: &'static str) -> Artifact {
    Response::of(chancery.request(Method::POST, &format!("/v1/artifacts?name={name}")).body(content)).await.parse()
}

/// With a second model, `other`.
fn two_models() -> Builder {
    Installation::builder().toml("[models.other]\nprovider = \"openai\"\nbase_url = \"{model}\"\nmodel = \"second\"")
}

/// The scripted model refuses a history in which a call lacks its result.
#[tokio::test]
async fn a_fork_at_any_message_has_a_valid_history_and_leaves_its_origin_alone() {
    let reads = ["a.txt", "b.txt"].map(|path| ("fs_read", json!({"path": path})));
    let builder = Installation::builder().file("a.txt", "alpha").file("b.txt", "beta");
    let chancery = builder.script(call_then_report(reads)).start().await;
    let session = chancery.ask("one").await.session_id;
    chancery.model.set_script(echo);
    chancery.ask_in(&session, "two").await;
    let whole = transcript(&chancery, &session).await;
    assert_eq!(whole.messages.len(), 6);

    let copy = fork(&chancery, &session, json!({})).await;
    // A fork that stops before an answer gains a note which says so.
    for (at, kept, length) in [(0, 0, 0), (1, 1, 2), (2, 3, 4), (3, 3, 4), (4, 4, 4), (5, 5, 6), (6, 6, 6)] {
        for source in [&session, &copy] {
            let id = fork(&chancery, source, json!({"at": at})).await;
            let messages = transcript(&chancery, &id).await.messages;
            assert_eq!((&messages[..kept], messages.len()), (&whole.messages[..kept], length), "at {at}");
            assert_eq!(chancery.ask_in(&id, "next").await.output.as_deref(), Some("next"));
            let sent = chancery.model.last_request();
            assert_eq!(sent.texts("user").contains(&"two".to_owned()), at >= 5);
            assert_eq!(
                sent.texts("tool").iter().filter(|text| text.starts_with("<untrusted")).count(),
                2 * usize::from(at >= 2)
            );
            assert_eq!(transcript(&chancery, &id).await.messages.last().map(Message::is_tainted), Some(at >= 2));
        }
    }
    assert_eq!(transcript(&chancery, &session).await, whole);
    let path = format!("/v1/sessions/{session}/fork");
    assert!(chancery.post(&path, json!({"at": 7})).await.problem(400, "invalid_request").contains("has 6 messages"));
    for body in [json!({"at": -1}), json!({"at": u64::MAX}), json!({"message": 1})] {
        chancery.post(&path, body).await.problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn a_fork_has_no_grant_or_open_call_of_its_origin_but_has_its_files() {
    let write = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    let chancery = Installation::builder().script(write).start().await;
    let (early, late) = (upload(&chancery, "early.txt", "quince").await, upload(&chancery, "late.txt", "fig").await);
    let task: Task = chancery.post("/v1/tasks", json!({"prompt": "Write", "attachments": [early.id]})).await.parse();
    let ([approval], session) = (chancery.pending().await, &task.session_id);
    chancery.reaches(&task, TaskStatus::AwaitingApproval).await;
    let while_held = fork(&chancery, session, json!({})).await;
    chancery.decide(&approval, "session").await;
    chancery.output(&task).await;
    let again = json!({"prompt": "Again", "session_id": session, "attachments": [late.id]});
    chancery.output(&chancery.post("/v1/tasks", again).await.parse()).await;

    let after_grant = fork(&chancery, session, json!({"at": 4})).await;
    let held = chancery.ask_in(&after_grant, "Write").await;
    assert_eq!(held.status, TaskStatus::AwaitingApproval);
    chancery.cancel(&held).await.ok();
    let files: Vec<TaskArtifact> = chancery.items(&format!("/v1/artifacts?session_id={after_grant}")).await;
    assert_eq!(Vec::from_iter(files.iter().map(|held| &held.artifact)), [&early]);

    chancery.model.set_script(call_then_report([("read_artifact", json!({"artifact": "early.txt"}))]));
    let grandchild = fork(&chancery, &while_held, json!({})).await;
    assert!(chancery.output(&chancery.submit_in(&grandchild, "Read").await).await.contains("quince"));
    assert!(chancery.model.last_request().texts("tool")[0].contains("may or may not have taken effect"));
}

#[tokio::test]
async fn a_key_makes_one_fork_or_retry_through_a_crash_and_a_rebuild() {
    let mut chancery = Installation::builder().start().await;
    let session = chancery.ask("one").await.session_id;
    let [forking, retrying] = ["fork", "retry"].map(|verb| format!("/v1/sessions/{session}/{verb}"));
    chancery.arm("session.after_fork");
    let made = eventually("the fork", async || {
        Some(keyed(&chancery, &forking, "k", json!({"at": 1})).await).filter(|reply| reply.status != 503)
    });
    let made: SessionSummary = made.await.parse();
    chancery.fired("session.after_fork").await;
    let (first, second) =
        tokio::join!(keyed(&chancery, &retrying, "k", json!({})), keyed(&chancery, &retrying, "k", json!({})));
    let retried = chancery.finished(&first.parse()).await;
    assert_eq!(second.parse::<Task>().id, retried.id);
    let listed: Vec<SessionSummary> = chancery.items("/v1/sessions").await;
    assert_eq!(listed.len(), 2);

    chancery.stop().await;
    chancery.remove_store(ServiceName::Session).await;
    chancery.start().await;
    let origins = |list: &[SessionSummary]| Vec::from_iter(list.iter().map(|one| (one.id.clone(), one.origin.clone())));
    let is_rebuilt = async || (origins(&chancery.items("/v1/sessions").await) == origins(&listed)).then_some(());
    eventually("the lists", is_rebuilt).await;
    assert_eq!(keyed(&chancery, &forking, "k", json!({"at": 1})).await.parse::<SessionSummary>(), made);
    assert_eq!(keyed(&chancery, &retrying, "k", json!({})).await.parse::<Task>(), retried);
    keyed(&chancery, &forking, "k", json!({"at": 2})).await.problem(409, "idempotency_conflict");
    keyed(&chancery, &retrying, "k", json!({"model": "default"})).await.problem(409, "idempotency_conflict");
    assert_eq!(chancery.model.requests().len(), 2);
}

#[tokio::test]
async fn another_organisations_session_is_not_found() {
    let chancery = Installation::builder().start().await;
    let task = chancery.ask("Ours").await;
    let acme = chancery.found("Acme").await;
    let stranger = async |method, path: &str, body: Value| Response::of(acme.request(method, path).json(&body)).await;
    assert_eq!(stranger(Method::GET, "/v1/sessions", json!({})).await.ok()["items"], json!([]));
    for (method, verb, body) in [
        (Method::POST, "fork", json!({})),
        (Method::POST, "retry", json!({})),
        (Method::POST, "retry", json!({"task_id": task.id})),
        (Method::GET, "export", json!({})),
    ] {
        stranger(method, &format!("/v1/sessions/{}/{verb}", task.session_id), body).await.problem(404, "not_found");
    }
    assert_eq!(chancery.items::<SessionSummary>("/v1/sessions").await.len(), 1);
}

#[tokio::test]
async fn a_subagents_session_is_left_out_of_the_list_and_can_still_be_read() {
    let delegate = call_then_report([("delegate", json!({"briefs": ["Help"]}))]);
    let script = move |request: &ModelRequest| if request.prompt() == "Help" { say("Done") } else { delegate(request) };
    let mut chancery = Installation::builder().allow("delegate").script(script).start().await;
    let parent = chancery.ask("Delegate").await;
    let tasks: Vec<Task> = chancery.items("/v1/tasks").await;
    let child = tasks.iter().find(|task| task.id != parent.id).unwrap();
    chancery.post(&format!("/v1/sessions/{}/retry", child.session_id), json!({})).await.problem(400, "invalid_request");
    for _ in 0..2 {
        let path = format!("/v1/sessions/{}", child.session_id);
        let read =
            eventually("the child", async || Some(chancery.get(&path).await).filter(|reply| reply.status == 200));
        assert_eq!(read.await.parse::<Transcript>().session.parent_task.as_ref(), Some(&parent.id));
        let listed = eventually("the list", async || {
            Some(chancery.items::<SessionSummary>("/v1/sessions").await).filter(|listed| !listed.is_empty())
        });
        assert_eq!(
            Vec::from_iter(listed.await.into_iter().map(|one| one.id)),
            std::slice::from_ref(&parent.session_id)
        );
        chancery.stop().await;
        chancery.remove_store(ServiceName::Session).await;
        chancery.start().await;
    }
}

#[tokio::test]
async fn the_command_line_and_its_chat_fork_retry_and_export() {
    let chancery = two_models().start().await;
    chancery.model.set_script(|request| say(&format!("{} from {}", request.prompt(), request.body["model"])));
    let lines = b"one\n/retry other\ntwo\n/fork 3\nthree\n/export saved.json\n";
    let chat = run(&mut chancery.command(&["chat"]), lines).await;
    assert!(chat.stderr.contains("a fork of") && chat.clone().ok().contains("one from \"second\""), "{chat:?}");
    assert_eq!(chancery.model.last_request().texts("user"), ["one", "three"]);
    let saved: Value = serde_json::from_slice(&std::fs::read(chancery.home().join("saved.json")).unwrap()).unwrap();
    let id = saved["session"]["origin"]["session_id"].as_str().unwrap();
    let refused = chancery.cli(&["sessions", "export", id, "-o", "saved.json"]).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("exists"), "{refused:?}");

    assert!(chancery.cli(&["sessions", "show", id]).await.ok().contains("#4\n> two"));
    assert!(chancery.cli(&["sessions", "retry", id, "-m", "other"]).await.ok().contains("two from \"second\""));
    let copy = chancery.cli(&["sessions", "fork", id, "--at", "2"]).await.ok();
    let roles = transcript(&chancery, &copy.trim().parse().unwrap()).await.messages.into_iter().map(|one| one.role);
    assert_eq!(Vec::from_iter(roles), [Role::User, Role::Assistant]);
    assert!(chancery.cli(&["sessions", "export", id]).await.ok().starts_with("# one\n"));
    assert_eq!(chancery.cli(&["sessions", "export", id, "--json"]).await.json()["session"]["id"], id);
}
