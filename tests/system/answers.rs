//! Answers held to a schema, and tasks that get nowhere.

use chancery_tests::{Installation, call, in_order, say};
use schemas::{
    Code,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

fn schema() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
}

async fn ask_for_a_number(chancery: &Installation) -> Task {
    chancery.post("/v1/tasks?wait=100", json!({"prompt": "Count", "output_schema": schema()})).await.parse()
}

#[tokio::test]
async fn an_answer_gets_one_chance_to_be_mended() {
    let chancery = Installation::builder().start().await;
    chancery.model.set_script(in_order([say(r#"{"n": "three"}"#), say("```json\n{\"n\": 3}\n```")]));
    let mended = ask_for_a_number(&chancery).await;
    assert_eq!((mended.output.as_deref(), mended.usage.model_calls), (Some(r#"{"n": 3}"#), 2));
    let said = chancery.model.last_request().texts("user");
    assert!(said[0].contains(&schema().to_string()) && said[1].contains("`/n`"), "{said:?}");

    chancery.model.set_script(|_| say("Three."));
    let failed = ask_for_a_number(&chancery).await;
    assert_eq!((failed.status, failed.usage.model_calls, failed.output), (TaskStatus::Failed, 2, None));
    assert_eq!(failed.error.unwrap().code, Code::InvalidOutput);
    assert_eq!(chancery.ask_in(&failed.session_id, "In words").await.output.unwrap(), "Three.");

    let wrong = chancery.post("/v1/tasks", json!({"prompt": "Count", "output_schema": {"type": "count"}})).await;
    assert!(wrong.problem(400, "invalid_request").contains("`output_schema`"));

    chancery.model.set_script(|_| say(r#"{"n": 4}"#));
    let file = chancery.root().join("schema.json");
    std::fs::write(&file, format!("\u{feff}{}\r\n", schema())).unwrap();
    assert_eq!(chancery.cli(&["run", "Count", "--output-schema", file.to_str().unwrap()]).await.json()["n"], 4);
}

#[tokio::test]
async fn a_task_that_repeats_itself_is_stopped_with_the_reason() {
    let chancery = Installation::builder().toml("[limits]\nrepeats_per_task = 3").start().await;
    chancery.model.set_script(|_| call("fs_read", json!({"path": "missing.txt"})));
    let failing = chancery.ask("Read it").await;
    let error = failing.error.unwrap();
    assert_eq!((error.code, failing.usage.model_calls), (Code::Looping, 3));
    assert!(error.detail.contains("fs_read failed alike 3 times") && error.detail.contains("missing.txt"), "{error}");

    chancery.model.set_script(|request| match request.texts("tool").len() % 2 {
        0 => call("fs_list", json!({})),
        _ => call("fs_glob", json!({"pattern": "*"})),
    });
    let cycling = chancery.ask("Look").await;
    assert!(cycling.error.unwrap().detail.contains("fs_list, then fs_glob 3 times"));
    assert_eq!(cycling.usage.model_calls, 6);
}
