//! One model call: its attempts, their live text and their rows in the ledger.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    MessageId, Problem, Timestamp,
    llm::{Complete, Completion, Purpose},
    task::Usage,
};
use tokio::sync::mpsc;

use crate::{
    Llm,
    deltas::Deltas,
    estimate,
    failure::{Failure, Kind},
    reply::Reply,
    store::Entry,
};

/// Lets a live caller reach its own time limit first, and say so.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn complete(llm: Arc<Llm>, request: Request<Complete>) -> Result<Completion, Problem> {
    if let Some(context_tokens) = llm.settings.context_tokens {
        estimate::check_fit(&request.body, context_tokens)?;
    }
    // No one reads this, unless the notice of abandonment was false; then the caller asks again.
    let abandoned = || Problem::unavailable("the model call was abandoned");
    let mut retry = 0;
    loop {
        let failure = match attempt(&llm, &request).await.ok_or_else(abandoned)? {
            Ok(completion) => return Ok(completion),
            Err(failure) => failure,
        };
        let Some(pause) = failure.pause(retry, rand::random()).filter(|_| retry < llm.settings.retries) else {
            tracing::warn!(task = %request.body.task_id, attempts = u16::from(retry) + 1, "{failure}");
            return Err(failure.into());
        };
        tracing::debug!(task = %request.body.task_id, ?pause, "trying again: {failure}");
        request.abandoned.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(abandoned)?;
        retry += 1;
    }
}

/// `None` if the caller stopped waiting, which closes the connection to the provider.
async fn attempt(llm: &Llm, request: &Request<Complete>) -> Option<Result<Completion, Failure>> {
    let (body, message_id, started_at) = (&request.body, MessageId::generate(), Timestamp::now());
    let (live, pieces) = mpsc::unbounded_channel();
    let is_followed = body.purpose == Purpose::Turn;
    let mut reply = Reply::new(body, move |text| {
        if is_followed {
            // The relay outlives the provider's stream, so the channel is open.
            let _ = live.send(text.to_owned());
        }
    });
    let deltas = Deltas::new(&llm.bus, body, message_id.clone(), pieces);
    let streaming = within(llm.task_time, llm.provider.stream(body, &mut reply));
    let ended = request.abandoned.run_until_cancelled(deltas.during(streaming)).await;

    let (outcome, usage) = match &ended {
        Some(Ok(())) => ("completed".into(), reply.usage()),
        Some(Err(failure)) if reply.is_empty() => (failure.code().to_string(), Usage::default()),
        Some(Err(failure)) => (failure.code().to_string(), reply.usage()),
        None => ("abandoned".into(), reply.usage()),
    };
    let (model, ended_at) = (&llm.settings.model, Timestamp::now());
    let entry = Entry { request: body, message_id: &message_id, model, outcome, usage, started_at, ended_at };
    // The reply is paid for already. Failing it would only buy another.
    if let Err(problem) = llm.store.of(&request.context).record(entry).await {
        tracing::error!(%problem, %message_id, ?usage, "a model call is not recorded yet");
    }
    ended.map(|streamed| streamed.map(|()| reply.finish(message_id)))
}

/// A caller that was killed sends no notice, and a stream of keep-alives trips no time-out.
async fn within(task_time: Duration, streaming: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let outlasted = |_| Err(Failure::new(Kind::Rejected, "the model's reply outlasted `work_seconds_per_task`"));
    tokio::time::timeout(task_time.saturating_add(GRACE), streaming).await.unwrap_or_else(outlasted)
}
