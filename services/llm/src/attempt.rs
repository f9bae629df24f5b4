//! One request to one provider: its live text, its span and its row in the ledger.

use std::time::Duration;

use bus::{Request, trace::Span};
use guard::{Subject, dlp::Sieve};
use kit::telemetry::content;
use schemas::{
    Problem,
    catalogue::spans::{CHAT, key},
    dlp::DlpStage,
    llm::{Complete, Completion, Purpose},
    task::Usage,
};
use tokio::sync::mpsc;

use crate::{
    Llm,
    budgets::Worst,
    completion::abandoned,
    deltas::Deltas,
    failure::{Failure, Kind},
    meter::{self, Meter},
    models::Model,
    providers::configured_ceiling,
    reply::{Omitted, Reply},
    safeguards::{self, Reporter},
    settings::Settings,
    store::Payer,
};

/// Lets a live caller reach its own time limit first, and say so.
const GRACE: Duration = Duration::from_secs(10);

enum Ending {
    Whole(Box<Completion>),
    Failed(Failure),
    /// The provider refused a part that the request can do without.
    Omit(Omitted),
}

/// The outer error is no fault of the provider's, and ends the call.
pub(crate) async fn attempt(
    llm: &Llm,
    model: &Model,
    request: &Request<Complete>,
    has_stand_in: bool,
) -> Result<Result<Completion, Failure>, Problem> {
    let mut omitted = Omitted::default();
    loop {
        match send(llm, model, request, has_stand_in, omitted).await? {
            Ending::Whole(reply) => return Ok(Ok(*reply)),
            Ending::Failed(failure) => return Ok(Err(failure)),
            Ending::Omit(more) => omitted = more,
        }
    }
}

async fn send(
    llm: &Llm,
    model: &Model,
    request: &Request<Complete>,
    has_stand_in: bool,
    omitted: Omitted,
) -> Result<Ending, Problem> {
    let (settings, body) = (&model.settings, &request.body);
    let in_options = settings.server.as_ref().and_then(|server| configured_ceiling(&server.options));
    let max_output_tokens = settings.max_output_tokens.into_iter().chain(in_options).min();
    let worst = Worst::completion(body, max_output_tokens, settings.context_tokens);
    let payer = Payer::of_task(&request.context, body);
    let turn = request.abandoned.run_until_cancelled(model.turn(request, has_stand_in)).await;
    let slot = match turn.ok_or_else(abandoned)? {
        Ok(slot) => slot,
        Err(failure) => return Ok(Ending::Failed(failure)),
    };
    // The wait for a turn may have been long.
    let (org, setting) = (&request.context.org, safeguards::setting(&request.context, body));
    let guard = llm.guards.of(org).await?;
    safeguards::check(&guard, &setting, &settings.name, &body.labels, &body.leave)?;
    // Only now, since a crash charges every reservation in full, and a call in the queue has cost nothing.
    let mut meter = Meter::open(llm, model, payer, body.purpose, worst, &request.abandoned).await?;
    if request.abandoned.is_cancelled() {
        return Err(abandoned());
    }
    meter.begin();

    let (message_id, mut span) = (meter.message_id().clone(), begin_span(settings, body));
    let (live, pieces) = mpsc::unbounded_channel();
    let is_followed = body.purpose == Purpose::Turn;
    let mut reply = Reply::new(body, move |text| {
        if is_followed {
            // The relay outlives the provider's stream, so the channel is open.
            let _ = live.send(text.to_owned());
        }
    });
    (reply.ceiling, reply.omitted) = (meter.ceiling().or(settings.max_output_tokens), omitted);
    let deltas =
        Deltas::new(llm, body, message_id.clone(), pieces, Sieve::new(&guard.scanner(&setting, DlpStage::Answer)));
    let streaming = within(llm.task_time, model.provider.stream(body, &mut reply));
    let (streamed, halt) = tokio::select! {
        biased;
        streamed = request.abandoned.run_until_cancelled(span.scope().around(deltas.during(streaming))) => (streamed, None),
        halt = llm.guards.halted(org, &setting, Subject::Model(&settings.name)) => (None, Some(halt)),
    };

    let ended = streamed.as_ref().map(|streamed| streamed.as_ref().copied());
    let (failure, cache) = (ended.and_then(Result::err), reply.cache());
    let usage = match ended {
        Some(Err(failure)) if failure.is_free() => Usage::default(),
        Some(Ok(()) | Err(Failure { is_counted: true, .. })) => reply.usage(),
        Some(Err(_)) | None => reply.usage_so_far(),
    };
    // A failure keeps its slot to the end, so that the next call in the queue finds the model resting.
    let _slot = slot.inspect(|slot| slot.count(usage.tokens())).filter(|_| failure.is_some());
    span.value(key::INPUT_TOKENS, usage.input_tokens).value(key::OUTPUT_TOKENS, usage.output_tokens);
    span.value(key::CACHED_TOKENS, cache.read_tokens);
    let mut ending = ended.map(|ended| match ended {
        Ok(()) => Ending::Whole(reply.finish(message_id.clone()).into()),
        Err(failure) => reply.to_omit_after(failure).map_or_else(|| Ending::Failed(failure.clone()), Ending::Omit),
    });
    let cost = meter.close(ended, usage, cache).await;
    let reporter = Reporter {
        llm,
        guard: &guard,
        context: &request.context,
        request: body,
        setting: &setting,
        attempt: &message_id,
    };
    reporter.report_end(matches!(ending, Some(Ending::Failed(_))), cost).await;
    let cleaned = match &mut ending {
        Some(Ending::Whole(reply)) => reporter.clean(reply).await,
        _ => Ok(()),
    };
    end_span(span, ending.as_ref(), &meter::outcome(ended));
    cleaned?;
    ending.ok_or_else(|| halt.map_or_else(abandoned, safeguards::halted))
}

fn begin_span(settings: &Settings, request: &Complete) -> Span {
    let mut span = Span::start(&CHAT);
    span.about(&settings.model).text(key::MODEL, &settings.model);
    span.text(key::CONVERSATION, &request.session_id).text(key::PURPOSE, request.purpose);
    match &settings.server {
        None => span.text(key::PROVIDER, "demo"),
        Some(server) => span
            .text(key::PROVIDER, settings.traced_provider())
            .text(key::SERVER_ADDRESS, server.base_url.host_str().unwrap_or_default())
            .value(key::SERVER_PORT, server.base_url.port_or_known_default().unwrap_or_default()),
    };
    span.content(key::INSTRUCTIONS, || content::text_parts(&request.system));
    span.content(key::INPUT, || content::input(&request.messages));
    span
}

fn end_span(mut span: Span, ending: Option<&Ending>, outcome: &str) {
    match ending {
        Some(Ending::Whole(reply)) => span
            .value(key::FINISH_REASONS, [content::finish_reason(reply)])
            .content(key::OUTPUT, || content::output(reply)),
        _ => span.fail(outcome),
    };
}

/// A caller that was killed sends no notice, and a stream of keep-alives trips no time-out.
async fn within(task_time: Duration, streaming: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let outlasted = |_| Err(Failure::new(Kind::Rejected, "the model's reply outlasted `work_seconds_per_task`"));
    tokio::time::timeout(task_time.saturating_add(GRACE), streaming).await.unwrap_or_else(outlasted)
}
