//! Replies that go wrong, and the history that they leave.

use chancery_tests::{
    Gate, Installation, Reply, call, calls,
    model::anthropic::{error, event},
    say, status,
};
use schemas::{
    Code,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use super::{KEY, answer, ask, next, read, start, start_with};

const ALLOW_WRITES: &str = "[[rules]]\ntool = 'fs_write'\ndecision = 'allow'";

fn write(path: &str) -> (&'static str, Value) {
    ("fs_write", json!({"path": path, "content": path}))
}

#[tokio::test]
async fn a_whole_call_before_an_overload_or_a_closed_socket_never_runs() {
    let chancery = start_with(Installation::builder(), ALLOW_WRITES).await;
    let whole = || Reply::stream().thinking("Hm").calls([write("a")]);
    next(&chancery, [whole().bytes(event(error("overloaded_error", "Overloaded"))), whole().hang_up(), say("Done")]);
    assert_eq!(answer(&ask(&chancery, "claude", None, "Write").await), "Done");
    assert_eq!(chancery.model.last_request().body, chancery.model.requests()[0].body);

    let first = next(&chancery, [whole().hang_up()]);
    assert_eq!(ask(&chancery, "claude", None, "Write").await.error.unwrap().code, Code::ModelUnreachable);
    assert_eq!(chancery.model.requests().len() - first, 3);
    assert!(!chancery.root().join("a").exists());
}

#[tokio::test]
async fn cut_calls_reused_ids_and_blank_answers_leave_the_history_valid() {
    let chancery = start_with(Installation::builder(), ALLOW_WRITES).await;
    for model in ["claude", "azure"] {
        let cut = Reply::stream().call_with_text("fs_write", r#"{"path":"cut","content":"c"#).finish("length");
        let blank = Reply::stream().thinking("Hm").text(" \n").finish("stop");
        let [a, b] = ["a", "b"].map(|name| format!("{model}-{name}"));
        let list = call("fs_list", json!({}));
        next(&chancery, [cut, calls([write(&a)]), blank, calls([write(&b)]), list, say(""), say("Still here")]);
        let session = ask(&chancery, model, None, "One").await.session_id;
        ask(&chancery, model, Some(&session), "Two").await;
        assert_eq!(answer(&ask(&chancery, model, Some(&session), "Three").await), "Still here");

        let results = chancery.model.last_request().texts("tool");
        assert!(results[0].contains("length limit") && results[3].contains(&b), "{results:?}");
        assert!(chancery.read(&a) == a && !chancery.root().join("cut").exists());
    }
}

#[tokio::test]
async fn a_task_cancelled_among_its_calls_or_its_arguments_leaves_a_session_that_answers() {
    let chancery = start(Installation::builder().file("a", "apples")).await;
    for model in ["claude", "chat"] {
        next(&chancery, [Reply::stream().thinking("Hm").calls([read("a"), write("b")]).finish("tool_calls")]);
        let held = ask(&chancery, model, None, "Both").await;
        chancery.cancel(&held).await;
        chancery.reaches(&held, TaskStatus::Cancelled).await;

        let gate = Gate::new();
        next(&chancery, [Reply::stream().call_with_text("fs_write", r#"{"path":"#).hold(&gate), say("Hi")]);
        let body = json!({"model": model, "session_id": held.session_id, "prompt": "Stream"});
        let streaming: Task = chancery.post("/v1/tasks", body).await.parse();
        gate.reached().await;
        chancery.cancel(&streaming).await;
        chancery.reaches(&streaming, TaskStatus::Cancelled).await;

        assert_eq!(answer(&ask(&chancery, model, Some(&held.session_id), "hello").await), "Hi");
        assert_eq!(chancery.model.last_request().texts("tool").len(), 2);
    }
}

#[tokio::test]
async fn each_refusal_has_its_code_and_shows_no_key() {
    let chancery = start(Installation::builder()).await;
    let azure = |code: &str, message: &str| json!({"error": {"code": code, "message": message}});
    let echoed = format!("invalid key {KEY}");
    // Those that rest a model come last.
    for (model, http, body, code) in [
        ("claude", 400, error("invalid_request_error", "top_k: not permitted"), Code::ModelRejected),
        ("claude", 400, error("invalid_request_error", "prompt is too long: 9 tokens > 8"), Code::ContextOverflow),
        ("claude", 401, error("authentication_error", &echoed), Code::ModelRejected),
        ("claude", 400, error("invalid_request_error", "Your credit balance is too low"), Code::ModelQuotaSpent),
        ("azure", 400, azure("content_filter", "The prompt was filtered."), Code::ModelRejected),
        ("azure", 401, azure("401", &echoed), Code::ModelRejected),
        ("dated", 404, azure("DeploymentNotFound", "No such deployment."), Code::ModelRejected),
    ] {
        let first = next(&chancery, [status(http, &body)]);
        let problem = ask(&chancery, model, None, "Hello").await.error.unwrap();
        assert_eq!((problem.code, chancery.model.requests().len() - first), (code, 1), "{body}");
        assert!(!problem.detail.contains(KEY), "{problem}");
    }
}

#[tokio::test]
async fn an_overload_and_a_short_rate_limit_are_waited_out() {
    let chancery = start(Installation::builder()).await;
    let limited = status(429, error("rate_limit_error", "Slow down.")).header("retry-after", "0");
    next(&chancery, [status(529, error("overloaded_error", "Overloaded")), limited, say("Hi")]);
    assert_eq!(answer(&ask(&chancery, "claude", None, "Hello").await), "Hi");
}

#[tokio::test]
async fn a_conversation_past_a_mebibyte_goes_through() {
    let chancery = start_with(Installation::builder(), "[limits]\ntokens_per_task = 10_000_000").await;
    let thought = "€".repeat(700_000);
    next(
        &chancery,
        [Reply::stream().thinking(&thought).calls([("fs_list", json!({}))]).finish("tool_calls"), say("Done")],
    );
    assert_eq!(answer(&ask(&chancery, "claude", None, "Think hard").await), "Done");
    assert!(chancery.model.last_request().messages()[1]["content"][0]["thinking"] == thought);
}
