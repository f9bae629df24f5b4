//! A conversation that outgrows its session.

use chancery_tests::{Builder, Gate, Installation, ModelRequest, Reply, call_then_report, eventually, run, say};
use schemas::{
    OrgId, ServiceName,
    session::SessionSummary,
    subject,
    task::{Task, TaskStatus},
};
use serde_json::json;

use super::{keyed, transcript, upload};

pub(super) const SUMMARY: &str = "The user has pasted a lot.";

/// The window takes one such prompt with room to spare, and not two.
pub(crate) fn long(last_line: &str) -> String {
    format!("{}\n{last_line}", "word ".repeat(11_800))
}

pub(crate) fn is_summary(request: &ModelRequest) -> bool {
    request.system().starts_with("Summarise")
}

/// Answers with the prompt's last line.
pub(crate) fn script(request: &ModelRequest) -> Reply {
    say(if is_summary(request) { SUMMARY.into() } else { request.prompt().lines().last().unwrap().to_owned() }.as_str())
}

pub(crate) fn builder() -> Builder {
    Installation::builder().toml("[models.default]\ncontext_tokens = 32768").script(script)
}

#[tokio::test]
async fn a_task_moves_with_its_followers_its_queue_and_its_files() {
    let mut chancery = builder().start().await;
    let old = chancery.ask(&long("one")).await.session_id;
    let mut events = chancery.events(&old).await;
    events.through(|event| event.name == "task_ended").await;
    let (summing, answering) = (Gate::new(), Gate::new());
    let (summary, answer) = (say(SUMMARY).after(&summing), Reply::stream().text("two").hold(&answering).finish("stop"));
    chancery.model.set_script(move |request| match request.prompt() {
        _ if is_summary(request) => summary.clone(),
        prompt if prompt.ends_with("two") => answer.clone(),
        _ => script(request),
    });
    let body = json!({"prompt": long("two"), "session_id": old});
    let mover: Task = keyed(&chancery, "/v1/tasks", "mover", body.clone()).await.parse();
    summing.reached().await;
    let file = upload(&chancery, "notes.txt", "quince").await;
    let third = json!({"prompt": "three", "session_id": old, "attachments": [file.id]});
    let third: Task = chancery.post("/v1/tasks", third).await.parse();
    let (withdrawn, fourth) = (chancery.submit_in(&old, "never").await, chancery.submit_in(&old, "four").await);
    summing.release();

    let seen = events.through(|event| event.name == "delta" && event.data["text"] == "two").await;
    let moved = seen.iter().find(|event| event.name == "moved").unwrap();
    let new = moved.data["to"].as_str().unwrap().parse().unwrap();
    chancery.cancel(&withdrawn).await.ok();
    chancery.reaches(&withdrawn, TaskStatus::Cancelled).await;
    answering.release();
    let mover: Task = chancery.get(&format!("/v1/tasks/{}?wait=30", mover.id)).await.parse();
    assert_eq!((mover.output.as_deref(), &mover.session_id, mover.usage.model_calls), (Some("two"), &new, 2));
    for task in [&third, &fourth] {
        assert_eq!(chancery.finished(task).await.session_id, new);
    }
    let prompts = chancery.model.last_request().texts("user");
    assert!(prompts.len() == 3 && prompts[0].contains(SUMMARY) && prompts[0].ends_with("two"), "{prompts:?}");
    assert!(prompts[1].starts_with("three") && prompts[2] == "four");

    // The old id's stream is numbered on, so a follower resumes where it was.
    let is_last =
        |event: &chancery_tests::Event| event.name == "task_ended" && event.data["task"]["id"] == fourth.id.as_str();
    let last = events.through(is_last).await.pop();
    let mut resumed = chancery.events_after(&old, moved.id.as_deref().unwrap()).await;
    assert_eq!(resumed.through(is_last).await.pop(), last);
    let timeline = chancery.get(&format!("/v1/tasks/{}/timeline", mover.id)).await.text;
    assert!(timeline.contains(SUMMARY), "{timeline}");

    chancery.model.set_script(call_then_report([("read_artifact", json!({"artifact": "notes.txt"}))]));
    let later = chancery.submit_in(&old, "Read").await;
    assert!(later.session_id == new && chancery.output(&later).await.contains("quince"));

    let tasks: Vec<Task> = chancery.items("/v1/tasks").await;
    chancery.stop().await;
    chancery.remove_store(ServiceName::Session).await;
    chancery.start().await;
    eventually("the tasks", async || (chancery.items::<Task>("/v1/tasks").await == tasks).then_some(())).await;
    let [after, before] = chancery.items::<SessionSummary>("/v1/sessions").await.try_into().unwrap();
    assert_eq!((before.moved_to, after.origin.unwrap().session_id), (Some(new), old));
    assert_eq!(keyed(&chancery, "/v1/tasks", "mover", body).await.parse::<Task>(), mover);
}

#[tokio::test]
async fn every_surface_reaches_the_latest_session_by_the_first_id_and_no_task_runs_twice() {
    let chancery = builder().start().await;
    let first = chancery.ask("Hello").await.session_id;
    let (client, org) = (chancery.nats().await, OrgId::default());
    let over_the_bus = async |id: &str| {
        let task = json!({"id": id, "prompt": id, "session_id": first});
        client.request(subject::tasks(&org), task.to_string().into()).await.unwrap();
        chancery.queues_are_empty().await;
        chancery.get(&format!("/v1/tasks/{id}")).await.parse::<Task>()
    };
    let early = over_the_bus("early").await;

    let lines = ["one", "two", "three"].map(|line| long(line).replace('\n', "\\\n")).join("\n") + "\n";
    let chat = run(&mut chancery.command(&["chat", "--session", first.as_str()]), lines.as_bytes()).await;
    assert_eq!(
        (chat.stderr.matches("has moved to").count(), &*chat.stdout),
        (2, "one\ntwo\nthree\n"),
        "{}",
        chat.stderr
    );
    let ran = chancery.cli(&["run", "--json", "--session", first.as_str(), "four"]).await.json();
    let late = over_the_bus("late").await;
    assert_eq!((&ran["output"], &ran["session_id"]), (&json!("four"), &json!(late.session_id)));
    let latest = transcript(&chancery, &late.session_id).await.session;
    assert!(latest.moved_to.is_none() && latest.origin.is_some_and(|origin| origin.session_id != first));

    let copy = super::fork(&chancery, &first, json!({})).await;
    assert_eq!(transcript(&chancery, &copy).await.messages.last().unwrap().text(), "late");

    let asked = chancery.model.requests().len();
    assert_eq!([over_the_bus("early").await, over_the_bus("late").await], [early, late]);
    assert_eq!(chancery.model.requests().len(), asked);
    let retried = chancery.post(&format!("/v1/sessions/{first}/retry?wait=30"), json!({})).await.ok();
    assert_eq!((&retried["output"], &retried["session_id"]), (&json!("late"), &json!(latest.id)));
}
