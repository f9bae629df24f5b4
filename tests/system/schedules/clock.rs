//! Firing by the clock, and what a run is told.

use chancery_tests::Gate;
use schemas::schedules::{RunCause, SchedulePreview};

use super::*;
use crate::teams::{audited, order};

#[tokio::test]
async fn a_one_shot_fires_once_in_a_fresh_session_and_its_result_reaches_the_inbox() {
    let chancery = installation().start().await;
    let schedule = add(&chancery, json!({"prompt": "Report", "at": soon(300), "timezone": "Asia/Tokyo"})).await;
    let [run] = ended(&chancery, &schedule).await;
    assert!(output(&run).starts_with("Report") && output(&run).contains("in the time zone Asia/Tokyo"), "{run:#?}");
    assert_eq!((run.cause, Some(run.due_at)), (RunCause::Clock, schedule.next_run_at));
    assert!(run.fired_at >= run.due_at);
    let done = reread(&chancery, &schedule).await;
    assert_eq!((done.status, done.next_run_at), (ScheduleStatus::Done, None));

    let [notice] = &notices(&chancery, NoticeKind::Result).await[..] else { panic!("one result") };
    assert_eq!((notice.text.as_str(), &notice.session_id, notice.is_read), (output(&run), &run.session_id, false));
    assert_eq!(chancery.post("/v1/inbox/read", json!({"id": notice.id})).await.ok()["marked"], 1);
    assert_eq!(chancery.items::<Notice>("/v1/inbox?unread=true").await, []);
    audited(&chancery, "search=schedule_created").await;
    chancery.verified_export().await;
}

#[tokio::test]
async fn a_run_is_told_the_last_good_result_and_may_stay_silent() {
    let chancery = installation().start().await;
    let schedule = add(&chancery, json!({"prompt": "Say Seven open", "at": NEVER})).await;
    let first = run_now(&chancery, &schedule).await;
    assert!(chancery.model.last_request().prompt().contains("no good run yet"));
    for (prompt, status) in
        [("Fail", RunStatus::Failed), ("Say **Nothing new.**", RunStatus::Quiet), ("Again", RunStatus::Completed)]
    {
        chancery.patch(&path(&schedule, ""), json!({"prompt": prompt})).await.ok();
        let run = run_now(&chancery, &schedule).await;
        assert_eq!(run.status, status);
        assert_ne!(run.session_id, first.session_id);
        let told = chancery.model.last_request().prompt();
        assert!(told.contains("last good run ended on") && told.contains("Seven open"), "{told}");
    }
    assert_eq!(
        (notices(&chancery, NoticeKind::Result).await.len(), notices(&chancery, NoticeKind::Failure).await.len()),
        (2, 1)
    );
}

#[tokio::test]
async fn overlap_is_skipped_or_queued() {
    let (gate, chancery) = (Gate::new(), installation().start().await);
    let held = say("Done").after(&gate);
    chancery.model.set_script(move |_| held.clone());
    for (overlap, later) in [("skip", RunStatus::Skipped), ("queue", RunStatus::Waiting)] {
        let schedule = add(&chancery, json!({"prompt": overlap, "every_seconds": 1, "overlap": overlap})).await;
        eventually("three firings", async || (runs(&chancery, &schedule).await.len() >= 3).then_some(())).await;
        assert_eq!(chancery.post(&path(&schedule, "/pause"), json!({})).await.ok()["next_run_at"], Value::Null);
        assert!(runs(&chancery, &schedule).await[1..].iter().all(|run| run.status == later));
    }
    assert_eq!(chancery.model.requested(2).await.len(), 2);
    gate.release();
    let queued = chancery.items::<Schedule>("/v1/schedules").await.remove(0);
    let held_back = runs(&chancery, &queued).await;
    settled(&chancery, &held_back[0]).await;
    assert_eq!(runs(&chancery, &queued).await[1].status, RunStatus::Waiting, "a pause holds the queue");
    chancery.patch(&path(&queued, ""), json!({"at": NEVER})).await.ok();
    chancery.post(&path(&queued, "/resume"), json!({})).await.ok();
    settled(&chancery, held_back.last().unwrap()).await;
    let done = runs(&chancery, &queued).await;
    assert!(done.iter().all(|run| run.status == RunStatus::Completed) && done.is_sorted_by_key(|run| run.ended_at));
}

#[tokio::test]
async fn after_downtime_it_catches_up_once() {
    let mut chancery = installation().start().await;
    let schedule = add(&chancery, json!({"prompt": "Say Up", "cron": "0 * 1 1 *"})).await;
    chancery.stop().await;
    // As if it had been down since 2020.
    let (store, due) =
        (chancery.store(schemas::ServiceName::Scheduler).await, Timestamp::from_millis(1_577_836_800_000));
    let (was, now) = (schedule.next_run_at.unwrap().to_string(), due.to_string());
    store
        .execute(kit::sql!("UPDATE schedules SET due_at = $1, record = REPLACE(record, $2, $3)", due, was, now))
        .await
        .unwrap();
    chancery.start().await;
    let [run] = ended(&chancery, &schedule).await;
    assert_eq!(run.due_at, due);
    assert!(reread(&chancery, &schedule).await.next_run_at > Some(run.fired_at));
    assert!(chancery.model.last_request().prompt().contains("It was due on Wednesday 2020-01-01 00:00"));
}

#[tokio::test]
async fn five_failures_in_a_row_are_each_told_and_pause_it() {
    let chancery = installation().start().await;
    let schedule = add(&chancery, json!({"prompt": "Fail", "at": NEVER})).await;
    for failures in 1..=5 {
        assert_eq!(reread(&chancery, &schedule).await.status, ScheduleStatus::Active);
        run_now(&chancery, &schedule).await;
        assert_eq!(notices(&chancery, NoticeKind::Failure).await.len(), failures);
    }
    assert_eq!(reread(&chancery, &schedule).await.status, ScheduleStatus::Paused);
    let told = notices(&chancery, NoticeKind::Failure).await.remove(0).text;
    assert!(told.contains("no such model") && told.contains("it is paused"), "{told}");
    let resumed: Schedule = chancery.post(&path(&schedule, "/resume"), json!({})).await.parse();
    assert_eq!((resumed.failures_in_a_row, resumed.trouble, resumed.next_run_at), (0, None, schedule.next_run_at));
}

#[tokio::test]
async fn a_run_that_fails_after_an_effect_is_retried_without_repeating_it() {
    let chancery = installation().allow("shell").start().await;
    chancery
        .model
        .set_script(|request| if request.tool_results().is_empty() { follow(request) } else { status(400, "{}") });
    let schedule =
        add(&chancery, json!({"prompt": order("shell", json!({"command": "echo sent >> log"})), "at": NEVER})).await;
    let failed = run_now(&chancery, &schedule).await;
    assert_eq!((failed.status, chancery.read("log").as_str()), (RunStatus::Failed, "sent\n"));
    chancery.model.set_script(follow);
    let retry = async || chancery.post(&format!("/v1/runs/{}/retry", failed.id), json!({})).await.parse::<Run>();
    let again = settled(&chancery, &retry().await).await;
    assert_eq!((again.status, again.retry_of.as_ref()), (RunStatus::Completed, Some(&failed.id)));
    assert_eq!((retry().await.id, chancery.read("log").as_str()), (again.id, "sent\n"));
}

#[tokio::test]
async fn a_phrase_becomes_cron_that_the_parser_has_checked() {
    let chancery = installation().start().await;
    let preview = async |phrase| {
        chancery.post("/v1/schedule-previews", json!({"phrase": phrase, "timezone": "Asia/Tokyo"})).await
    };
    chancery.model.set_script(|_| say("Sure:\n```json\n{\"cron\": \"0 8 * * 1-5\"}\n```"));
    let shown: SchedulePreview = preview("weekdays at 8").await.parse();
    assert_eq!((shown.cron.as_deref(), shown.next.len()), (Some("0 8 * * 1-5"), 3));
    assert!(
        shown.next.iter().all(|at| at.ends_with("T08:00:00+09:00")) && shown.description.contains("Friday"),
        "{shown:?}"
    );
    chancery.model.set_script(|_| say("{\"cron\": \"0 25 * * *\"}"));
    assert!(preview("late").await.problem(400, "invalid_request").contains("no cron expression of \"late\""));
    assert!(preview("61 * * * *").await.problem(400, "invalid_request").contains("\"61 * * * *\""));
    assert_eq!((preview("@daily").await.status, chancery.model.requests().len()), (200, 2));
}

#[tokio::test]
async fn what_could_not_run_is_refused_by_name_and_nothing_is_stored() {
    let chancery = installation().toml("scheduler.max_schedules = 1").start().await;
    for (more, words) in [
        (json!({"cron": "every day"}), "\"every day\""),
        (json!({"cron": "@daily", "timezone": "Berlin"}), "\"Berlin\""),
        (json!({"at": NEVER, "agent": "nobody"}), "nobody"),
        (json!({"at": NEVER, "model": "none"}), "none"),
        (json!({"at": NEVER, "workspace": "nowhere"}), "nowhere"),
        (json!({"at": NEVER, "prompt": " "}), "`prompt`"),
        (json!({"at": NEVER, "prompt": "x".repeat(65_537)}), "64 KiB"),
        (json!({"at": NEVER, "deliver": [{"type": "email", "address": "a@example.org"}]}), "[smtp]"),
        (json!({"at": NEVER, "deliver": [{"type": "webhook", "url": "ftp://example.org"}]}), "http://"),
        (json!({"trigger": {"type": "subject", "topic": "a.>"}}), "`topic`"),
        (json!({"trigger": {"type": "email", "mailbox": "desk", "senders": ["a@example.org"]}}), "mailboxes.desk"),
    ] {
        let mut fields = json!({"prompt": "Hi"});
        fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let refusal = chancery.post("/v1/schedules", fields).await;
        assert!(
            (400..500).contains(&refusal.status) && refusal.json["detail"].as_str().unwrap().contains(words),
            "{}",
            refusal.text
        );
    }
    add(&chancery, json!({"prompt": "Hi", "at": NEVER})).await;
    assert!(
        chancery
            .post("/v1/schedules", json!({"prompt": "Hi", "at": NEVER}))
            .await
            .problem(413, "too_large")
            .contains("max_schedules")
    );
}

#[tokio::test]
async fn a_key_stands_for_one_schedule() {
    let chancery = installation().start().await;
    let send = async |prompt| {
        let request = chancery.request(reqwest::Method::POST, "/v1/schedules").header("Idempotency-Key", "k");
        chancery_tests::Response::of(request.json(&json!({"prompt": prompt, "at": NEVER}))).await
    };
    assert_eq!(send("Hi").await.ok(), send("Hi").await.ok());
    send("Another").await.problem(409, "idempotency_conflict");
}
