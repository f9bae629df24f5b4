//! A new turn's work does not grow with its session's age, and what a session has forgotten is still not done twice.

use chancery_tests::{Installation, eventually, say};
use kit::sql;
use schemas::{
    Context, OrgId, ServiceName, SessionId,
    event::Event,
    session::{Wake, WakeReason},
    subject,
    task::{Task, TaskStatus},
};
use serde_json::json;

use super::{answer, log, small_window};

async fn entries_read(chancery: &Installation) -> usize {
    chancery.metric("chancery_log_entries_read_total", "").await as usize
}

async fn checkpoint(chancery: &Installation) -> String {
    let store = chancery.store(ServiceName::Session).await;
    store.fetch_optional(sql!("SELECT state FROM checkpoints")).await.unwrap().unwrap().text("state").unwrap()
}

async fn talk(chancery: &Installation, session: &SessionId, turns: usize) {
    for _ in 0..turns {
        assert_eq!(answer(chancery, session, &"word ".repeat(60)).await, "Noted");
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_process_that_has_never_seen_an_old_session_reads_as_little_of_it_as_of_a_young_one() {
    let mut chancery = small_window().script(|_| say("Noted")).start().await;
    let session = chancery.ask("Hello").await.session_id;
    for turns in [20, 100] {
        talk(&chancery, &session, turns).await;
        chancery.restart().await;
        talk(&chancery, &session, 1).await;
        let (entries, bytes) = (entries_read(&chancery).await, checkpoint(&chancery).await.len());
        assert!((1..=20).contains(&entries) && bytes < 20_000, "{entries} entries, {bytes} bytes");
    }
}

#[tokio::test]
async fn a_forgotten_task_is_neither_run_again_nor_cancelled() {
    let chancery = Installation::builder().script(|_| say("Noted")).start().await;
    let session = chancery.ask("Hello").await.session_id;
    let nats = chancery.nats().await;
    let body = json!({"id": "early", "prompt": "Once only", "session_id": session}).to_string();
    let send = async || nats.request("tasks.default", body.clone().into()).await.unwrap();
    send().await;
    let ended = async || {
        let found = Some(chancery.get("/v1/tasks/early").await).filter(|found| found.status == 200)?;
        Some(found.parse::<Task>()).filter(|task| task.status == TaskStatus::Completed)
    };
    let early = eventually("the task", ended).await;

    talk(&chancery, &session, 18).await;
    assert!(!checkpoint(&chancery).await.contains("\"early\""));
    send().await;
    chancery.queues_are_empty().await;

    talk(&chancery, &session, 9).await;
    let reason =
        WakeReason::Cancel { task_id: early.id.clone(), created_at: early.created_at, parent: None, visibility: None };
    let (wake, context) = (Wake { session_id: session.clone(), reason }, Context::system(OrgId::default()));
    let bus = chancery.bus_as(ServiceName::Session).await;
    bus.enqueue(subject::inputs(ServiceName::Session), "late", &context, &wake).await.unwrap();
    chancery.queues_are_empty().await;

    let ends_it = |event: &&Event| matches!(event, Event::TaskEnded { task } if task.id == early.id);
    assert_eq!(log(&chancery, &session).await.iter().filter(ends_it).count(), 1);
    assert_eq!((chancery.model.requests().len(), chancery.task(&early).await), (29, early));
}

#[tokio::test]
async fn a_crash_after_a_checkpoint_or_one_that_the_log_does_not_bear_out_loses_nothing() {
    let mut chancery = Installation::builder().script(|_| say("Noted")).start().await;
    let session = chancery.ask("Hello").await.session_id;
    talk(&chancery, &session, 6).await;
    chancery.queues_are_empty().await;
    // The eighth turn's report carries the first checkpoint.
    chancery.arm("session.before_result");
    let eighth = chancery.ask_in(&session, "Eighth").await;
    chancery.fired("session.before_result").await;
    assert_eq!(chancery.stored_result(&eighth).await, eighth);
    chancery.queues_are_empty().await;

    let mut ahead: serde_json::Value = serde_json::from_str(&checkpoint(&chancery).await).unwrap();
    (ahead["sequence"], ahead["session"]["history"]) = (json!(1000), json!([]));
    for (turns, state) in [(9, ahead.to_string()), (10, "{".into())] {
        let store = chancery.store(ServiceName::Session).await;
        store.execute(sql!("UPDATE checkpoints SET state = $1", state)).await.unwrap();
        chancery.restart().await;
        talk(&chancery, &session, 1).await;
        assert_eq!(chancery.model.last_request().texts("user").len(), turns);
    }
}
