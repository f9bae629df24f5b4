//! Whose rights a run has, and what it may do unasked.

use schemas::permissions::Grant;

use super::*;
use crate::{
    governance::save,
    teams::{comes_to, order, write},
};

#[tokio::test]
async fn a_run_parks_for_a_day_unless_its_own_schedule_has_a_grant() {
    let chancery = installation().start().await;
    let writer = json!({"prompt": write("a.txt", "a"), "at": NEVER});
    let (schedule, other) = (add(&chancery, writer.clone()).await, add(&chancery, writer).await);
    let refused = async |schedule| {
        let (run, [approval]) = (run_now(&chancery, schedule).await, chancery.pending().await);
        assert_eq!(
            (run.status, approval.expires_at.since(approval.created_at)),
            (RunStatus::Parked, Duration::from_hours(24))
        );
        assert_eq!(notices(&chancery, NoticeKind::Parked).await[0].run_id, Some(run.id.clone()));
        assert_eq!(notices(&chancery, NoticeKind::Approval).await[0].title, approval.summary);
        chancery.decide(&approval, "deny").await;
        eventually("its end", async || settled(&chancery, &run).await.ended_at).await;
    };
    refused(&schedule).await;
    assert_eq!(notices(&chancery, NoticeKind::Approval).await, []);

    let grant: Grant = chancery.post(&path(&schedule, "/grants"), json!({"tool": "fs_write"})).await.parse();
    assert_eq!(
        (run_now(&chancery, &schedule).await.status, chancery.read("a.txt").as_str()),
        (RunStatus::Completed, "a")
    );
    refused(&other).await;
    assert!(chancery.ask(&write("b.txt", "b")).await.status.needs_person());
    chancery.decide(&chancery.pending::<1>().await[0], "deny").await;
    chancery.delete(&format!("/v1/grants/{}", grant.id)).await.ok();
    refused(&schedule).await;
}

#[tokio::test]
async fn a_grant_does_not_outlast_an_edit_by_a_key_that_cannot_approve() {
    let chancery = installation().start().await;
    let runner = chancery.with_key(&chancery.issue(json!({"name": "runner", "scopes": ["run"]})).await.token);
    let schedule = add(&runner, json!({"prompt": "Hi", "at": NEVER})).await;
    runner.post(&path(&schedule, "/grants"), json!({"tool": "shell"})).await.problem(403, "forbidden");
    chancery.post(&path(&schedule, "/grants"), json!({"tool": "shell"})).await.ok();
    for (editor, left) in [(&*chancery, 1), (&runner, 0)] {
        editor.patch(&path(&schedule, ""), json!({"prompt": "Another"})).await.ok();
        assert_eq!(chancery.items::<Grant>(&path(&schedule, "/grants")).await.len(), left);
    }
}

#[tokio::test]
async fn a_run_has_the_rights_that_its_creator_has_then() {
    let chancery = installation().file("a.txt", "Secret").start().await;
    let ada = chancery.hire("Ada", "member").await;
    let schedule = add(&ada, json!({"prompt": order("fs_read", json!({"path": "a.txt"})), "at": NEVER})).await;
    assert!(output(&run_now(&ada, &schedule).await).contains("Secret"));
    chancery.patch("/v1/people/ada", json!({"tools": ["fs_list"]})).await.ok();
    eventually("a refusal", async || (!output(&run_now(&ada, &schedule).await).contains("Secret")).then_some(())).await;

    chancery.patch("/v1/people/ada", json!({"disabled": true})).await.ok();
    comes_to(&ada, "/v1/me", 401).await;
    let paused = eventually("a pause", async || reread(&chancery, &schedule).await.trouble).await;
    assert!(paused.contains("ada is disabled"), "{paused}");
    chancery.post(&path(&schedule, "/resume"), json!({})).await.problem(403, "forbidden");

    chancery.post("/v1/erasures", json!({"person": "ada"})).await.ok();
    let store = chancery.store(schemas::ServiceName::Scheduler).await;
    let left = kit::sql!("SELECT id FROM schedules UNION SELECT id FROM runs UNION SELECT id FROM notices");
    assert!(store.fetch_all(left).await.unwrap().is_empty());
}

#[tokio::test]
async fn an_agent_proposes_a_schedule_through_the_gate_and_wakes_its_own_session() {
    let chancery = installation().start().await;
    let task = chancery.ask(&order("schedule", json!({"prompt": "Say Awake", "after_seconds": 1, "here": true}))).await;
    let [approval] = chancery.pending().await;
    assert!(approval.summary.contains("Wake this session") && approval.diff.as_ref().unwrap().contains("Say Awake"));
    assert_eq!(chancery.items::<Schedule>("/v1/schedules").await, []);
    chancery.decide(&approval, "once").await;
    assert!(chancery.output(&task).await.contains("Scheduled as sch_"));
    let [run] = ended(&chancery, &chancery.items::<Schedule>("/v1/schedules").await[0]).await;
    assert_eq!((output(&run), run.session_id.as_ref()), ("Awake", Some(&task.session_id)));
}

#[tokio::test]
async fn the_inbox_has_budget_warnings_and_incidents_while_they_stand() {
    let chancery = installation().start().await;
    save(&chancery, "mail", "org", "dlp", "rules = [{ detector = 'email', action = 'flag' }]").await;
    save(
        &chancery,
        "wire",
        "org",
        "breaker",
        "signal = 'dlp_hits'\nlimit = 1\nwindow_seconds = 60\ncontainment = 'notify'",
    )
    .await;
    let spent = chancery.ask("a@example.org").await.usage.tokens();
    chancery
        .put("/v1/budgets/tight", json!({"scope": "org", "period": "month", "limit": {"tokens": spent + 1}}))
        .await
        .ok();
    for kind in [NoticeKind::Budget, NoticeKind::Incident] {
        eventually("a notice", async || notices(&chancery, kind).await.pop()).await;
    }
    assert_eq!(notices(&chancery.hire("Ada", "member").await, NoticeKind::Incident).await, []);
    chancery.delete("/v1/budgets/tight").await.ok();
    assert_eq!(notices(&chancery, NoticeKind::Budget).await, []);
}

#[tokio::test]
async fn another_organisations_service_account_has_an_inbox_of_its_own() {
    let chancery = installation().start().await;
    let acme = chancery.found("Acme").await;
    let robot = acme.with_key(&acme.issue(json!({"name": "robot", "holder": "service-account"})).await.token);
    for (account, prompt) in [(&acme, "Say Mine"), (&robot, "Say Its")] {
        run_now(account, &add(account, json!({"prompt": prompt, "at": NEVER})).await).await;
    }
    for (account, text) in [(&acme, "Mine"), (&robot, "Its")] {
        assert_eq!(
            Vec::from_iter(notices(account, NoticeKind::Result).await.iter().map(|notice| &notice.text)),
            [text]
        );
    }
}

#[tokio::test]
async fn dlp_cleans_a_schedule_and_a_blocked_last_result_costs_one_run() {
    let chancery = installation().start().await;
    let reporter = add(&chancery, json!({"prompt": "Say Codename Heron", "at": NEVER})).await;
    run_now(&chancery, &reporter).await;
    chancery.patch(&path(&reporter, ""), json!({"prompt": "Say Fine"})).await.ok();
    let rules =
        "rules = [{ detector = 'email', action = 'redact' }, { name = 'code', pattern = 'Heron', action = 'block' }]";
    save(&chancery, "words", "org", "dlp", rules).await;
    let cleaned = add(&chancery, json!({"prompt": "Write to ada@example.org", "at": NEVER})).await;
    assert!(!json!(cleaned).to_string().contains("ada@"), "{cleaned:?}");
    chancery
        .post("/v1/schedules", json!({"prompt": "Hi", "name": "Heron", "at": NEVER}))
        .await
        .problem(422, "blocked_content");
    for status in [RunStatus::Failed, RunStatus::Completed] {
        assert_eq!(run_now(&chancery, &reporter).await.status, status);
    }
}
