//! Traces as a collector receives them, and logs as an operator reads them.

mod collector;

use std::collections::BTreeSet;

use bus::raw::HeaderMap;
use chancery_tests::{Builder, Installation, Response, call_then_report, eventually, in_order, status, until};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use reqwest::{Method, StatusCode};
use schemas::{
    catalogue::spans,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use self::collector::{Collector, Span};

const AGENT: &str = "invoke_agent default";
const CALLERS_SPAN: &str = "00000000000000a7";

fn key() -> String {
    format!("sk-proj-{}", "Z7".repeat(16))
}

fn trace(number: u8) -> String {
    format!("{number:032x}")
}

fn traceparent(number: u8, flags: &str) -> String {
    format!("00-{}-{CALLERS_SPAN}-{flags}", trace(number))
}

fn exporting_to(collector: &Collector, more: &str) -> Builder {
    let section = format!("[telemetry]\nendpoint = {:?}\n{more}", collector.url);
    Installation::builder().toml(&section).env("OTEL_BSP_SCHEDULE_DELAY", "50")
}

async fn over_http(chancery: &Installation, traceparent: &str, key: &str) -> Task {
    let request = chancery.request(Method::POST, "/v1/tasks").header("traceparent", traceparent);
    let task = Response::of(request.header("idempotency-key", key).json(&json!({"prompt": "hi"}))).await.parse();
    chancery.finished(&task).await
}

async fn over_the_bus(chancery: &Installation, traceparent: &str, id: &str) -> Task {
    let (mut headers, body) = (HeaderMap::new(), json!({"id": id, "prompt": "hi"}).to_string());
    headers.insert("traceparent", traceparent);
    let nats = chancery.nats().await;
    nats.publish_with_headers("tasks.default", headers, body.into()).await.expect("the task is sent");
    let listed = async || Some(chancery.get(&format!("/v1/tasks/{id}")).await).filter(|found| found.status == 200);
    chancery.finished(&eventually("the task to be listed", listed).await.parse()).await
}

/// The names from a span up to its root. It fails if a parent is missing.
fn lineage<'a>(spans: &'a [Span], span: &'a Span) -> Vec<&'a str> {
    let parent = |child: &&Span| {
        let find = || spans.iter().find(|span| span.id == child.parent).unwrap_or_else(|| panic!("orphan: {child:?}"));
        (!child.parent.is_empty()).then(find)
    };
    std::iter::successors(Some(span), parent).map(|span| span.name.as_str()).collect()
}

fn log_lines(chancery: &Installation, message: &str) -> Vec<Value> {
    let says = |line: &Value| line["message"].as_str().is_some_and(|said| said.contains(message));
    chancery.log().lines().filter_map(|line| serde_json::from_str(line).ok()).filter(says).collect()
}

#[tokio::test]
async fn one_trace_covers_a_tree_of_subagents() {
    use crate::subagents::{delegating, obey};
    let collector = Collector::start().await;
    let mut chancery = exporting_to(&collector, "").script(obey).start().await;
    let root = chancery.ask(&delegating(&[&delegating(&["a"]), "b"])).await;
    chancery.queues_are_empty().await;
    chancery.stop().await;

    let (top, spans) = (collector.find(&root, AGENT).await, collector.spans());
    assert!(spans.iter().all(|span| span.trace == top.trace || span.get("chancery.task.id").is_empty()), "{spans:#?}");
    let lineages = BTreeSet::from_iter(spans.iter().filter(|it| it.trace == top.trace).map(|it| lineage(&spans, it)));
    for below in [&["chat scripted", "llm/complete", AGENT, AGENT][..], &["wait subagents", AGENT], &["wait subagents"]]
    {
        assert!(lineages.contains(&[below, &[AGENT, "POST /v1/tasks"]].concat()), "{below:?} is not in {lineages:#?}");
    }
}

#[tokio::test]
async fn one_trace_follows_a_task_through_every_process_its_parking_and_a_crash() {
    let collector = Collector::start().await;
    let write = call_then_report([("fs_write", json!({"path": "confidential.txt", "content": "confidential"}))]);
    let mut chancery = exporting_to(&collector, "").script(write).start().await;
    let task = chancery.ask("Write something confidential").await;
    let [approval] = chancery.pending().await;
    chancery.kill("session").await;
    chancery.decide(&approval, "once").await;
    assert!(chancery.output(&task).await.contains("confidential"));
    chancery.stop().await;

    let agent = collector.find(&task, AGENT).await;
    let (spans, others): (Vec<_>, Vec<_>) = collector.spans().into_iter().partition(|span| span.trace == agent.trace);
    assert!(others.iter().all(|span| span.get("chancery.task.id").is_empty()), "{others:#?}");
    let lineages: BTreeSet<_> = spans.iter().map(|span| lineage(&spans, span)).collect();
    assert_eq!(spans.iter().filter(|span| span.parent.is_empty()).count(), 1);
    for below in [
        &["chat scripted", "llm/complete"][..],
        &["permissions/decide"],
        &["wait approval"],
        &["receipts/admit", "tools/execute"],
        &["execute_tool fs_write", "tools/execute"],
    ] {
        assert!(lineages.contains(&[below, &[AGENT, "POST /v1/tasks"]].concat()), "{below:?} is not in {lineages:#?}");
    }
    let services: BTreeSet<_> = spans.iter().map(|span| span.resource["service.name"].clone()).collect();
    for service in ["gateway", "session", "llm", "permissions", "tools", "receipts"] {
        assert!(services.contains(&format!("chancery-{service}")), "{services:?}");
    }
    assert!(spans.iter().map(|span| &span.resource["process.pid"]).collect::<BTreeSet<_>>().len() >= 6);

    let chats = Vec::from_iter(spans.iter().filter(|span| span.name == "chat scripted"));
    let tokens = |span: &Span| span.get("gen_ai.usage.input_tokens").parse::<u64>().expect("a count of tokens");
    assert_eq!((chats.len(), chats.iter().map(|chat| tokens(chat)).sum::<u64>()), (2, tokens(&agent)));
    assert_eq!((chats[0].kind, chats[0].get("gen_ai.provider.name")), (SpanKind::Client, "openai"));
    assert_eq!(chats[0].get("gen_ai.conversation.id"), task.session_id.as_str());
    assert_eq!((agent.get("gen_ai.operation.name"), agent.get("chancery.task.status")), ("invoke_agent", "completed"));
    let [wait, tool] = ["wait approval", "execute_tool fs_write"]
        .map(|name| spans.iter().find(|span| span.name == name).expect("it has a lineage"));
    assert_eq!(wait.get("gen_ai.tool.call.id"), tool.get("gen_ai.tool.call.id"));
    let times = [agent.nanos.start, wait.nanos.start, wait.nanos.end, tool.nanos.start];
    assert!(times.is_sorted() && !wait.nanos.is_empty() && wait.nanos.end <= agent.nanos.end, "{times:?}");

    for span in &spans {
        let is_listed = |operation: &&spans::Operation| {
            let listed = [operation.attributes, &[spans::key::TASK, spans::key::ERROR]].concat();
            span.attributes.keys().all(|key| listed.contains(&key.as_str()))
        };
        assert!(spans::ALL.iter().any(is_listed), "the catalogue lacks an attribute of {span:?}");
    }
    assert!(!format!("{spans:?}{others:?}").contains("confidential"));
}

#[tokio::test]
async fn a_callers_trace_and_its_sampling_are_followed_and_the_last_spans_leave_at_shutdown() {
    let collector = Collector::start().await;
    let mut chancery = Installation::builder()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
        .env("OTEL_SERVICE_NAME", "staging")
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .start()
        .await;
    let http = over_http(&chancery, &traceparent(1, "01"), "a").await;
    let bus = over_the_bus(&chancery, &traceparent(2, "01"), "b").await;
    let unsampled = [
        over_http(&chancery, &traceparent(3, "00"), "c").await,
        over_the_bus(&chancery, &traceparent(4, "00"), "d").await,
    ];
    let orphan = over_the_bus(&chancery, "nonsense", "e").await;
    assert_eq!(over_http(&chancery, &traceparent(5, "01"), "a").await.id, http.id, "the key is bound to no trace");
    chancery.stop().await;

    let spans = collector.spans();
    let of = |task: &Task| Vec::from_iter(spans.iter().filter(|span| span.get("chancery.task.id") == task.id.as_str()));
    let agent = |task| *of(task).iter().find(|span| span.name == AGENT).expect("the span was flushed");
    for task in [&http, &bus, &orphan] {
        assert!(of(task).iter().any(|span| span.name == "chat scripted"));
        assert!(of(task).iter().all(|span| span.trace == agent(task).trace));
    }
    let request = spans.iter().find(|span| span.id == agent(&http).parent).expect("the request has a span");
    assert_eq!((&request.trace, &*request.parent, request.kind), (&trace(1), CALLERS_SPAN, SpanKind::Server));
    assert_eq!((&agent(&bus).trace, &*agent(&bus).parent), (&trace(2), CALLERS_SPAN));
    assert_eq!((&*agent(&orphan).parent, &*agent(&orphan).resource["service.name"]), ("", "staging-session"));
    assert!(unsampled.iter().all(|task| of(task).is_empty()));
    assert!(spans.iter().all(|span| span.trace != trace(3) && span.trace != trace(4)));
    assert!(collector.exports().iter().all(|headers| headers["x-team"] == "blue"));
}

#[tokio::test]
async fn a_ratio_of_zero_records_only_what_a_caller_has_sampled() {
    let collector = Collector::start().await;
    let mut chancery = exporting_to(&collector, "sample_ratio = 0").start().await;
    chancery.ask("hi").await;
    over_the_bus(&chancery, "", "a").await;
    let sampled = over_http(&chancery, &traceparent(1, "01"), "b").await;
    chancery.stop().await;
    collector.find(&sampled, AGENT).await;
    assert_eq!(BTreeSet::from_iter(collector.spans().into_iter().map(|span| span.trace)), [trace(1)].into());
}

#[tokio::test]
async fn content_is_exported_on_request_with_its_keys_masked() {
    let collector = Collector::start().await;
    let read = call_then_report([("fs_read", json!({"path": "notes.txt"}))]);
    let chancery = exporting_to(&collector, "capture_content = true").script(read).allow("fs_read");
    let chancery = chancery.file("notes.txt", format!("plums\n{}", key())).start().await;
    let task = chancery.ask(&format!("Read my notes with {}", key())).await;

    let (chat, tool) =
        (collector.find(&task, "chat scripted").await, collector.find(&task, "execute_tool fs_read").await);
    let parse = |key| serde_json::from_str::<Value>(chat.get(key)).expect("content is JSON");
    let prompt = json!([{"role": "user", "parts": [{"type": "text", "content": "Read my notes with [masked]"}]}]);
    assert_eq!(parse("gen_ai.input.messages"), prompt);
    assert_eq!(parse("gen_ai.output.messages")[0]["parts"][0]["name"], "fs_read");
    assert_eq!(tool.get("gen_ai.tool.call.arguments"), r#"{"path":"notes.txt"}"#);
    assert!(["plums", "[masked]"].iter().all(|part| tool.get("gen_ai.tool.call.result").contains(part)), "{tool:?}");

    chancery.model.set_script(in_order([status(401, "no")]));
    let failed = chancery.ask("Fail").await;
    for name in [AGENT, "chat scripted"] {
        let (span, problem) = (collector.find(&failed, name).await, failed.error.as_ref().expect("the task failed"));
        assert_eq!((span.has_failed, span.get("error.type")), (true, &*problem.code.to_string()));
    }
    assert!(!format!("{:?}", collector.spans()).contains(&key()));
}

#[tokio::test]
async fn a_collector_that_hangs_or_refuses_holds_up_no_task() {
    let collector = Collector::start().await;
    collector.answer(None);
    let chancery = exporting_to(&collector, "").env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let chancery = chancery.env("OTEL_BSP_MAX_QUEUE_SIZE", "2").start().await;
    chancery.ask("First").await;
    until("an export", || !collector.exports().is_empty()).await;
    for _ in 0..4 {
        assert_eq!(chancery.ask("Meanwhile").await.status, TaskStatus::Completed);
    }
    let said = |message| log_lines(&chancery, message).iter().filter(|line| line["service"] == "llm").count();
    collector.answer(Some(StatusCode::UNAUTHORIZED));
    eventually("a warning", async || chancery.ask("Refused").await.output.filter(|_| said("spans are dropped") > 0))
        .await;
    collector.answer(Some(StatusCode::OK));
    eventually("a recovery", async || chancery.ask("Taken").await.output.filter(|_| said("takes spans again") > 0))
        .await;
    assert_eq!(said("spans are dropped"), 1);
}

#[tokio::test]
async fn a_log_line_names_its_service_task_and_trace_and_no_key_with_export_off() {
    let refusal = status(400, json!({"error": {"message": format!("the proxy rejected {}", key())}}));
    let chancery = Installation::builder().script(in_order([refusal])).start().await;
    let (followed, alone) = (over_http(&chancery, &traceparent(1, "01"), "a").await, chancery.ask("hi").await);

    let [first, second] = log_lines(&chancery, "the proxy rejected [masked]").try_into().expect("a line for each");
    assert_eq!(json!([first["service"], first["task"], first["trace_id"]]), json!(["llm", followed.id, trace(1)]));
    assert_eq!(json!([second["level"], second["task"]]), json!(["WARN", alone.id]));
    assert!(second["trace_id"].as_str().is_some_and(|id| id.len() == 32 && id != trace(1)), "{second}");
    assert!(!chancery.log().contains(&key()));
}
