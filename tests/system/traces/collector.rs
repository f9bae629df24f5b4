//! A collector on loopback, which decodes OTLP exports with the protocol's own types.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use chancery_tests::eventually;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{span::SpanKind, status::StatusCode as SpanStatus},
};
use prost::Message;
use schemas::task::Task;
use tokio::{net::TcpListener, sync::watch};

#[derive(Debug, Clone)]
pub(super) struct Span {
    pub(super) name: String,
    pub(super) kind: SpanKind,
    pub(super) trace: String,
    pub(super) id: String,
    /// Empty for a root.
    pub(super) parent: String,
    pub(super) nanos: std::ops::Range<u64>,
    pub(super) has_failed: bool,
    pub(super) attributes: BTreeMap<String, String>,
    pub(super) resource: BTreeMap<String, String>,
}

impl Span {
    pub(super) fn get(&self, key: &str) -> &str {
        self.attributes.get(key).map_or("", String::as_str)
    }
}

#[derive(Default)]
struct Received {
    spans: Vec<Span>,
    headers: Vec<HeaderMap>,
}

#[derive(Clone)]
pub(super) struct Collector {
    pub(super) url: String,
    received: Arc<Mutex<Received>>,
    /// With none, it leaves each export unanswered.
    answer: watch::Sender<Option<StatusCode>>,
}

impl Collector {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let collector = Self { url, received: Arc::default(), answer: watch::Sender::new(Some(StatusCode::OK)) };
        let routes = Router::new().route("/v1/traces", post(receive)).with_state(collector.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        collector
    }

    pub(super) fn answer(&self, status: Option<StatusCode>) {
        self.answer.send_replace(status);
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        self.received.lock().expect("no panic holds this lock").spans.clone()
    }

    /// The headers of each export, whatever its answer.
    pub(super) fn exports(&self) -> Vec<HeaderMap> {
        self.received.lock().expect("no panic holds this lock").headers.clone()
    }

    /// Waits for the span of this name that belongs to a task.
    pub(super) async fn find(&self, task: &Task, name: &str) -> Span {
        let is_wanted = |span: &Span| span.name == name && span.get("chancery.task.id") == task.id.as_str();
        eventually(&format!("the span {name}"), async || self.spans().into_iter().find(is_wanted)).await
    }
}

async fn receive(State(collector): State<Collector>, headers: HeaderMap, body: Bytes) -> StatusCode {
    assert_eq!(headers["content-type"], "application/x-protobuf");
    collector.received.lock().expect("no panic holds this lock").headers.push(headers);
    let status = collector.answer.subscribe().wait_for(Option::is_some).await.ok().and_then(|status| *status);
    if status == Some(StatusCode::OK) {
        let spans = decode(ExportTraceServiceRequest::decode(body).expect("an export is valid OTLP"));
        collector.received.lock().expect("no panic holds this lock").spans.extend(spans);
    }
    status.expect("the collector holds the sender")
}

fn decode(export: ExportTraceServiceRequest) -> Vec<Span> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let mut spans = Vec::new();
    for process in export.resource_spans {
        let resource = table(process.resource.unwrap_or_default().attributes);
        spans.extend(process.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
            kind: span.kind(),
            trace: hex(&span.trace_id),
            id: hex(&span.span_id),
            parent: hex(&span.parent_span_id),
            nanos: span.start_time_unix_nano..span.end_time_unix_nano,
            has_failed: span.status.is_some_and(|status| status.code() == SpanStatus::Error),
            attributes: table(span.attributes),
            resource: resource.clone(),
            name: span.name,
        }));
    }
    spans
}

fn table(pairs: Vec<KeyValue>) -> BTreeMap<String, String> {
    let text = |value| match value {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    pairs.into_iter().map(|pair| (pair.key, text(pair.value.and_then(|value| value.value)))).collect()
}
