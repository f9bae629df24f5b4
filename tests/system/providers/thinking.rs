//! Signed thinking. The scripted server fails the test for a changed block, and refuses one whose prefix has changed.

use chancery_tests::{Installation, ModelRequest, Reply, say};
use schemas::{llm::Spend, task::TaskStatus};
use serde_json::json;

use super::{answer, ask, next, read, start, start_with};

fn kinds(request: &ModelRequest, message: usize) -> Vec<&str> {
    let blocks = request.messages()[message]["content"].as_array().unwrap();
    blocks.iter().map(|block| block["type"].as_str().unwrap()).collect()
}

fn ponder(thought: &str) -> Reply {
    Reply::stream().thinking(thought)
}

#[tokio::test]
async fn thinking_returns_unchanged_and_in_order_across_a_restart() {
    let mut chancery =
        start_with(Installation::builder(), "options.thinking = { type = 'enabled', budget_tokens = 1024 }").await;
    let write = [("fs_write", json!({"path": "a", "content": "a"}))];
    let reply = ponder(" Hm, €.\n").redacted_thinking().text("Writing.").thinking("").calls(write).finish("tool_calls");
    next(&chancery, [reply, say("Done")]);
    let task = ask(&chancery, "claude", None, "Write").await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval);

    chancery.restart().await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    assert_eq!(chancery.output(&task).await, "Done");
    let [_, request] = &chancery.model.requests()[..] else { panic!("a request was refused") };
    assert_eq!(kinds(request, 1), ["thinking", "redacted_thinking", "text", "thinking", "tool_use"]);
    assert_eq!(request.messages()[1]["content"][0]["thinking"], " Hm, €.\n");
    assert_eq!(request.body["thinking"]["budget_tokens"], 1024);
}

#[tokio::test]
async fn stale_thinking_is_dropped_once_and_for_good() {
    let mut chancery = start(Installation::builder()).await;
    next(&chancery, [ponder("Old").text("One").finish("stop")]);
    let session = ask(&chancery, "claude", None, "Hello").await.session_id;

    std::fs::write(chancery.root().join("AGENTS.md"), "A new prefix.").unwrap();
    chancery.restart().await;
    let listing = Reply::stream().calls([("fs_list", json!({}))]).finish("tool_calls");
    chancery.model.set_script(move |request| match request.tool_results().len() {
        0 => listing.clone(),
        _ => ponder("New").text("Two").finish("stop"),
    });
    for prompt in ["Again", "And again"] {
        assert_eq!(answer(&ask(&chancery, "claude", Some(&session), prompt).await), "Two");
    }
    let sent = |request: &ModelRequest| {
        ["Old", "New"].map(|thought| request.body.to_string().contains(&format!("\"{thought}\"")))
    };
    let sent: Vec<_> = chancery.model.requests().iter().skip(1).map(sent).collect();
    assert_eq!(sent, [[true, false], [false, false], [false, false], [false, true], [false, true]]);
    let total = chancery.get("/v1/spend").await.parse::<Spend>().total;
    assert_eq!((total.calls, total.failed_calls), (6, 1));
}

#[tokio::test]
async fn thinking_goes_back_only_to_the_model_that_wrote_it() {
    let chancery = start(Installation::builder().file("a", "apples")).await;
    let mut session = None;
    for model in ["claude", "chat", "azure", "claude", "chat"] {
        let first =
            next(&chancery, [ponder(&format!("As {model}")).calls([read("a")]).finish("tool_calls"), say("Done")]);
        let task = ask(&chancery, model, session.as_ref(), "Read").await;
        assert_eq!((answer(&task), chancery.model.requests().len() - first), ("Done", 2));
        let body = chancery.model.last_request().body.to_string();
        for writer in ["claude", "chat", "azure"] {
            assert_eq!(body.contains(&format!("As {writer}")), writer == model, "{writer} to {model}");
        }
        session = Some(task.session_id);
    }
}
