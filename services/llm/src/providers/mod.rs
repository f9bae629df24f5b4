//! Wire formats, one module each. A new one implements [`Wire`] and gets an arm in [`connect`]; retries, live
//! text, limits and the ledger are the same for all.

mod anthropic;
mod azure;
mod chat_completions;
mod demo;
pub(crate) mod embeddings;
mod events;
mod fields;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod gemini;
mod http;
mod layout;
mod redaction;
mod refusal;
mod responses;
#[cfg(test)]
mod round_trip;

pub(crate) use fields::configured_ceiling;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use schemas::llm::Complete;

use crate::{failure::Failure, reply::Reply, settings::Settings};

pub(crate) trait Provider: Send + Sync {
    /// Makes one attempt, and returns `Ok` only if the reply came whole. Dropping the future ends the request.
    /// A failure's text holds no secret.
    fn stream<'a>(&'a self, request: &'a Complete, reply: &'a mut Reply<'_>) -> BoxFuture<'a, Result<(), Failure>>;
}

/// A provider that is reached over HTTP.
trait Wire: Send + Sync {
    fn endpoint(&self) -> &http::Endpoint;

    /// As [`Provider::stream`], but a failure is in the provider's own words.
    fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> impl Future<Output = Result<(), Failure>> + Send;
}

impl<W: Wire> Provider for W {
    fn stream<'a>(&'a self, request: &'a Complete, reply: &'a mut Reply<'_>) -> BoxFuture<'a, Result<(), Failure>> {
        self.exchange(request, reply).map_err(|failure| self.endpoint().explain(failure)).boxed()
    }
}

pub(crate) fn connect(settings: &Settings) -> anyhow::Result<Box<dyn Provider>> {
    let Some(server) = &settings.server else { return Ok(Box::new(demo::Demo)) };
    Ok(match settings.provider {
        kit::config::Provider::Openai => Box::new(chat_completions::ChatCompletions::new(settings, server)?),
        kit::config::Provider::Azure => Box::new(chat_completions::ChatCompletions::azure(settings, server)?),
        kit::config::Provider::Anthropic => Box::new(anthropic::Anthropic::new(settings, server)?),
        kit::config::Provider::OpenaiResponses => Box::new(responses::Responses::new(settings, server)?),
        kit::config::Provider::Gemini => Box::new(gemini::Gemini::new(settings, server)?),
        kit::config::Provider::Demo => Box::new(demo::Demo),
    })
}
