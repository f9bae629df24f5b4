//! The outside authority, played by a server of the test's own.

use axum::{Json, Router, http::StatusCode, response::IntoResponse, routing::post};
use schemas::task::TaskStatus;
use serde_json::{Value, json};

use super::{decision, installation, read};
use crate::{teams::write, web::site::Site};

/// It answers as the call's path tells it to.
async fn rule_on(Json(question): Json<Value>) -> impl IntoResponse {
    match question["arguments"]["path"].as_str().unwrap() {
        "broken" => StatusCode::BAD_GATEWAY.into_response(),
        "silent" => std::future::pending().await,
        word => Json(json!({"decision": word, "reason": "as told"})).into_response(),
    }
}

#[tokio::test]
async fn the_authority_only_narrows_and_its_silence_refuses() {
    let site = Site::start(Router::new().route("/decide", post(rule_on))).await;
    let settings = format!(
        "[authority]\nurl = '{}?key=k'\ntoken_env = 'AUTHORITY_TOKEN'\ntimeout_seconds = 5",
        site.url("/decide")
    );
    let builder = installation().toml(&settings).env("AUTHORITY_TOKEN", "t0ken").rule("fs_list", "deny");
    let chancery = builder.file("ask", "a").start().await;
    for (prompt, outcome) in [
        (read("allow"), ["allow", "tier:read"]),
        (write("allow", "a"), ["ask", "tier:write"]),
        (crate::teams::order("fs_list", json!({"path": "allow"})), ["deny", "rule:1"]),
        (read("deny"), ["deny", "authority"]),
        (read("maybe"), ["deny", "authority:unreachable"]),
        (read("broken"), ["deny", "authority:unreachable"]),
        (read("silent"), ["deny", "authority:unreachable"]),
        (read("ask"), ["ask", "authority"]),
    ] {
        let made = decision(&chancery, &chancery.ask(&prompt).await).await;
        assert_eq!([&made["decision"], &made["basis"]], outcome, "{prompt}");
    }
    let [held, _] = chancery.pending().await;
    assert!(held.reason.contains("as told"), "{}", held.reason);
    chancery.decide(&held, "once").await;
    let task = chancery.get(&format!("/v1/tasks/{}", held.task_id)).await.parse();
    chancery.reaches(&task, TaskStatus::Completed).await;

    assert!(
        site.visits()
            .iter()
            .all(|visit| visit.headers["authorization"] == "Bearer t0ken" && !visit.body.contains("fs_list"))
    );
    assert_eq!(chancery.verified_export().await.lines()[0]["payload"]["authority"], site.url("/decide"));
}
