//! OpenAI's Chat Completions, as the many servers that speak it really do.

mod chunk;
mod request;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use futures::{FutureExt, TryFutureExt, TryStreamExt, future::BoxFuture};
use schemas::llm::Complete;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Provider, http::Endpoint};
use crate::{failure::Failure, reply::Reply, settings::Server};

pub(super) struct ChatCompletions {
    endpoint: Endpoint,
    /// The fields that every request has.
    fields: BTreeMap<String, Value>,
}

impl ChatCompletions {
    pub(super) fn new(model: &str, server: &Server) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(server, "/chat/completions", |request| match &server.key {
            Some(key) => request.bearer_auth(key.expose_secret()),
            None => request,
        })?;
        let ours =
            [("model", json!(model)), ("stream", json!(true)), ("stream_options", json!({"include_usage": true}))];
        let fields = ours.into_iter().map(|(name, value)| (name.into(), value)).chain(server.options.clone()).collect();
        Ok(Self { endpoint, fields })
    }

    async fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let mut body = self.endpoint.post(&request::encode(request, &self.fields)).await?;
        if body.is_json() {
            // An error under status 200, or a server that does not stream.
            let pieces: Vec<_> = body.pieces().try_collect().await?;
            return stream::read_whole(&String::from_utf8_lossy(&pieces.concat()), reply);
        }
        stream::read(body.pieces(), reply).await?;
        body.release();
        Ok(())
    }
}

impl Provider for ChatCompletions {
    fn stream<'a>(&'a self, request: &'a Complete, reply: &'a mut Reply<'_>) -> BoxFuture<'a, Result<(), Failure>> {
        self.exchange(request, reply).map_err(|failure| self.endpoint.explain(failure)).boxed()
    }
}
