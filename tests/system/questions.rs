//! `ask_user`: a task that waits for an answer, across cancels, expiries, crashes and replicas.

use chancery_tests::{Builder, Installation, PATIENCE, Response, Signal, call_then_report, echo};
use kit::fail_point::Trigger;
use schemas::{
    ActorId, Code, Context, OrgId, ServiceName,
    questions::{AnswerQuestion, GetQuestion, ListQuestions, MAX_ANSWER_BYTES, Question, QuestionStatus},
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

fn ask(question: &str) -> (&'static str, Value) {
    ("ask_user", json!({"question": question, "choices": ["crimson", "navy"]}))
}

fn asks_once() -> Builder {
    Installation::builder().script(call_then_report([ask("Which shade?")]))
}

async fn answer(chancery: &Installation, question: &Question, answer: &str) -> Response {
    chancery.post(&format!("/v1/questions/{}", question.id), json!({"answer": answer})).await
}

/// Each receipt about the task, as its kind.
async fn story_of(chancery: &Installation, task: &Task) -> Vec<String> {
    let lines = chancery.verified_export().await.lines();
    let own = lines.iter().map(|line| &line["payload"]).filter(|payload| payload["task"] == task.id.as_str());
    own.map(|payload| payload["kind"].as_str().expect("a kind").to_owned()).collect()
}

#[tokio::test]
async fn a_question_holds_nothing_outlasts_a_blackout_and_takes_one_answer() {
    let mut chancery = asks_once().start().await;
    let task: Task = chancery.post("/v1/tasks?wait=100", json!({"prompt": "Paint it"})).await.parse();
    let [question] = chancery.asked().await;
    assert_eq!((task.status, task.questions.first()), (TaskStatus::AwaitingApproval, Some(&question.id)));
    assert_eq!(json!([question.text, question.choices]), json!(["Which shade?", ["crimson", "navy"]]));
    chancery.queues_are_empty().await;
    chancery.stop_with(Signal::SIGKILL).await;
    chancery.start().await;
    let [kept] = chancery.asked().await;
    assert_eq!(kept, question);

    assert!(answer(&chancery, &question, " \r\n").await.problem(400, "invalid_request").contains("empty"));
    answer(&chancery, &question, &"x".repeat(MAX_ANSWER_BYTES + 1)).await.problem(413, "too_large");
    chancery.post("/v1/questions/qst_none", json!({"answer": "navy"})).await.problem(404, "not_found");
    let (gateway, stranger) = (chancery.bus_as(ServiceName::Gateway).await, Context::system(OrgId::generate()));
    let theirs = AnswerQuestion { id: question.id.clone(), answer: "navy".into(), ticket: "t".into() };
    assert_eq!(gateway.call(&stranger, &theirs, PATIENCE).await.unwrap_err().code, Code::NotFound);
    let read = gateway.call(&stranger, &GetQuestion { id: question.id.clone() }, PATIENCE).await;
    assert_eq!(read.unwrap_err().code, Code::NotFound);
    assert_eq!(gateway.call(&stranger, &ListQuestions::default(), PATIENCE).await.unwrap().items, []);

    let (first, second) = tokio::join!(answer(&chancery, &question, "navy"), answer(&chancery, &question, "té\0al\n!"));
    let (taken, refused) = if first.status == 200 { (first, second) } else { (second, first) };
    refused.problem(409, "already_decided");
    let taken: Question = taken.parse();
    assert_eq!((taken.status, taken.answered_by), (QuestionStatus::Answered, Some(ActorId::owner())));
    let ended: Task = chancery.get(&format!("/v1/tasks/{}?wait=100", task.id)).await.parse();
    assert_eq!((ended.output, ended.questions, chancery.model.requests().len()), (taken.answer, vec![], 2));

    let story = story_of(&chancery, &task).await;
    assert_eq!(story, ["decision", "admission", "question", "answer", "admission", "outcome"]);
    let export = chancery.export().await;
    let [receipt] = &export.about(&task, "answer")[..] else { panic!("one answer") };
    assert!(receipt["answerer"] == "owner" && receipt["keyid"].is_string(), "{receipt}");
    assert!(!export.receipts.contains("Which shade") && !export.receipts.contains("crimson"));
    let events = chancery.events(&task.session_id).await.through(|event| event.name == "call_finished").await;
    let asked = Vec::from_iter(events.iter().filter(|event| event.name == "question_asked"));
    assert!(asked.len() == 1 && asked[0].data["question_id"] == question.id.as_str(), "{events:?}");
}

#[tokio::test]
async fn a_cancel_withdraws_the_question_and_the_session_goes_on() {
    let chancery = asks_once().start().await;
    let task = chancery.ask("Paint it").await;
    let [question] = chancery.asked().await;
    chancery.cancel(&task).await.ok();
    chancery.reaches(&task, TaskStatus::Cancelled).await;
    chancery.asked::<0>().await;
    assert!(answer(&chancery, &question, "navy").await.problem(409, "already_decided").contains("withdrawn"));
    let withdrawn = format!("/v1/questions?status=withdrawn&session_id={}", task.session_id);
    assert_eq!(chancery.items::<Question>(&withdrawn).await.len(), 1);
    assert_eq!(chancery.items::<Question>("/v1/questions?session_id=another").await, []);
    assert_eq!(story_of(&chancery, &task).await, ["decision", "admission", "question", "decision"]);

    chancery.model.set_script(echo);
    assert_eq!(chancery.output(&chancery.submit_in(&task.session_id, "hello").await).await, "hello");
}

#[tokio::test]
async fn a_question_expires_across_a_crash_and_the_model_is_told() {
    let chancery = asks_once().toml("questions.expire_seconds = 1").start().await;
    let crash = chancery.arm_in(ServiceName::Receipts, "receipts.after_question", Trigger::default());
    let task = chancery.submit("Paint it").await;
    crash.fired().await;
    assert!(chancery.output(&task).await.contains("no one answered in time"));
    let [question] = &chancery.items::<Question>("/v1/questions?status=expired").await[..] else { panic!("one") };
    assert!(answer(&chancery, question, "navy").await.problem(409, "already_decided").contains("expired"));
    assert_eq!(
        story_of(&chancery, &task).await,
        ["decision", "admission", "question", "expiry", "admission", "outcome"]
    );
}

#[tokio::test]
async fn questions_and_approvals_of_one_reply_wait_together_and_a_bad_question_is_not_asked() {
    let write = ("fs_write", json!({"path": "a.txt", "content": "a"}));
    let script = call_then_report([ask("Walls?"), write, ask("Doors?"), ask(" ")]);
    let chancery = Installation::builder().script(script).start().await;
    let task = chancery.ask("Paint it").await;
    let ([approval], questions) = (chancery.pending().await, chancery.asked::<2>().await);
    chancery.decide(&approval, "deny").await;
    for question in &questions {
        let waiting: Task = chancery.get(&format!("/v1/tasks/{}?wait=100", task.id)).await.parse();
        assert_eq!(waiting.status, TaskStatus::AwaitingApproval);
        answer(&chancery, question, &question.text.replace('?', ": navy")).await.ok();
    }
    chancery.output(&task).await;
    let results = chancery.model.last_request().tool_results();
    assert_eq!([&results[0], &results[2]], ["Walls: navy", "Doors: navy"]);
    assert!(results[3].contains("the question is empty"), "{results:?}");
}

#[tokio::test]
async fn the_gate_rules_a_question_before_it_is_asked_and_again_after_its_answer() {
    let mut chancery = asks_once().rule("ask_user", "ask").start().await;
    let task = chancery.ask("Paint it").await;
    let [approval] = chancery.pending().await;
    assert_eq!(approval.summary, "Ask: Which shade?");
    assert_eq!(chancery.items::<Question>("/v1/questions").await, []);
    chancery.decide(&approval, "once").await;
    let [question] = chancery.asked().await;
    chancery.queues_are_empty().await;

    chancery.configure("[[rules]]\ntool = 'ask_user'\ndecision = 'deny'");
    chancery.restart().await;
    answer(&chancery, &question, "navy").await.ok();
    assert!(chancery.output(&task).await.contains("denied"));
    assert!(chancery.output(&chancery.submit("Again").await).await.contains("rule 1"));
    assert_eq!(chancery.items::<Question>("/v1/questions").await.len(), 1);
}

/// The kill matrix strikes these steps in further ways.
#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_on_either_side_of_the_wait_asks_once_and_keeps_the_answer() {
    let chancery = asks_once().start().await;
    let asking = ["tools.after_run", "tools.after_question", "receipts.after_question"];
    let answering = ["receipts.after_answer", "outbox.before_send", "tools.after_admit"];
    for (before, after) in asking.into_iter().zip(answering) {
        chancery.arm(before);
        let task = chancery.ask("Paint it").await;
        chancery.fired(before).await;
        let [question] = chancery.asked().await;
        chancery.arm(after);
        answer(&chancery, &question, after).await.ok();
        assert_eq!(chancery.output(&task).await, after);
        chancery.fired(after).await;
    }
    let lines = chancery.verified_export().await.lines();
    let count = |kind: &str| lines.iter().filter(|line| line["payload"]["kind"] == kind).count();
    assert_eq!(["question", "answer", "outcome", "doubt"].map(count), [3, 3, 3, 0]);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn replicas_that_never_saw_a_question_take_one_answer_and_go_on() {
    let cluster = asks_once().cluster().await;
    let services = ["session", "tools", "permissions", "receipts"];
    for service in services {
        cluster.member(&format!("{service}-2")).kill().await;
    }
    let task = cluster.ask("Paint it").await;
    let [question] = cluster.asked().await;
    for service in services {
        cluster.member(&format!("{service}-1")).kill().await;
        cluster.revive(&format!("{service}-2")).await;
    }
    cluster.revive("receipts-1").await;

    let replies = futures::future::join_all(["a", "b", "c", "d"].map(|text| answer(&cluster, &question, text))).await;
    let (taken, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(Vec::from_iter(refused.iter().map(|reply| reply.status)), [409; 3]);
    assert_eq!(taken[0].json["answer"], cluster.output(&task).await);
    assert_eq!(story_of(&cluster, &task).await.iter().filter(|kind| *kind == "answer").count(), 1);
}

#[tokio::test]
async fn off_a_terminal_the_demo_asks_and_the_command_says_how_to_answer() {
    let chancery = Installation::builder().no_config().start().await;
    let left = chancery.cli(&["run", "Ask me: how cold is it?"]).await;
    let [question] = chancery.asked().await;
    let (id, task) = (question.id.as_str(), question.task_id.as_str());
    assert_eq!((left.code, left.stdout.as_str()), (Some(3), ""), "{left:?}");
    assert!(left.stderr.contains("│ how cold is it") && left.stderr.contains(&format!("questions answer {id}")));
    assert_eq!(chancery.cli(&["tasks", "show", task, "--wait"]).await.code, Some(3));
    assert!(chancery.cli(&["questions"]).await.ok().contains(id));
    assert!(chancery.cli(&["questions", "show", id]).await.ok().contains("pending"));

    assert_eq!(chancery.cli(&["questions", "answer", id, "-5", "°C"]).await.ok(), "answered by owner: -5 °C\n");
    let again = chancery.cli(&["questions", "answer", id, "warm"]).await;
    assert!(again.code == Some(1) && again.stderr.contains("answered already"), "{again:?}");
    assert!(chancery.cli(&["tasks", "show", task, "--wait"]).await.ok().contains("-5 °C"));
    assert_eq!(chancery.cli(&["questions", "--json"]).await.json(), json!([]));
    assert_eq!(chancery.cli(&["questions", "--all", "--json"]).await.json()[0]["answer"], "-5 °C");
}
