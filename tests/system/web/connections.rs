//! `http_request`.

use std::fs;

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::Redirect,
    routing::{any, get},
};
use chancery_tests::{Installation, until};
use schemas::call::Tier;
use serde_json::{Value, json};

use super::{check, site::Site, submit};

const SECRET: &str = "tok/en+0123456789";

fn request(connection: &str, method: &str, path: &str) -> Value {
    json!({"connection": connection, "method": method, "path": path})
}

#[tokio::test]
async fn the_secret_reaches_its_server_and_no_one_else() {
    let elsewhere = Site::start(Router::new()).await;
    let echo = async |request: Request| {
        let said = format!("{} {:?}", request.uri(), request.headers());
        (StatusCode::UNAUTHORIZED, [("link", said.clone()), ("set-cookie", "session=crumb".into())], said)
    };
    let away = Redirect::temporary(&elsewhere.url(&format!("/?key={SECRET}")));
    let site = Site::start(Router::new().route("/v1/away", get(away)).fallback(echo)).await;
    let connection =
        |name: &str, rest: &str| format!("[connections.{name}]\nbase_url = '{}'\n{rest}\n", site.url("/v1"));
    let mut chancery = Installation::builder().env("API_TOKEN", SECRET).prepare().await;
    let key_file = chancery.root().join("key");
    fs::write(&key_file, format!("\u{feff}{SECRET}\r\n")).unwrap();
    let connections = [
        connection("bearer", "secret_env = 'API_TOKEN'\nheaders = { X-Version = '2' }\ndescription = 'Orders.'"),
        connection("basic", "secret_env = 'API_TOKEN'\nauth = { basic = 'me' }"),
        connection("header", &format!("secret_file = {key_file:?}\nauth = {{ header = 'X-Key' }}")),
        connection("query", "secret_env = 'API_TOKEN'\nauth = { query = 'key' }"),
    ];
    chancery.configure(&connections.concat());
    chancery.start().await;

    let cases = [
        (request("bearer", "GET", "bearer"), "Bearer [secret]"),
        (request("basic", "GET", "basic"), "Basic [secret]"),
        (request("header", "GET", "header"), r#""x-key": "[secret]""#),
        (request("query", "GET", "query?key=mine&a=1"), "/v1/query?a=1&key=[secret]"),
        (request("bearer", "GET", "away"), &format!("307 Temporary Redirect\nlocation: {}", elsewhere.url("/"))),
        (request("bearer", "GET", &elsewhere.url("/v1/a")), "must stay below"),
        (request("bearer", "POST", "a"), "does not allow POST, only GET"),
        (request("other", "GET", "a"), "only [basic, bearer, header, query]"),
    ];
    check(&chancery, "http_request", &cases).await;
    let offered = chancery.model.last_request().body["tools"].to_string();
    assert!(offered.contains(&format!("bearer: {} (GET) Orders.", site.url("/v1"))), "{offered}");
    check(&chancery, "web_fetch", &[(json!({"url": site.url("/v1/a")}), "out of reach")]).await;
    let read = check(&chancery, "fs_read", &[(json!({"path": "key"}), "cannot read")]).await;

    let visits = site.visits();
    let visit = |name: &str| visits.iter().find(|visit| visit.uri.path().ends_with(name)).unwrap();
    assert_eq!(visit("bearer").headers["authorization"], format!("Bearer {SECRET}"));
    assert_eq!(visit("bearer").headers["x-version"], "2");
    assert_eq!(visit("basic").headers["authorization"], "Basic bWU6dG9rL2VuKzAxMjM0NTY3ODk=");
    assert_eq!(visit("header").headers["x-key"], SECRET);
    assert_eq!(visit("query").uri.query(), Some("a=1&key=tok%2Fen%2B0123456789"));
    assert_eq!((visits.len(), elsewhere.visits().len()), (5, 0));

    let prompts: String = chancery.model.requests().iter().map(|request| request.body.to_string()).collect();
    for text in [prompts, read.concat(), chancery.log(), chancery.export().await.receipts] {
        assert!(["0123456789", "bWU6dG9r", "crumb"].iter().all(|piece| !text.contains(piece)), "{text}");
    }
    for service in ["tools", "llm", "session", "nats"] {
        let variables = fs::read_to_string(format!("/proc/{}/environ", chancery.process(service).await.pid)).unwrap();
        assert_eq!(variables.contains(SECRET), service == "tools", "{service}");
    }
}

#[tokio::test]
async fn a_write_waits_for_leave_and_is_sent_once() {
    let routes = Router::new()
        .route("/orders", any((StatusCode::CREATED, r#"{"id": 7}"#)))
        .route("/stuck", any(std::future::pending::<()>));
    let site = Site::start(routes).await;
    let shop = format!("[connections.shop]\nbase_url = '{}'\nmethods = ['post', 'DELETE']", site.url(""));
    let chancery = Installation::builder().toml(&shop).start().await;

    let order = json!({"connection": "shop", "method": "POST", "path": "/orders", "body": r#"{"tea": 2}"#});
    let task = submit(&chancery, "http_request", [order, request("shop", "DELETE", "orders")]).await;
    let mut held = chancery.pending::<2>().await;
    held.sort_by_key(|approval| approval.tier);
    assert_eq!(held.each_ref().map(|approval| approval.tier), [Tier::Write, Tier::Destructive]);
    assert!(site.visits().is_empty());
    chancery.decide(&held[0], "once").await;
    chancery.decide(&held[1], "deny").await;
    let output = chancery.output(&task).await;
    assert!(output.contains("201 Created") && output.contains(r#"{"id": 7}"#), "{output}");
    let [visit] = site.visits().try_into().unwrap();
    assert_eq!((visit.method.as_str(), visit.body.as_str()), ("POST", r#"{"tea": 2}"#));
    assert_eq!(visit.headers["content-type"], "application/json");

    let task = submit(&chancery, "http_request", [request("shop", "POST", "stuck")]).await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    until("the request to arrive", || site.visits().len() == 2).await;
    chancery.kill("tools").await;
    chancery.reaches(&task, schemas::task::TaskStatus::NeedsReview).await;
    let [effect]: [Value; 1] = chancery.items("/v1/effects?status=unknown").await.try_into().unwrap();
    let [_, stuck] = site.visits().try_into().unwrap();
    assert_eq!(stuck.headers["idempotency-key"], effect["id"].as_str().unwrap());
}

#[tokio::test]
async fn a_write_that_gets_no_answer_goes_to_review_and_a_read_only_fails() {
    let site = Site::start(Router::new().fallback(std::future::pending::<()>)).await;
    let shop = format!("[connections.shop]\nbase_url = '{}'\nmethods = ['GET', 'POST']", site.url(""));
    let hurried = "[tools]\ntimeout_seconds = 1\n[[rules]]\ntool = 'http_request'\ndecision = 'allow'\nup_to = 'write'";
    let chancery = Installation::builder().toml(&shop).toml(hurried).start().await;
    check(&chancery, "http_request", &[(request("shop", "GET", "orders"), "1s")]).await;

    let task = submit(&chancery, "http_request", [request("shop", "POST", "orders")]).await;
    chancery.reaches(&task, schemas::task::TaskStatus::NeedsReview).await;
    assert_eq!(chancery.items::<Value>("/v1/effects?status=unknown").await.len(), 1);
}
