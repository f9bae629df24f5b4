//! Having a prompt answered again.

use chancery_tests::{Gate, Installation, ModelRequest, Response, add_a_line, call, echo, say, status};
use schemas::{
    SessionId,
    message::Message,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use super::{fork, transcript, two_models};

async fn retry(chancery: &Installation, session: &SessionId, body: Value) -> Response {
    chancery.post(&format!("/v1/sessions/{session}/retry?wait=30"), body).await
}

#[tokio::test]
async fn a_retry_sees_the_effects_of_the_first_try_and_does_not_repeat_them() {
    let chancery = two_models().tally().allow("fs_edit").script(add_a_line).start().await;
    let first = chancery.ask("Add a line").await;
    let (session, before) = (&first.session_id, chancery.model.last_request());
    // It makes the same call once more, whatever it has been shown.
    chancery.model.set_script(|request: &ModelRequest| match request.index % 2 {
        0 => call("fs_edit", json!({"path": "tally.txt", "old": "END", "new": "ran\nEND"})),
        _ => say(&format!("Try {}", request.index / 2)),
    });
    let second: Task = retry(&chancery, session, json!({"model": "other"})).await.parse();
    assert_eq!((second.output.as_deref(), &second.session_id), (Some("Try 1"), session));
    let sent = chancery.model.requests().remove(2);
    assert_eq!((sent.messages(), &sent.body["model"]), (before.messages(), &json!("second")));
    assert_eq!(retry(&chancery, session, json!({})).await.ok()["output"], "Try 2");
    assert_eq!(chancery.tally(), 1);
    assert_eq!(chancery.task(&first).await, first);

    chancery.model.set_script(echo);
    chancery.ask_in(session, "Next").await;
    let answers = chancery.model.last_request().texts("assistant");
    assert_eq!(Vec::from_iter(answers.iter().filter(|text| !text.is_empty())), ["Try 2"]);
    let texts = Vec::from_iter(transcript(&chancery, session).await.messages.iter().map(Message::text));
    for kept in ["Add a line", first.output.as_deref().unwrap(), "Try 1", "Try 2"] {
        assert_eq!(texts.iter().filter(|text| *text == kept).count(), 1, "{kept} in {texts:?}");
    }
}

#[tokio::test]
async fn a_failed_task_is_retried_in_place_an_earlier_one_in_a_fork_and_a_running_one_not_at_all() {
    let chancery = Installation::builder().script(|_| status(400, "{}")).start().await;
    let failed = chancery.ask("one").await;
    let session = &failed.session_id;
    assert_eq!(failed.status, TaskStatus::Failed);
    chancery.model.set_script(echo);
    let mended: Task = retry(&chancery, session, json!({})).await.parse();
    assert_eq!((mended.output.as_deref(), chancery.model.last_request().messages().len()), (Some("one"), 2));

    let gate = Gate::new();
    let slow = say("two").after(&gate);
    chancery.model.set_script(move |request| if request.prompt() == "two" { slow.clone() } else { say("anew") });
    let running = chancery.submit_in(session, "two").await;
    gate.reached().await;
    retry(&chancery, session, json!({})).await.problem(409, "busy");
    let earlier: Task = retry(&chancery, session, json!({"task_id": mended.id})).await.parse();
    assert_eq!((earlier.output.as_deref(), chancery.model.last_request().messages().len()), (Some("anew"), 2));
    assert_eq!(transcript(&chancery, &earlier.session_id).await.session.origin.unwrap().session_id, *session);
    gate.release();
    assert_eq!(chancery.output(&running).await, "two");

    retry(&chancery, session, json!({"task_id": earlier.id})).await.problem(404, "not_found");
    let unanswered = fork(&chancery, session, json!({})).await;
    retry(&chancery, &unanswered, json!({})).await.problem(400, "invalid_request");
}

#[tokio::test]
async fn a_retry_that_comes_to_nothing_leaves_the_earlier_answer() {
    let chancery = Installation::builder().script(|_| say("A good answer")).start().await;
    let session = &chancery.ask("one").await.session_id;
    assert!(
        retry(&chancery, session, json!({"model": "nosuch"})).await.problem(400, "invalid_request").contains("nosuch")
    );
    chancery.model.set_script(|_| status(400, "{}"));
    assert_eq!(retry(&chancery, session, json!({})).await.ok()["status"], "failed");
    chancery.model.set_script(echo);
    chancery.ask_in(session, "two").await;
    assert_eq!(chancery.model.last_request().texts("assistant"), ["A good answer"]);
}
