//! Finding tasks, counting them, and replaying one as a waterfall.

use chancery_tests::{Gate, Installation, call_then_report, echo, eventually, say, status};
use futures::future::join_all;
use schemas::{
    Page, ServiceName,
    session::SessionSummary,
    task::{Task, TaskStatus},
    timeline::{Activity, Awaited, Span, Timeline, Work},
};
use serde_json::json;

async fn found(chancery: &Installation, query: &str) -> Vec<String> {
    let tasks: Vec<Task> = chancery.items(&format!("/v1/tasks?{query}")).await;
    tasks.into_iter().map(|task| task.output.unwrap_or_else(|| task.status.to_string())).collect()
}

async fn counted(chancery: &Installation, span: Span) -> [u64; 4] {
    let activity: Activity = chancery.get(&format!("/v1/activity?span={span}")).await.parse();
    let total = activity.total;
    assert_eq!(activity.buckets.iter().map(|bucket| bucket.ended.count()).sum::<u64>(), total.count());
    assert_eq!(total.p50_ms.is_some(), total.completed > 0);
    [total.completed, total.failed, total.cancelled, activity.running]
}

async fn finds_and_counts(mut chancery: Installation) {
    let first = chancery.ask("Résumé of the ÉCOLE").await;
    let second = chancery.ask_in(&first.session_id, "100% of a_b").await;
    chancery.ask("1000 of axb").await;
    chancery.model.set_script(|_| status(400, "{}"));
    chancery.ask("école\0 fermée").await;
    let never = Gate::new();
    chancery.model.set_script(move |_| say("late").after(&never));
    let slow = chancery.submit("Slow").await;
    chancery.reaches(&slow, TaskStatus::Running).await;
    assert_eq!(counted(&chancery, Span::Day).await, [3, 1, 0, 1]);
    chancery.cancel(&slow).await.ok();
    chancery.finished(&slow).await;

    let check = async |chancery: &Installation| {
        let all_found = async || (found(chancery, "search=o").await.len() == 5).then_some(());
        eventually("every task to be found", all_found).await;
        for (query, expected) in [
            ("search=ecole".to_owned(), &["failed", "Résumé of the ÉCOLE"][..]),
            ("search=École+RESUME".into(), &["Résumé of the ÉCOLE"]),
            ("search=ecole&status=failed".into(), &["failed"]),
            ("search=100%25".into(), &["100% of a_b"]),
            ("search=a_b".into(), &["100% of a_b"]),
            ("search=%27%00%5C!".into(), &[]),
            (format!("until={}", second.created_at), &["Résumé of the ÉCOLE"]),
            (format!("since={}&session_id={}", second.created_at, first.session_id), &["100% of a_b"]),
        ] {
            assert_eq!(found(chancery, &query).await, expected, "{query}");
        }
        let sessions: Vec<SessionSummary> = chancery.items("/v1/sessions?search=A_B").await;
        assert_eq!(Vec::from_iter(sessions.iter().map(|session| &session.id)), [&first.session_id]);
        for &span in Span::ALL {
            assert_eq!(counted(chancery, span).await, [3, 1, 1, 0], "{span}");
        }
    };
    check(&chancery).await;
    chancery.get("/v1/tasks?since=yesterday").await.problem(400, "invalid_request");
    chancery.get("/v1/activity?span=year").await.problem(400, "invalid_request");
    chancery.get(&format!("/v1/sessions?search={}", "a".repeat(1001))).await.problem(400, "invalid_request");

    // As the migration leaves the rows of an earlier release.
    let blank = "UPDATE tasks SET title = NULL, search = NULL, ended_hour = NULL, ended_minute = NULL, latency = NULL";
    chancery.store(ServiceName::Session).await.execute(kit::sql!(blank)).await.unwrap();
    assert!(found(&chancery, "search=o").await.is_empty());
    chancery.restart().await;
    check(&chancery).await;

    chancery.stop().await;
    chancery.remove_store(ServiceName::Session).await;
    chancery.start().await;
    check(&chancery).await;
}

#[tokio::test]
async fn tasks_are_found_and_counted_after_an_upgrade_and_a_rebuild() {
    finds_and_counts(Installation::builder().sqlite().start().await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn tasks_are_found_and_counted_on_postgres() {
    finds_and_counts(Installation::builder().postgres().start().await).await;
}

#[tokio::test]
async fn a_waterfall_shows_calls_side_by_side_with_their_waits_and_links() {
    let both = [("fs_read", json!({"path": "note.txt"})), ("fs_write", json!({"path": "a.txt", "content": "<i>a"}))];
    let chancery = Installation::builder().script(call_then_report(both)).file("note.txt", "<u>note").start().await;
    let task = chancery.ask("Do <b>both\nnow").await;
    let [approval] = chancery.pending().await;
    let path = format!("/tasks/{}", task.id);
    assert!(chancery.page(&path).await.text.contains("waits for a person"));
    chancery.decide(&approval, "once").await;
    let task = chancery.finished(&task).await;

    let timeline: Timeline = chancery.get(&format!("/v1{path}/timeline")).await.parse();
    let names: Vec<_> = timeline.steps.iter().map(|step| step.work.name()).collect();
    assert_eq!(names, ["Queued", "Model", "fs_read", "fs_write", "Model"]);
    let [_, _, read, write, answer] = &timeline.steps[..] else { unreachable!() };
    assert!(read.started_at == write.started_at && read.ended_at < write.ended_at);
    assert_eq!((Some(answer.started_at), answer.ended_at), (write.ended_at, task.ended_at));
    let tokens = timeline.steps.iter().filter_map(|step| step.work.usage()).map(|usage| usage.tokens());
    assert_eq!(tokens.sum::<u64>(), task.usage.tokens());
    let Work::Call(call) = &write.work else { panic!("{write:?}") };
    assert_eq!(call.waits[0].awaited, Awaited::Approval { approval_id: approval.id.clone() });

    let page = chancery.page(&path).await.text;
    for link in [
        format!("approvals/{}", approval.id),
        format!("receipts?call_id={}", call.call_id),
        format!("receipts?task_id={}", task.id),
        format!("chat/{}", task.session_id),
    ] {
        assert!(page.contains(&format!("href=\"{link}\"")), "{link} in {page}");
        assert_eq!(chancery.page(&format!("/{link}")).await.status, 200, "{link}");
    }
    let list = chancery.page("/tasks?search=%3Cb%3Eboth").await.text;
    assert!(list.contains(task.id.as_str()) && page.contains("note.txt") && !page.contains("Cancel task"));
    assert!(["<b>", "<i>", "<u>"].iter().all(|tag| !page.contains(tag) && !list.contains(tag)));

    let drawn = chancery.cli(&["tasks", "timeline", task.id.as_str()]).await.ok();
    assert!(drawn.lines().any(|line| line.contains('░') && line.contains("fs_write waited")), "{drawn}");
    for (noun, id) in [("tasks", task.id.as_str()), ("sessions", task.session_id.as_str())] {
        assert_eq!(chancery.cli(&[noun, "--search", "NOW", "--json"]).await.json()[0]["id"], id);
        assert_eq!(chancery.cli(&[noun, "--search", "never", "--json"]).await.json(), json!([]));
    }
    assert_eq!(chancery.cli(&["tasks", "--until", "1h", "--json"]).await.json(), json!([]));
}

#[tokio::test]
async fn the_list_pages_under_its_filters_and_a_task_is_cancelled_from_its_page() {
    let chancery = Installation::builder().script(echo).start().await;
    assert!(chancery.page("/tasks").await.text.contains("No tasks yet"));
    let never = Gate::new();
    chancery.model.set_script(move |_| say("late").after(&never));
    let other = chancery.submit("Other").await;
    join_all((0..101).map(|_| chancery.submit_in(&other.session_id, "R&D"))).await;

    let rows = |page: &str| page.matches("href=\"tasks/tsk_").count();
    let first = chancery.page("/tasks?search=r%26d&status=&from=2020-01-01&to=9999-12-31").await.text;
    let older = first.split("rel=\"next\" href=\"").nth(1).unwrap().split('"').next().unwrap().replace("&#38;", "&");
    assert_eq!((rows(&first), rows(&chancery.page(&format!("/{older}")).await.text)), (100, 1));
    assert!(chancery.page("/tasks?to=2020-01-01").await.text.contains("No task matches"));
    for (path, status) in [("/tasks?from=soon", 400), ("/tasks?cursor=x", 400), ("/tasks/tsk_none", 404)] {
        assert_eq!(chancery.page(path).await.status, status, "{path}");
    }

    let path = format!("/tasks/{}", other.id);
    let pasted = chancery.page(&format!("/tasks?search=+{}", other.id)).await;
    assert!(pasted.header("location").unwrap().ends_with(&path));
    assert!(chancery.page(&path).await.text.contains("Cancel task"));
    assert_eq!(chancery.submit_form(&format!("{path}/cancel"), &[]).await.status, 303);
    assert_eq!(chancery.finished(&other).await.status, TaskStatus::Cancelled);
    assert_eq!(chancery.get("/v1/tasks?status=cancelled").await.parse::<Page<Task>>().items.len(), 1);
}
