//! `/metrics` and `/v1/queues` on real installations, and the files that are made from the catalogue or that name it.

mod deploy;
mod reference;
mod scrape;

use std::{collections::BTreeSet, fs, net::TcpListener};

use chancery_tests::{
    Daemon, Gate, Host, Installation, NODES, Response, call, call_then_report, eventually, http_client, say, status,
};
use reqwest::Method;
use schemas::{ServiceName, catalogue::metrics, service::QueueDepth};
use serde_json::json;

use self::scrape::{Scrape, reaches, scrape};

#[tokio::test]
async fn every_metric_follows_the_work_and_no_label_is_a_strangers_text() {
    let calls = [("fs_write", json!({"path": "a.txt", "content": "a"})), ("invented_tool", json!({}))];
    let priced = "[models.default.price]\ninput = 2\noutput = 10";
    let chancery = Installation::builder().script(call_then_report(calls)).toml(priced).start().await;
    let fresh = scrape(&chancery, "").await;
    assert_eq!(fresh.values("chancery_tasks_total"), [0.0; 3]);
    assert_eq!(fresh.values("chancery_waiting_for_person"), [0.0; 6]);
    reaches(&chancery, "chancery_service_up", ServiceName::ALL.len() as f64).await;

    let task = chancery.ask("Write a.txt").await;
    let [approval] = chancery.pending().await;
    let held = reaches(&chancery, r#"chancery_waiting_for_person kind="approval""#, 1.0).await;
    assert!(held.sum(r#"chancery_longest_wait_seconds kind="approval""#) > 0.0);
    chancery.decide(&approval, "once").await;
    let usage = chancery.finished(&task).await.usage;
    chancery.model.set_script(|_| status(400, "no"));
    chancery.ask("Fail").await;
    chancery.get("/invented_path").await.problem(404, "not_found");
    Response::of(chancery.request(Method::from_bytes(b"INVENTED").unwrap(), "/v1/tasks")).await;

    let done = reaches(&chancery, "chancery_tasks_total", 2.0).await;
    for (series, expected) in [
        (r#"chancery_tasks_total status="completed""#, 1.0),
        (r#"chancery_task_failures_total code="model_rejected""#, 1.0),
        (r#"chancery_tasks_accepted_total surface="http""#, 2.0),
        (r#"chancery_task_duration_seconds_bucket le="+Inf""#, 2.0),
        (r#"chancery_session_events_total event="call_held""#, 1.0),
        (r#"chancery_model_calls_total outcome="completed""#, 2.0),
        (r#"chancery_model_tokens_total kind="input""#, usage.input_tokens as f64),
        (r#"chancery_model_tokens_total kind="output""#, usage.output_tokens as f64),
        ("chancery_model_cost_dollars_total", (2 * usage.input_tokens + 10 * usage.output_tokens) as f64 / 1e6),
        (r#"chancery_decisions_total decision="allow" tier="write""#, 1.0),
        (r#"chancery_tool_calls_total tool="fs_write" outcome="ok""#, 1.0),
        (r#"chancery_http_requests_total method="POST" route="/v1/approvals/{id}" status="200""#, 1.0),
        (r#"chancery_http_requests_total route="unmatched" status="404""#, 1.0),
        (r#"chancery_http_requests_total method="other""#, 1.0),
        ("chancery_waiting_for_person", 0.0),
    ] {
        assert!((done.sum(series) - expected).abs() < 1e-9, "{series} is not {expected} in\n{}", done.0);
    }
    assert!(!done.0.to_lowercase().contains("invented") && !done.0.contains(task.id.as_str()), "{}", done.0);
    assert_eq!(done.families(), metrics::ALL.iter().map(|metric| metric.name).collect());
    deploy::promtool(&["check", "metrics"], &done.0).await;

    let llm = scrape(&chancery, "?service=llm").await;
    assert_eq!((llm.values("chancery_bus_up").len(), llm.sum("chancery_model_calls_total")), (1, 3.0));
    assert!(chancery.get("/metrics?service=lm").await.problem(400, "invalid_request").contains("llm"));
    Response::of(chancery.anonymous(Method::GET, "/metrics")).await.problem(401, "unauthorized");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn questions_doubts_and_dead_letters_wait_for_a_person_too() {
    let ask = |_: &_| call("ask_user", json!({"question": "Which?"}));
    let chancery = Installation::builder().script(ask).allow("fs_edit").file("a.txt", "a").start().await;
    chancery.ask("Ask me").await;
    reaches(&chancery, r#"chancery_waiting_for_person kind="question""#, 1.0).await;

    chancery.model.set_script(|_| call("fs_edit", json!({"path": "a.txt", "old": "a", "new": "b"})));
    chancery.arm("tools.after_admit");
    chancery.submit("Edit a.txt").await;
    reaches(&chancery, r#"chancery_waiting_for_person kind="unknown_effect""#, 1.0).await;

    let gate = Gate::new();
    let held = gate.clone();
    chancery.model.set_script(move |_| say("Done").after(&held));
    let poisoned = chancery.submit("Keep failing").await;
    fs::write(chancery.home().join(format!("fail-points/poison.{}", poisoned.id)), "panic").unwrap();
    gate.release();
    reaches(&chancery, r#"chancery_waiting_for_person kind="dead_letter""#, 1.0).await;
    reaches(&chancery, r#"chancery_task_failures_total code="dead_letter""#, 1.0).await;
}

#[tokio::test]
async fn a_key_that_has_scraped_stops_when_it_is_replaced() {
    let chancery = Installation::builder().start().await;
    let old = chancery.endpoint().token.clone();
    scrape(&chancery, "").await;
    crate::owner::reset(&chancery).await;
    let is_refused = async || {
        let response = Response::of(chancery.anonymous(Method::GET, "/metrics").bearer_auth(&old)).await;
        (response.status == 401).then_some(())
    };
    eventually("the old key to be refused", is_refused).await;
}

#[tokio::test]
async fn queues_show_what_waits_and_what_is_in_hand() {
    let gate = Gate::new();
    let held = gate.clone();
    let limits = "[limits]\nconcurrent_tasks = 1\nqueued_tasks = 10";
    let chancery = Installation::builder().script(move |_| say("Done").after(&held)).toml(limits).start().await;
    for _ in 0..3 {
        chancery.submit("Wait").await;
    }
    gate.reached().await;

    let tasks = QueueDepth { name: "tasks".into(), waiting: 2, in_hand: 1, capacity: Some(10) };
    let inputs = QueueDepth { name: "inputs".into(), waiting: 0, in_hand: 0, capacity: None };
    let queues: Vec<QueueDepth> = chancery.items("/v1/queues").await;
    assert_eq!(queues, [tasks, inputs]);
    assert_eq!(chancery.cli(&["status", "--queues", "--json"]).await.json(), json!(queues));
    let table = chancery.cli(&["status", "--queues"]).await.ok();
    assert!(table.lines().any(|line| line.split_whitespace().eq(["tasks", "2", "1", "10"])), "{table}");
    reaches(&chancery, "chancery_queue_waiting", 2.0).await;
    gate.release();
    reaches(&chancery, "chancery_queue_in_hand", 0.0).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_scrape_covers_every_replica_and_outlasts_each_outage() {
    let cluster = Installation::builder().cluster().await;
    for _ in 0..4 {
        cluster.ask("Hello").await;
    }
    // A scrape does without the figures of a store that is slow to answer.
    let with_every_store = async || {
        let scrape = reaches(&cluster, "chancery_bus_up", 2.0 * ServiceName::ALL.len() as f64).await;
        (scrape.values("chancery_outbox_due").len() >= ServiceName::ALL.len() - 1).then_some(scrape)
    };
    let whole = eventually("a scrape with every store's figures", with_every_store).await;
    let completed = whole.values(r#"chancery_tasks_total status="completed""#);
    assert_eq!((completed.len(), completed.iter().sum()), (2, 4.0));
    assert_eq!(whole.values("chancery_waiting_for_person"), [0.0; 6], "replicas share one figure");
    assert_eq!(whole.values("chancery_outbox_due").len(), ServiceName::ALL.len() - 1, "only the gateway has no store");

    cluster.member("session-1").kill().await;
    cluster.revive("session-1").await;
    let restarted = reaches(&cluster, r#"chancery_bus_up service="session""#, 2.0).await;
    let lines = |scrape: &Scrape| scrape.lines(r#"chancery_tasks_total status="completed""#).collect::<BTreeSet<_>>();
    assert_eq!(lines(&restarted).intersection(&lines(&whole)).count(), 1, "the survivor's series alone goes on");

    for member in ["identity-1", "identity-2", "session-1", "session-2"] {
        cluster.member(member).kill().await;
    }
    let partial = reaches(&cluster, "chancery_service_up", ServiceName::ALL.len() as f64 - 2.0).await;
    assert_eq!(partial.values(r#"chancery_service_up service="identity""#), [0.0]);
    assert_eq!(partial.values("chancery_queue_waiting").len(), 2);
    assert_eq!(partial.sum("chancery_model_calls_total"), 4.0);

    for node in NODES {
        cluster.member(node).kill().await;
    }
    assert_eq!(reaches(&cluster, "chancery_bus_up", 0.0).await.values("chancery_bus_up"), [0.0]);
}

#[tokio::test]
async fn a_lone_service_serves_its_own_metrics_without_the_bus() {
    let mut chancery = Installation::builder().sqlite().start().await;
    let (host, _reservation) = Host::reserve();
    let address = TcpListener::bind((host.ip, 0)).unwrap().local_addr().unwrap().to_string();
    let command = chancery.command(&["serve", "session", "--metrics-listen", &address]).into_std();
    let lone = Daemon::new("lone", command, chancery.home());
    lone.start();
    let bus_is = async |state: f64| {
        let text = http_client().get(format!("http://{address}/metrics")).send().await.ok()?.text().await.ok()?;
        Some(Scrape(text)).filter(|own| own.values("chancery_bus_up") == [state])
    };
    eventually("the lone service to connect", async || bus_is(1.0).await).await;
    chancery.stop().await;
    let own = eventually("the lone service to miss the bus", async || bus_is(0.0).await).await;
    assert_eq!(own.values("chancery_tasks_total"), [0.0; 3]);
}
