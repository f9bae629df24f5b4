//! `POST /v1/embeddings`.

use chancery_tests::{
    Installation, Model, Response, status,
    wires::embeddings::{TOKENS_PER_TEXT, answer, serve, vector},
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{KEY, ledger};
use crate::governance::save;

const ROUTE: &str = "/v1/embeddings";

pub(super) fn table(name: &str, provider: &str, url: &str) -> String {
    format!(
        "[models.{name}]\nprovider = '{provider}'\nbase_url = '{url}'\nmodel = 'vectors'\nembeddings = true\n\
         api_key_env = 'KEY'\nprice = {{ input = 1, output = 0 }}\n"
    )
}

async fn start(more: &str) -> (Installation, Model) {
    let server = serve().await;
    let origin = server.origin();
    let tables = [
        table("openai", "openai", &format!("{origin}/v1")),
        table("azure", "azure", &format!("{origin}?api-version=2024-10-21")) + "dimensions = 2\n",
        table("gemini", "gemini", origin),
    ];
    (Installation::builder().env("KEY", KEY).toml(&tables.concat()).toml(more).start().await, server)
}

fn vectors(list: &Value) -> Value {
    list["data"].as_array().unwrap().iter().map(|entry| entry["embedding"].clone()).collect()
}

#[tokio::test]
async fn texts_meet_the_dlp_rules_of_prompts() {
    let (chancery, server) = start("").await;
    let body = json!({"model": "openai", "input": ["plain", "4111 1111 1111 1111"]});
    let rule = |action| format!("[[rules]]\ndetector = 'card'\naction = '{action}'\nstages = ['prompt']");
    save(&chancery, "dlp", "org", "dlp", &rule("block")).await;
    chancery.post(ROUTE, body.clone()).await.problem(422, "blocked_content");
    assert!(server.requests().is_empty());
    save(&chancery, "dlp", "org", "dlp", &rule("redact")).await;
    chancery.post(ROUTE, body).await.ok();
    assert_eq!(server.last_request().body["input"], json!(["plain", "[redacted: card]"]));
}

#[tokio::test]
async fn each_provider_gives_vectors_in_order_and_each_batch_has_a_row() {
    let (chancery, server) = start("").await;
    let texts: Vec<_> = (1..=150).map(|length| "€".repeat(length)).collect();
    for (model, dimensions, header, route) in [
        ("openai", 4, "authorization", "/v1/embeddings"),
        ("azure", 2, "api-key", "/openai/deployments/vectors/embeddings?api-version=2024-10-21"),
        ("gemini", 4, "x-goog-api-key", "/v1beta/models/vectors:batchEmbedContents"),
    ] {
        let list = chancery.post(ROUTE, json!({"model": model, "input": texts})).await.ok();
        assert_eq!(vectors(&list), texts.iter().map(|text| vector(text, dimensions)).collect::<Value>());
        assert_eq!((&list["data"][149]["index"], &list["model"]), (&json!(149), &json!(model)));
        assert_eq!(list["usage"]["estimated"], model == "gemini");
        let request = server.last_request();
        assert!(request.uri == route && request.headers[header].to_str().unwrap().ends_with(KEY), "{request:?}");

        let short = chancery.post(ROUTE, json!({"model": model, "input": "one", "dimensions": 3})).await.ok();
        assert_eq!(vectors(&short), json!([vector("one", 3)]));
    }
    let rows = ledger(&chancery).await;
    assert!(rows.iter().all(|row| row.purpose == "embedding" && row.task_id.is_none() && row.cost.is_some()));
    let reported: Vec<_> =
        rows.iter().map(|row| (!row.estimated).then_some(row.input_tokens / TOKENS_PER_TEXT)).collect();
    assert_eq!(reported, [[100, 50, 1].map(Some), [100, 50, 1].map(Some), [None; 3]].concat());
}

#[tokio::test]
async fn bad_input_reaches_no_provider_and_a_providers_failure_is_a_problem() {
    let (chancery, server) = start("").await;
    for (body, status, code, words) in [
        (json!({}), 400, "invalid_request", "`input`"),
        (json!({"input": []}), 400, "invalid_request", "no text"),
        (json!({"input": ["a", ""]}), 400, "invalid_request", "`input[1]` is empty"),
        (json!({"input": [[1, 2]]}), 400, "invalid_request", "token ids"),
        (json!({"input": "a", "dimensions": 0}), 400, "invalid_request", "`dimensions`"),
        (json!({"input": "a", "encoding_format": "hex"}), 400, "invalid_request", "`base64`"),
        (json!({"input": "a", "model": "default"}), 400, "invalid_request", "azure, gemini, openai"),
        (json!({"input": vec!["a"; 2049]}), 413, "too_large", "2048"),
        (json!({"input": "a".repeat((1 << 20) + 1)}), 413, "too_large", "1 MiB"),
    ] {
        let refusal = chancery.post(ROUTE, body).await;
        assert!(refusal.problem(status, code).contains(words), "{refusal:?}");
    }
    Response::of(chancery.anonymous(Method::POST, ROUTE).json(&json!({"input": "a"})))
        .await
        .problem(401, "unauthorized");
    assert!(server.requests().is_empty());

    let refusal = |code, message: &str| status(code, json!({"error": {"message": message}}));
    server.set_script(move |request| match request.index {
        0 => refusal(503, "Loading"),
        1 => answer(request),
        2 => refusal(400, "This model's maximum context length is 8192 tokens."),
        3 => refusal(401, KEY),
        _ => refusal(429, "Slow down").header("retry-after", "600"),
    });
    let ask = async || chancery.post(ROUTE, json!({"input": "a", "model": "openai"})).await;
    assert_eq!(vectors(&ask().await.ok()), json!([vector("a", 4)]));
    assert!(ask().await.problem(422, "context_overflow").contains("8192"));
    assert!(ask().await.problem(502, "model_rejected").contains("[secret]"));
    let paused = ask().await;
    paused.problem(429, "model_rate_limited");
    assert_eq!(paused.header("retry-after"), Some("600"));
    assert_eq!(ledger(&chancery).await.len(), 5);
}

#[tokio::test]
async fn racing_requests_never_pass_a_budget() {
    let (chancery, server) = start("[budgets.small]\nscope = 'org'\nperiod = 'month'\nlimit.tokens = 30").await;
    let ask = || chancery.post(ROUTE, json!({"input": "four", "model": "openai"}));
    let answers = futures::future::join_all((0..12).map(|_| ask())).await;
    let (served, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    assert_eq!((served.len(), server.requests().len()), (4, 4));
    assert!(refused.iter().all(|answer| answer.problem(422, "budget_exceeded").contains("small")));
}
