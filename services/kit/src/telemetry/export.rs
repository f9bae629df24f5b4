//! Sending spans to a collector. They go in batches from a thread of their own, and are dropped if it falls behind.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use bus::trace::{self, Parent, Record, Recorder};
use opentelemetry::{
    Array, Context, InstrumentationScope, KeyValue, SpanId, TraceFlags,
    trace::{SpanContext, SpanKind, Status, TraceContextExt},
};
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchSpanProcessor, SamplingDecision, SpanData, SpanExporter, SpanProcessor},
};
use schemas::{
    InstanceId, ServiceName,
    catalogue::spans::{Role, key},
};
use serde_json::Value;

use super::{content, mask, settings::Settings};
use crate::config::Telemetry;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a process that is stopping waits for the collector.
const LAST_FLUSH: Duration = Duration::from_secs(2);

/// This process's export.
pub(crate) struct Export(Arc<BatchSpanProcessor>);

impl Export {
    /// `OTEL_*` variables may be meant for another program on the host, so a bad one stops the export alone.
    pub(crate) fn start(config: &Telemetry, service: ServiceName, instance: &InstanceId) -> Option<Self> {
        let settings = Settings::resolve(config, service, |name| std::env::var(name).ok());
        let started = settings.and_then(|settings| settings.map(|settings| Self::with(settings, instance)).transpose());
        started.inspect_err(|error| tracing::warn!(%error, "no spans will be exported")).ok()?
    }

    fn with(settings: Settings, instance: &InstanceId) -> anyhow::Result<Self> {
        let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
        let otlp = otlp.with_endpoint(settings.endpoint.as_str()).build()?;
        let address = settings.endpoint.origin().ascii_serialization();
        let mut batches = BatchSpanProcessor::builder(Collector { otlp, address, is_away: false.into() }).build();
        let process = [
            KeyValue::new("service.version", VERSION),
            KeyValue::new("service.instance.id", instance.to_string()),
            KeyValue::new("process.pid", i64::from(std::process::id())),
        ];
        let resource = Resource::builder().with_service_name(settings.service_name.clone()).with_attributes(process);
        batches.set_resource(&resource.build());
        let (batches, library) = (Arc::new(batches), InstrumentationScope::builder("chancery").with_version(VERSION));
        trace::record_with(Batcher { settings, batches: batches.clone(), library: library.build() });
        Ok(Self(batches))
    }

    pub(crate) async fn finish(self, time_left: Duration) {
        let limit = time_left.min(LAST_FLUSH);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(limit)).await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

struct Batcher {
    settings: Settings,
    batches: Arc<BatchSpanProcessor>,
    library: InstrumentationScope,
}

impl Recorder for Batcher {
    fn samples(&self, trace: u128, caller: Option<Parent>) -> bool {
        let caller = caller.map(|caller| Context::new().with_remote_span_context(span_context(caller)));
        let answer =
            self.settings.sampler.should_sample(caller.as_ref(), trace.into(), "", &SpanKind::Server, &[], &[]);
        answer.decision == SamplingDecision::RecordAndSample
    }

    fn captures_content(&self) -> bool {
        self.settings.captures_content
    }

    fn record(&self, span: Record) {
        let operation = span.operation.is_gen_ai.then(|| KeyValue::new(key::OPERATION, span.operation.name));
        let facts = span.attributes.into_iter().map(|(key, value)| KeyValue::new(key, attribute(value)));
        let content = span.content.into_iter().map(|(key, value)| KeyValue::new(key, content::fit_to_export(value)));
        let span_kind = match span.operation.role {
            Role::Server => SpanKind::Server,
            Role::Client => SpanKind::Client,
            Role::Internal => SpanKind::Internal,
        };
        self.batches.on_end(SpanData {
            span_context: span_context(span.place),
            parent_span_id: span.parent_span.map_or(SpanId::INVALID, SpanId::from),
            parent_span_is_remote: span.parent_span.is_some() && span_kind == SpanKind::Server,
            span_kind,
            name: mask::text(&span.name).into_owned().into(),
            start_time: span.started_at,
            end_time: span.ended_at.unwrap_or_else(SystemTime::now),
            attributes: operation.into_iter().chain(facts).chain(content).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: if span.has_failed { Status::error("") } else { Status::Unset },
            instrumentation_scope: self.library.clone(),
        });
    }
}

fn span_context(place: Parent) -> SpanContext {
    let flags = TraceFlags::default().with_sampled(place.is_sampled());
    SpanContext::new(place.trace.into(), place.span.into(), flags, false, Default::default())
}

fn attribute(mut value: Value) -> opentelemetry::Value {
    mask::tree(&mut value);
    match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => flag.into(),
        Value::Array(words) => {
            let words = words.iter().filter_map(|word| Some(word.as_str()?.to_owned().into()));
            opentelemetry::Value::Array(Array::String(words.collect()))
        }
        other => other.as_i64().map_or_else(|| other.to_string().into(), Into::into),
    }
}

/// Says once that the collector is away, and once that it is back.
#[derive(Debug)]
struct Collector {
    otlp: opentelemetry_otlp::SpanExporter,
    address: String,
    is_away: AtomicBool,
}

impl SpanExporter for Collector {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (sent, collector) = (self.otlp.export(batch).await, &self.address);
        match (&sent, self.is_away.swap(sent.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!(collector, %error, "spans are dropped until the collector answers"),
            (Ok(()), true) => tracing::info!(collector, "the collector takes spans again"),
            _ => {}
        }
        sent
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
