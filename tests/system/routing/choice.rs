//! A task names a model or a tier, or leaves it to `auto`.

use chancery_tests::{Installation, Model, ModelRequest, Reply, call, call_then_report, echo, in_order, say};
use schemas::{
    Code,
    models::{Health, Tier},
};
use serde_json::json;

use super::{ask, listed, refusal, routings, table};

#[tokio::test]
async fn auto_picks_a_tier_once_for_each_task_and_the_log_says_why() {
    let smart = Model::start(call_then_report([("fs_list", json!({}))])).await;
    let toml = "[routing]\nmodel = 'auto'\nfast = ['default']\nsmart = ['big']\n".to_owned();
    let chancery = Installation::builder().toml(&(toml + &table("big", "openai", &smart))).start().await;

    let [easy] = routings(&chancery, &chancery.ask("Hello").await).await.try_into().unwrap();
    assert_eq!((&*easy.model, &*easy.choice.unwrap().tier), ("default", "fast"));
    let [first, second] = routings(&chancery, &chancery.ask("Debug the build").await).await.try_into().unwrap();
    let choice = first.choice.unwrap();
    assert_eq!((&*first.model, &*choice.tier, &*choice.reason), ("big", "smart", "the prompt says \"debug\""));
    assert_eq!((&*second.model, second.choice), ("big", None));

    for (named, answers) in [("fast", "default"), ("big", "big")] {
        let routing = routings(&chancery, &ask(&chancery, named, "Debug it", None).await).await.remove(0);
        assert_eq!((&*routing.model, routing.choice), (answers, None));
    }
    assert_eq!(listed(&chancery, "big").await.tiers, [Tier::Smart]);
}

#[tokio::test]
async fn a_name_that_cannot_answer_fails_its_task_and_says_what_would() {
    let broken = "[models.'<b>']\nprovider = 'openai'\nmodel = 'm'";
    let chancery = Installation::builder().toml(broken).start().await;

    let unknown = ask(&chancery, "gpt", "Hello", None).await;
    let problem = unknown.error.unwrap();
    assert_eq!(problem.code, Code::InvalidRequest);
    assert_eq!(problem.detail, "no model is named \"gpt\": use one of <b>, default, fast, smart, auto");
    let problem = ask(&chancery, "<b>", "Hello", None).await.error.unwrap();
    assert!(problem.detail.contains("set `base_url`") && chancery.model.requests().is_empty(), "{problem}");
    assert_eq!(listed(&chancery, "<b>").await.health, Health::Misconfigured);
    let page = chancery.page("/system/models").await.text;
    assert!(page.contains("base_url") && !page.contains("<b>"), "{page}");

    for name in ["fast", "smart", "auto"] {
        assert_eq!(ask(&chancery, name, "Hello", Some(&unknown.session_id)).await.status.to_string(), "completed");
    }
    assert!(listed(&chancery, "default").await.default);
}

/// Each server refuses a history that its real counterpart would, such as an unanswered call or a foreign signature.
#[tokio::test]
#[ignore = "make test-full"]
async fn a_session_moves_between_wire_formats_even_between_a_call_and_its_result() {
    let read = [("fs_read", json!({"path": "a.txt"}))];
    let thoughtful = Reply::stream().thinking("A private thought").calls(read.clone()).finish("tool_calls");
    let claude = Model::start(in_order([thoughtful, refusal(402, "no credit"), say("Back")])).await;
    let azure = Model::start(echo).await;
    let toml = table("claude", "anthropic", &claude)
        + "failover = ['default']\n"
        + &table("azure", "azure", &azure).replace("/v1'", "'");
    let script = move |request: &ModelRequest| match request.tool_results().len() {
        1 => call(read[0].0, read[0].1.clone()),
        _ => say("Read twice"),
    };
    let builder = Installation::builder().toml(&toml).env("MODEL_KEY", "key").file("a.txt", "apples");
    let mut chancery = builder.script(script).start().await;

    let first = ask(&chancery, "claude", "Read a.txt", None).await;
    assert_eq!(chancery.output(&first).await, "Read twice");
    let models: Vec<_> = routings(&chancery, &first).await.into_iter().map(|routing| routing.model).collect();
    assert_eq!(models, ["claude", "default", "default"]);
    // That ends the model's rest.
    chancery.restart().await;
    for (model, output) in [("azure", "Go on"), ("claude", "Back")] {
        assert_eq!(chancery.output(&ask(&chancery, model, "Go on", Some(&first.session_id)).await).await, output);
    }
    for (server, is_author) in [(&chancery.model, false), (&azure, false), (&claude, true)] {
        let sent = server.last_request().body.to_string();
        assert_eq!((sent.matches("apples").count(), sent.contains("A private thought")), (2, is_author), "{sent}");
    }
}
