//! One request to one provider: its live text, its span and its row in the ledger.

use std::time::Duration;

use bus::{Request, trace::Span};
use kit::telemetry::content;
use schemas::{
    MessageId, Timestamp,
    catalogue::spans::{CHAT, key},
    llm::{Complete, Completion, Purpose},
    task::Usage,
};
use tokio::sync::mpsc;

use crate::{
    Llm,
    deltas::Deltas,
    failure::{Failure, Kind},
    reply::Reply,
    settings::{Backend, Settings},
    store::Entry,
};

/// Lets a live caller reach its own time limit first, and say so.
const GRACE: Duration = Duration::from_secs(10);

/// `None` if the caller stopped waiting, which closes the connection to the provider.
pub(crate) async fn attempt(llm: &Llm, request: &Request<Complete>) -> Option<Result<Completion, Failure>> {
    let (body, message_id, started_at) = (&request.body, MessageId::generate(), Timestamp::now());
    let mut span = begin_span(&llm.settings, body);
    let (live, pieces) = mpsc::unbounded_channel();
    let is_followed = body.purpose == Purpose::Turn;
    let mut reply = Reply::new(body, move |text| {
        if is_followed {
            // The relay outlives the provider's stream, so the channel is open.
            let _ = live.send(text.to_owned());
        }
    });
    let deltas = Deltas::new(llm, body, message_id.clone(), pieces);
    let streaming = within(llm.task_time, llm.provider.stream(body, &mut reply));
    let ended = request.abandoned.run_until_cancelled(span.scope().around(deltas.during(streaming))).await;

    let (outcome, usage): (String, _) = match &ended {
        Some(Ok(())) => ("completed".into(), reply.usage()),
        Some(Err(failure)) if reply.is_empty() => (failure.code().to_string(), Usage::default()),
        Some(Err(failure)) => (failure.code().to_string(), reply.usage()),
        None => ("abandoned".into(), reply.usage()),
    };
    let (model, ended_at) = (&llm.settings.model, Timestamp::now());
    let cache = reply.cache();
    let cost = llm.settings.tariff.cost(usage, cache, ended_at);
    span.value(key::INPUT_TOKENS, usage.input_tokens).value(key::OUTPUT_TOKENS, usage.output_tokens);
    span.value(key::CACHED_TOKENS, cache.read_tokens);
    let ended = ended.map(|streamed| streamed.map(|()| reply.finish(message_id.clone())));
    end_span(span, ended.as_ref().and_then(|ended| ended.as_ref().ok()), &outcome);
    let entry =
        Entry { request: body, message_id: &message_id, model, outcome, usage, cache, cost, started_at, ended_at };
    // The reply is paid for already. Failing it would only buy another.
    if let Err(problem) = llm.store.of(&request.context).record(entry).await {
        tracing::error!(%problem, %message_id, ?usage, "a model call is not recorded yet");
    }
    ended
}

fn begin_span(settings: &Settings, request: &Complete) -> Span {
    let mut span = Span::start(&CHAT);
    span.about(&settings.model).text(key::MODEL, &settings.model);
    span.text(key::CONVERSATION, &request.session_id).text(key::PURPOSE, request.purpose);
    match &settings.backend {
        Backend::Demo => span.text(key::PROVIDER, "demo"),
        Backend::ChatCompletions(server) => span
            .text(key::PROVIDER, "openai")
            .text(key::SERVER_ADDRESS, server.base_url.host_str().unwrap_or_default())
            .value(key::SERVER_PORT, server.base_url.port_or_known_default().unwrap_or_default()),
    };
    span.content(key::INSTRUCTIONS, || content::text_parts(&request.system));
    span.content(key::INPUT, || content::input(&request.messages));
    span
}

fn end_span(mut span: Span, reply: Option<&Completion>, outcome: &str) {
    match reply {
        Some(reply) => span
            .value(key::FINISH_REASONS, [content::finish_reason(reply)])
            .content(key::OUTPUT, || content::output(reply)),
        None => span.fail(outcome),
    };
}

/// A caller that was killed sends no notice, and a stream of keep-alives trips no time-out.
async fn within(task_time: Duration, streaming: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let outlasted = |_| Err(Failure::new(Kind::Rejected, "the model's reply outlasted `work_seconds_per_task`"));
    tokio::time::timeout(task_time.saturating_add(GRACE), streaming).await.unwrap_or_else(outlasted)
}
