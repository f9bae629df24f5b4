//! What a subagent asks of a person reaches whoever sent the task at the top.

use chancery_tests::{Gate, Installation};
use schemas::{
    message::Part,
    permissions::Approval,
    questions::Question,
    receipts::EffectStatus,
    session::Transcript,
    task::{Task, TaskStatus},
};
use serde_json::json;

use super::{delegating, doing, obedient, obey_after, read, writing};

async fn wait(chancery: &Installation, task: &Task) -> Task {
    chancery.get(&format!("/v1/tasks/{}?wait=100", task.id)).await.parse()
}

#[tokio::test]
async fn a_grandchilds_approval_and_question_reach_the_top_while_nothing_is_held() {
    let mut chancery = obedient().start().await;
    let asking = doing(&[("ask_user", json!({"question": "Which colour?"}))]);
    let root = chancery.submit(&delegating(&[&delegating(&[&writing("a.txt"), &asking])])).await;
    assert_eq!(wait(&chancery, &root).await.status, TaskStatus::AwaitingApproval);
    let ([approval], [question]) = (chancery.pending().await, chancery.asked().await);
    chancery.queues_are_empty().await;
    chancery.restart().await;

    let root = chancery.task(&root).await;
    assert_eq!(root.waiting_on, [approval.call_id.clone(), question.call_id.clone()]);
    assert_eq!((root.questions.as_slice(), root.subagent_needs.len()), (std::slice::from_ref(&question.id), 2));
    assert_eq!(approval.root.as_ref().unwrap().task_id, root.id);
    let ours = format!("status=pending&session_id={}", root.session_id);
    assert_eq!(chancery.items::<Approval>(&format!("/v1/approvals?{ours}")).await, std::slice::from_ref(&approval));
    assert_eq!(chancery.items::<Question>(&format!("/v1/questions?{ours}")).await, std::slice::from_ref(&question));
    let chat = chancery.page(&format!("/chat/{}", root.session_id)).await.text;
    for expected in [&format!("action=\"approvals/{}\"", approval.id), "Which colour?</p>", "Waiting for you"] {
        assert!(chat.contains(expected), "{expected} is not in {chat}");
    }
    for task in [&root.id, &root.children[0]] {
        let shown = chancery.cli(&["tasks", "show", task.as_str(), "--wait"]).await;
        assert!(shown.code == Some(3) && shown.stderr.contains(approval.id.as_str()), "{shown:?}");
    }

    chancery.decide(&approval, "once").await;
    assert_eq!(wait(&chancery, &root).await.waiting_on, std::slice::from_ref(&question.call_id));
    chancery.post(&format!("/v1/questions/{}", question.id), json!({"answer": "teal"})).await.ok();
    let root = wait(&chancery, &root).await;
    assert!(root.output.is_some_and(|output| output.contains("teal")) && root.waiting_on.is_empty());
    assert_eq!(chancery.read("a.txt"), "x");
}

#[tokio::test]
async fn a_parent_runs_again_once_its_child_has_leave_and_shows_a_doubt_as_its_own() {
    let gate = Gate::new();
    let chancery = Installation::builder().tally().script(obey_after(&gate)).start().await;
    let edit = doing(&[("fs_edit", json!({"path": "tally.txt", "old": "END", "new": "ran\nEND"}))]);
    let root = chancery.ask(&delegating(&[&edit, "wait beside"])).await;
    assert_eq!(root.status, TaskStatus::AwaitingApproval, "a busy sibling does not hide the request");
    let [approval] = chancery.pending().await;
    chancery.arm("tools.after_run");
    chancery.decide(&approval, "once").await;

    let effect = chancery.effect(EffectStatus::Unknown).await;
    assert_eq!(chancery.reaches(&root, TaskStatus::NeedsReview).await.waiting_on, std::slice::from_ref(&effect.id));
    assert!(chancery.cli(&["tasks", "show", root.id.as_str()]).await.stderr.contains(effect.id.as_str()));
    chancery.post(&format!("/v1/effects/{}", effect.id), json!({"resolution": "happened"})).await.ok();
    chancery.reaches(&root, TaskStatus::Running).await;
    gate.release();
    chancery.output(&root).await;
    assert_eq!(chancery.tally(), 1);
}

#[tokio::test]
async fn delegating_can_itself_need_leave_and_a_brief_carries_its_parents_taint() {
    let chancery = obedient().rule("delegate", "ask").file("a.txt", "from outside").start().await;
    let is_tainted = async |task: &Task| {
        let child = read(&chancery, &chancery.finished(task).await.children[0]).await;
        let said: Transcript = chancery.get(&format!("/v1/sessions/{}", child.session_id)).await.parse();
        let taint = |at: usize| matches!(said.messages[at].parts[0], Part::Text { tainted: true, .. });
        assert_eq!(taint(0), taint(1), "the answer is as tainted as the brief");
        taint(0)
    };

    let denied = chancery.ask(&delegating(&["a"])).await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "deny").await;
    assert!(chancery.finished(&denied).await.children.is_empty());

    let edited = chancery.ask(&delegating(&["a"])).await;
    let [approval] = chancery.pending().await;
    let decision = json!({"decision": "always", "arguments": {"briefs": ["b", "c"]}});
    chancery.post(&format!("/v1/approvals/{}", approval.id), decision).await.ok();
    assert!(chancery.output(&edited).await.contains("did b\n\n## Subagent 2: completed\ndid c"));
    assert!(!is_tainted(&edited).await);

    let reading = chancery.ask(&doing(&[("fs_read", json!({"path": "a.txt"}))])).await;
    assert!(is_tainted(&chancery.submit_in(&reading.session_id, &delegating(&["d"])).await).await);
}
