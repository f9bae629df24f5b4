//! What each provider is sent.

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_tests::{Installation, Reply, call_then_report, say, status};
use schemas::llm::Spend;
use serde_json::json;

use super::{KEY, WIRES, answer, ask, next, read, send, start, start_with};
use crate::{artifacts::upload, web::site::pdf};

#[tokio::test]
async fn one_session_makes_parallel_calls_through_each_wire_in_turn() {
    let builder = Installation::builder().file("a", "apples").file("b", "pears");
    let chancery = start(builder.script(call_then_report([read("a"), read("b")]))).await;
    let bearer = format!("Bearer {KEY}");
    let routes = [
        ("/v1/chat/completions", "authorization", bearer.as_str()),
        ("/openai/v1/chat/completions", "api-key", KEY),
        ("/openai/deployments/m3/chat/completions?api-version=2024-10-21", "api-key", KEY),
        ("/v1/messages", "x-api-key", KEY),
    ];
    let mut session = None;
    for (turn, (model, (route, header, key))) in WIRES.into_iter().zip(routes).cycle().take(5).enumerate() {
        let task = ask(&chancery, model, session.as_ref(), "Read both").await;
        assert!(answer(&task).split_once("apples").unwrap().1.contains("pears"), "{task:?}");
        let request = chancery.model.last_request();
        assert_eq!((request.uri.to_string().as_str(), request.headers[header].to_str().unwrap()), (route, key));
        assert_eq!(request.texts("tool").len(), 2 * turn + 2, "{model} has the whole history");
        assert!(request.body["stream"] == true && request.tools().contains(&"fs_read") && !request.system().is_empty());
        session = Some(task.session_id);
    }
}

#[tokio::test]
async fn images_and_pdfs_go_in_each_wires_form() {
    let chancery = start(Installation::builder()).await;
    let (picture, document) = (b"\x89PNG\r\n\x1a\n a picture".to_vec(), pdf("Hello"));
    let files =
        [upload(&chancery, "a.png", picture.clone()).await.id, upload(&chancery, "b.pdf", document.clone()).await.id];
    let (picture, document) = (BASE64_STANDARD.encode(picture), BASE64_STANDARD.encode(document));
    for model in WIRES {
        answer(&send(&chancery, json!({"model": model, "prompt": "Look", "attachments": files})).await);
        let request = chancery.model.last_request();
        let [.., image, file] = &request.messages().last().unwrap()["content"].as_array().unwrap()[..] else {
            panic!()
        };
        if model == "claude" {
            assert_eq!(image["source"], json!({"type": "base64", "media_type": "image/png", "data": picture}));
            assert_eq!((&file["type"], &file["source"]["data"]), (&json!("document"), &json!(document)));
        } else {
            assert_eq!(image["image_url"]["url"], format!("data:image/png;base64,{picture}"));
            let url = format!("data:application/pdf;base64,{document}");
            assert_eq!(*file, json!({"type": "file", "file": {"filename": "b.pdf", "file_data": url}}));
        }
    }
}

#[tokio::test]
async fn caches_are_asked_for_and_their_tokens_are_priced() {
    let price = "price = { input = 1000, output = 0, cached_input = 100, cache_write = 2000 }";
    let script = |_: &_| Reply::stream().text("Hi").cached_usage(1000, 5, 700, 200).finish("stop");
    let chancery = start_with(Installation::builder().script(script), price).await;

    let task = ask(&chancery, "claude", None, "Hello").await;
    assert_eq!((task.usage.input_tokens, task.usage.output_tokens, task.usage.estimated), (1000, 5, false));
    let total = chancery.get("/v1/spend").await.parse::<Spend>().total;
    assert_eq!((total.cached_input_tokens, json!(total.known_cost)), (700, json!("0.57")));
    let body = chancery.model.last_request().body;
    assert!(body["system"][0]["cache_control"].is_object());
    assert!(body["messages"][0]["content"][0]["cache_control"].is_object());

    let mut keys = Vec::new();
    for (model, session) in
        [("azure", Some(&task.session_id)), ("azure", Some(&task.session_id)), ("azure", None), ("chat", None)]
    {
        answer(&ask(&chancery, model, session, "Again").await);
        keys.push(chancery.model.last_request().body["prompt_cache_key"].clone());
    }
    assert!(keys[0].is_string() && keys[0] == keys[1] && keys[0] != keys[2] && keys[3].is_null(), "{keys:?}");
}

#[tokio::test]
async fn a_schema_goes_to_providers_that_can_hold_an_answer_to_it_until_they_refuse_it() {
    let chancery = start(Installation::builder()).await;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]});
    let closed = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": false});
    let refusal = status(400, json!({"error": {"message": "This schema is too complex."}}));
    for (model, place, sent) in
        [("azure", "/response_format/json_schema/schema", &schema), ("claude", "/output_config/format/schema", &closed)]
    {
        let first = next(&chancery, [say(r#"{"n": 0}"#), refusal.clone(), say(r#"{"n": 1}"#)]);
        let task = send(&chancery, json!({"model": model, "prompt": "Count", "output_schema": schema})).await;
        assert_eq!(answer(&task), r#"{"n": 1}"#);
        let requests = chancery.model.requests().split_off(first);
        let schemas: Vec<_> = requests.iter().map(|request| request.body.pointer(place)).collect();
        assert_eq!(schemas, [Some(sent), Some(sent), None]);
    }
    answer(&send(&chancery, json!({"model": "chat", "prompt": "Count", "output_schema": schema})).await);
    assert_eq!(chancery.model.last_request().body.get("response_format"), None, "it would rule out calls");
}

#[tokio::test]
async fn the_ceiling_and_the_effort_go_under_each_wires_names() {
    let mut chancery = Installation::builder().env("MY_KEY", KEY).prepare().await;
    let settings = "retries = 2\nmax_output_tokens = 3000\nreasoning_effort = 'low'";
    chancery.configure(&super::models(&chancery, "options.max_tokens = 9000").replace("retries = 2", settings));
    chancery.start().await;
    for (model, ceiling, effort) in [
        ("chat", "max_tokens", "/reasoning_effort"),
        ("azure", "max_completion_tokens", "/reasoning_effort"),
        ("claude", "max_tokens", "/output_config/effort"),
    ] {
        answer(&ask(&chancery, model, None, "Hello").await);
        let body = chancery.model.last_request().body;
        assert_eq!((&body[ceiling], body.pointer(effort)), (&json!(3000), Some(&json!("low"))), "{model}");
    }
}
