//! The approvals pages, as a browser with no script meets them.

use chancery_tests::{Installation, Response, call_then_report};
use schemas::{
    permissions::{Grant, Rule},
    receipts::Effect,
    task::TaskStatus,
};
use serde_json::json;

use crate::edits::{file, hold};

#[track_caller]
fn shows(page: &Response, status: u16, texts: &[&str]) {
    assert_eq!(page.status, status, "{}", page.text);
    for text in texts {
        assert!(page.text.contains(text), "no {text:?} in {}", page.text);
    }
}

#[track_caller]
fn leads_to(response: &Response, path: &str) {
    assert_eq!((response.status, response.header("location")), (303, Some(path)), "{}", response.text);
}

#[tokio::test]
async fn a_held_call_is_shown_exactly_decided_once_and_its_leave_revoked() {
    let chancery = Installation::builder().file("a.txt", "old\n").allow("fs_edit").start().await;
    shows(&chancery.page("/approvals").await, 200, &["Nothing waits for you"]);
    let (task, held) = hold(&chancery, file("a.txt", "<script>\u{202e}\n")).await;
    let path = format!("/approvals/{}", held.id);
    for page in [chancery.page("/approvals").await, chancery.page(&path).await] {
        shows(
            &page,
            200,
            &["class=\"bad\">-old", "class=\"good\">+&#60;script&#62;\\u{202e}", &held.reason, "Expires"],
        );
        assert!(!page.text.contains("<script>") && !page.text.contains('\u{202e}'));
    }
    leads_to(&chancery.submit_form(&path, &[("decision", "always"), ("back", "//a.test")]).await, "/approvals");
    chancery.output(&task).await;
    let second = chancery.submit_form(&path, &[("decision", "deny")]).await;
    shows(&second, 409, &["Your decision changed nothing", "Allowed always by owner"]);
    shows(&chancery.page("/approvals/history").await, 200, &[&held.summary, "Allowed always by owner"]);

    let (grants, rules) = (chancery.items::<Grant>("/v1/grants").await, chancery.items::<Rule>("/v1/rules").await);
    let (grant, rule) = (format!("grants/{}", grants[0].id), format!("rules/{}", rules[0].id));
    for action in [format!("{grant}/revoke"), format!("{rule}/revoke"), format!("{rule}/restore")] {
        shows(&chancery.page("/approvals/leave").await, 200, &[&action]);
        leads_to(&chancery.submit_form(&format!("/approvals/{action}"), &[]).await, "/approvals/leave");
    }
    shows(&chancery.page("/approvals/leave").await, 200, &["No grant is in force", &format!("{rule}/revoke")]);
}

#[tokio::test]
async fn the_editor_keeps_what_was_typed_previews_it_and_writes_no_carriage_return() {
    let chancery = Installation::builder().start().await;
    let (task, held) = hold(&chancery, file("a.txt", "\none\n")).await;
    let editor = format!("/approvals/{}/edit", held.id);
    shows(&chancery.page(&editor).await, 200, &["name=\"text.path\" value=\"a.txt\"", ">\n\none\n</textarea>"]);
    let form =
        |path| [("text.path", path), ("text.content", "one\r\ntwo\r\n"), ("back", "tasks"), ("decision", "once")];
    let typed = ">\none\ntwo\n</textarea>";
    shows(
        &chancery.submit_form(&editor, &form("../b.txt")).await,
        400,
        &["could not run", "value=\"../b.txt\"", typed],
    );
    shows(&chancery.submit_form(&editor, &form("AGENTS.md")[..3]).await, 200, &["+two", "asked once more", typed]);
    assert_eq!(chancery.pending().await, [held]);

    leads_to(&chancery.submit_form(&editor, &form("b.txt")).await, "/tasks");
    chancery.output(&task).await;
    assert_eq!(chancery.read("b.txt"), "one\ntwo\n");
    shows(&chancery.submit_form(&editor, &form("c.txt")).await, 409, &["settled already", typed]);
}

#[tokio::test]
async fn a_question_is_answered_and_an_unknown_effect_resolved() {
    let chancery = Installation::builder().allow("fs_edit").file("a.txt", "old").start().await;
    chancery.model.set_script(call_then_report([("ask_user", json!({"question": "Which <b>?", "choices": ["red"]}))]));
    let task = chancery.ask("Go").await;
    let [question] = chancery.asked().await;
    let action = format!("approvals/questions/{}", question.id);
    shows(&chancery.page("/approvals").await, 200, &["Which &#60;b&#62;?", "value=\"red\"", &action]);
    leads_to(&chancery.submit_form(&format!("/{action}"), &[("answer", "deep\r\nblue")]).await, "/approvals");
    assert!(chancery.output(&task).await.contains("deep\nblue"));

    chancery.model.set_script(call_then_report([("fs_edit", json!({"path": "a.txt", "old": "old", "new": "new"}))]));
    chancery.arm("tools.after_run");
    let task = chancery.reaches(&chancery.submit("Go").await, TaskStatus::NeedsReview).await;
    let action = format!("approvals/effects/{}", chancery.items::<Effect>("/v1/effects?status=unknown").await[0].id);
    shows(&chancery.page("/approvals").await, 200, &["Did this call take effect?", "a.txt", &action]);
    leads_to(&chancery.submit_form(&format!("/{action}"), &[("resolution", "happened")]).await, "/approvals");
    assert!(chancery.output(&task).await.contains("says that it did."));
}
