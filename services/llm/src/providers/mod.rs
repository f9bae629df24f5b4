//! Wire formats, one module each. A new one implements [`Provider`] and gets an arm in [`connect`]; retries, live
//! text, limits and the ledger are the same for all.

mod chat_completions;
mod demo;
mod http;
mod redaction;
mod refusal;

use futures::future::BoxFuture;
use schemas::llm::Complete;

use crate::{
    failure::Failure,
    reply::Reply,
    settings::{Backend, Settings},
};

pub(crate) trait Provider: Send + Sync {
    /// Makes one attempt, and returns `Ok` only if the reply came whole. Dropping the future ends the request.
    /// A failure's text holds no secret.
    fn stream<'a>(&'a self, request: &'a Complete, reply: &'a mut Reply<'_>) -> BoxFuture<'a, Result<(), Failure>>;
}

pub(crate) fn connect(settings: &Settings) -> anyhow::Result<Box<dyn Provider>> {
    Ok(match &settings.backend {
        Backend::ChatCompletions(server) => Box::new(chat_completions::ChatCompletions::new(&settings.model, server)?),
        Backend::Demo => Box::new(demo::Demo),
    })
}
