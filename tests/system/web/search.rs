//! `web_search`, against stand-ins that answer in the two services' forms.

use std::collections::HashMap;

use axum::{
    Json, Router,
    extract::Query,
    http::{HeaderMap, StatusCode},
    response::IntoResponse as _,
    routing::get,
};
use chancery_tests::Installation;
use serde_json::json;

use super::{check, site::Site};

type Parameters = Query<HashMap<String, String>>;

#[tokio::test]
async fn searxng_is_asked_for_json() {
    let search = async |Query(asked): Parameters| match (asked["format"].as_str(), asked["q"].as_str()) {
        ("json", "none") => Json(json!({"results": [], "unresponsive_engines": []})).into_response(),
        ("json", "down") => Json(json!({"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]})).into_response(),
        ("json", query) if query != "off" => {
            let hit = json!({"url": "/hit", "title": query, "content": "Two\nlines"});
            Json(json!({"results": vec![hit; 30]})).into_response()
        }
        _ => StatusCode::FORBIDDEN.into_response(),
    };
    let site = Site::start(Router::new().route("/search", get(search))).await;
    let settings = format!("[web.search]\nprovider = 'searxng'\nbase_url = '{}'", site.url("/"));
    let chancery = Installation::builder().toml(&settings).start().await;
    let cases = [
        (json!({"query": "thé &format=csv #1"}), "1. thé &format=csv #1\n/hit\nTwo lines\n\n2. "),
        (json!({"query": "none"}), "No results."),
        (json!({"query": "down"}), "CAPTCHA"),
        (json!({"query": "off"}), "add json to `search.formats`"),
        (json!({"query": " "}), "1 to 400 characters"),
    ];
    let found = check(&chancery, "web_search", &cases).await.remove(0);
    assert!(found.contains("<untrusted") && found.matches("/hit").count() == 10, "{found}");
}

#[tokio::test]
async fn brave_is_sent_its_key() {
    let search = async |Query(asked): Parameters, headers: HeaderMap| match asked["q"].as_str() {
        "tea" => {
            Json(json!({"web": {"results": [{"url": "/hit", "title": "Tea", "description": "Hot"}]}})).into_response()
        }
        "none" => Json(json!({"type": "search"})).into_response(),
        _ => (StatusCode::TOO_MANY_REQUESTS, format!("{:?} is spent", headers["x-subscription-token"])).into_response(),
    };
    let site = Site::start(Router::new().route("/web/search", get(search))).await;
    let settings = format!("[web.search]\nprovider = 'brave'\nbase_url = '{}'\napi_key_env = 'KEY'", site.url(""));
    let chancery = Installation::builder().toml(&settings).env("KEY", "brave-key").start().await;
    let cases = [
        (json!({"query": "tea"}), "1. Tea\n/hit\nHot"),
        (json!({"query": "none"}), "No results."),
        (json!({"query": "more"}), r#"429 Too Many Requests: "[secret]" is spent"#),
    ];
    check(&chancery, "web_search", &cases).await;
    assert_eq!(site.visits()[0].headers["x-subscription-token"], "brave-key");
}
