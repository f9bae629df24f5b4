//! Labels, ceilings, and limits on models and hosts.

use axum::{Router, response::Redirect, routing::get};
use chancery_tests::{ModelRequest, Response, say, status};
use reqwest::Method;
use schemas::{
    artifact::Artifact,
    task::{Task, TaskStatus},
};
use serde_json::json;

use super::{decision, failure, follow, installation, read, save, say_to};
use crate::{
    forks::moving,
    teams::{answer, order, start, write},
    web::site::Site,
};

const LOCAL: &str = "[models.local]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'local'";
const OVERFLOW: &str = r#"{"error":{"code":"context_length_exceeded","message":"maximum context length"}}"#;

fn ceiling(destination: &str, label: &str, above: &str) -> String {
    format!("[[ceilings]]\n{destination}\nlabel = '{label}'\nabove = '{above}'\n")
}

#[tokio::test]
async fn a_label_comes_with_a_prompt_a_file_or_a_tool_and_outlasts_a_summary_and_a_restart() {
    let script = |request: &ModelRequest| match &*request.prompt() {
        _ if request.system().starts_with("Summarise") => say("Nothing much."),
        "Overflow" if !request.texts("user")[0].contains("Nothing much") => status(400, OVERFLOW),
        _ => follow(request),
    };
    let mut chancery = installation().script(script).allow("fs_write").start().await;
    save(&chancery, "labels", "org", "labels", "order = ['public', 'internal', 'legal', 'confidential', 'restricted']")
        .await;
    save(
        &chancery,
        "walls",
        "org",
        "perimeter",
        &format!("tools.fs_list = 'legal'\n{}", ceiling("tool = 'fs_write'", "internal", "deny")),
    )
    .await;
    let upload = |label| {
        Response::of(chancery.request(Method::POST, &format!("/v1/artifacts?name=a.txt&label={label}")).body("a"))
    };
    upload("nonsense").await.problem(400, "invalid_request");
    let file: Artifact = upload("Restricted").await.parse();
    chancery.post("/v1/tasks", json!({"prompt": "Hi", "label": "nonsense"})).await.problem(400, "invalid_request");

    let mut sessions = Vec::new();
    for (task, label) in [
        (json!({"prompt": "Hi", "label": "public"}), "public"),
        (json!({"prompt": "Hi", "label": "confidential"}), "confidential"),
        (json!({"prompt": "Hi", "attachments": [file.id]}), "restricted"),
        (json!({"prompt": order("fs_list", json!({}))}), "legal"),
    ] {
        let task = start(&chancery, task).await;
        assert_eq!(task.labels, [label.to_owned()].into());
        chancery.output(&chancery.submit_in(&task.session_id, "Overflow").await).await;
        sessions.push((task.session_id, label));
    }
    chancery.restart().await;
    for (session, label) in sessions {
        let told = answer(&chancery, json!({"prompt": write("out.txt", "x"), "session_id": session})).await;
        assert!(chancery.model.last_request().texts("user")[0].contains("Nothing much"));
        assert_eq!(
            told.contains(&format!("has {label} content, and the ceiling of fs_write")),
            label != "public",
            "{told}"
        );
    }
}

#[tokio::test]
async fn a_model_above_its_ceiling_is_passed_over_asked_about_or_refused() {
    let routing = "[routing]\nsmart = ['default', 'local']";
    let mut chancery =
        installation().toml(LOCAL).toml(routing).file("hr/pay.txt", "payroll").file("vault/key", "key").start().await;
    let walls = |above| {
        format!(
            "folders = {{ hr = 'confidential', vault = 'restricted' }}\n{}",
            ceiling("model = 'default'", "internal", above)
        )
    };
    let leaks = |chancery: &chancery_tests::Installation| {
        let requests = chancery.model.requests();
        requests
            .iter()
            .filter(|it| {
                it.body["model"] != "local" && it.tool_results().iter().any(|result| result.contains("payroll"))
            })
            .count()
    };
    save(&chancery, "walls", "org", "perimeter", &walls("deny")).await;
    assert!(answer(&chancery, json!({"prompt": read("hr/pay.txt"), "model": "smart"})).await.contains("payroll"));
    let refused = failure(&chancery, &chancery.submit(&read("hr/pay.txt")).await, "model_forbidden").await;
    assert!(refused.contains("the ceiling of the model default is internal (policy:org/walls@1#1)"), "{refused}");

    save(&chancery, "walls", "org", "perimeter", &walls("ask")).await;
    let (denied, cancelled) = (chancery.ask(&read("hr/pay.txt")).await, chancery.ask(&read("hr/pay.txt")).await);
    chancery.cancel(&cancelled).await.ok();
    let [held] = chancery.pending().await;
    assert_eq!((&*held.tool, denied.status), ("model:default", TaskStatus::AwaitingApproval));
    assert!(chancery.page(&format!("/chat/{}", denied.session_id)).await.text.contains(held.id.as_str()));
    chancery.decide(&held, "deny").await;
    failure(&chancery, &denied, "model_forbidden").await;
    let task = chancery.ask(&read("hr/pay.txt")).await;
    assert_eq!(leaks(&chancery), 0);

    chancery.restart().await;
    chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    assert!(chancery.output(&task).await.contains("payroll"));
    assert_eq!(chancery.ask_in(&task.session_id, "Again").await.status, TaskStatus::Completed);
    let higher: Task = chancery.ask_in(&task.session_id, &read("vault/key")).await;
    assert_eq!(decision(&chancery, &higher).await["label"], "restricted");
    assert_eq!(higher.status, TaskStatus::AwaitingApproval);

    let saved = save(&chancery, "models", "org", "models", "allow = ['local', 'lokal']").await;
    assert!(saved.warnings[0].message.contains("`lokal` matches no model"));
    failure(&chancery, &chancery.submit("Hi").await, "model_forbidden").await;
    assert_eq!(answer(&chancery, json!({"prompt": "Hi", "model": "smart"})).await, "Hi");
    chancery.verified_export().await;
}

#[tokio::test]
async fn a_forbidden_host_is_reached_neither_directly_nor_by_a_redirect_or_a_command() {
    let far = Site::start(Router::new().fallback(async || "far")).await;
    let by_name = format!("http://LocalHost:{}/", far.address.port());
    let target = by_name.clone();
    let near = Site::start(Router::new().route("/", get(async move || Redirect::to(&target)))).await;
    let settings = format!(
        "[web]\nallow = ['{}', 'localhost:{}']\n[sandbox]\nnetwork_agents = ['default']",
        near.address,
        far.address.port()
    );
    let chancery = installation().toml(&settings).start().await;
    let fetch = async |url: &str| say_to(&chancery, &order("web_fetch", json!({ "url": url }))).await;
    assert!(fetch(&near.url("/")).await.contains("far"));

    for limit in ["deny = ['LOCALHOST.']", "allow = ['127.*']"] {
        save(&chancery, "hosts", "org", "hosts", limit).await;
        for url in [&by_name, &near.url("/")] {
            assert!(fetch(url).await.contains("forbids the host localhost"), "{limit}, {url}");
        }
        let online = order("shell", json!({"command": "true", "network": true}));
        assert!(say_to(&chancery, &online).await.contains("could reach any"));
    }
    chancery.delete("/v1/policies/hosts").await.ok();
    save(&chancery, "walls", "org", "perimeter", &ceiling("host = 'localhost'", "public", "ask")).await;
    assert!(fetch(&near.url("/")).await.contains("the ceiling of localhost is public"));
    assert_eq!((near.visits().len(), far.visits().len()), (4, 1));
}

#[tokio::test]
async fn reading_the_attachment_of_a_queued_task_brings_its_label() {
    let chancery = installation().start().await;
    let upload = chancery.request(Method::POST, "/v1/artifacts?name=a.txt&label=restricted").body("quince");
    let file: Artifact = Response::of(upload).await.parse();
    let reader = chancery.ask(&(write("pause.txt", "x") + &order("read_artifact", json!({"artifact": "a.txt"})))).await;
    let behind = json!({"prompt": "Hi", "session_id": reader.session_id, "attachments": [file.id]});
    chancery.post("/v1/tasks", behind).await.parse::<Task>();
    chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    assert!(chancery.output(&reader).await.contains("quince"));
    assert_eq!(chancery.task(&reader).await.labels, ["restricted".to_owned()].into());
}

#[tokio::test]
async fn a_summary_asks_leave_to_use_its_model_and_is_then_written() {
    let chancery = moving::builder().start().await;
    let session = chancery.ask(&moving::long("one")).await.session_id;
    save(&chancery, "walls", "org", "perimeter", &ceiling("model = '*'", "public", "ask")).await;
    let task = chancery.ask_in(&session, &moving::long("two")).await;
    assert!(!chancery.model.requests().iter().any(moving::is_summary));
    chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    let summarised = async || chancery.model.requests().into_iter().find(moving::is_summary);
    chancery_tests::eventually("the summary", summarised).await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval);
}

#[tokio::test]
async fn the_gate_counts_an_absolute_folder_only_in_the_root_that_holds_it() {
    let chancery = installation().start().await;
    for name in ["Lab", "Shop"] {
        chancery.post("/v1/workspaces", json!({ "name": name })).await.ok();
    }
    let folder = chancery.data().canonicalize().unwrap().join("roots/default/workspaces/lab/hr");
    save(&chancery, "walls", "org", "perimeter", &format!("folders.{folder:?} = 'restricted'")).await;
    for (workspace, label) in [("lab", "restricted"), ("shop", "internal")] {
        let call = json!({"tool": "shell", "arguments": {"command": "true"}, "workspace": workspace});
        assert_eq!(chancery.post("/v1/policy/explain", call).await.ok()["label"], label);
    }
}
