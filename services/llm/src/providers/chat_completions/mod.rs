//! OpenAI's Chat Completions, as Azure and the many other servers that speak it really do.

mod chunk;
mod reasoning;
mod request;
#[cfg(test)]
mod tests;

use schemas::llm::Complete;
use serde_json::json;

use super::{
    Wire, azure, events,
    fields::{self, Fields},
    http::{self, Endpoint},
};
use crate::{
    failure::Failure,
    reply::Reply,
    settings::{Server, Settings, is_dated},
};

const PATH: &str = "/chat/completions";

pub(super) struct ChatCompletions {
    endpoint: Endpoint,
    source: String,
    fields: Fields,
    dialect: Dialect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// OpenAI's own servers, and Azure's `v1` API.
    Current,
    /// An Azure API version, which refuses fields that are newer than it.
    Dated,
    Compatible,
}

impl ChatCompletions {
    pub(super) fn new(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(server, PATH, |request| http::bearer(request, server))?;
        let dialect = if fields::is_openai(server) { Dialect::Current } else { Dialect::Compatible };
        Ok(Self::at(endpoint, dialect, settings, server))
    }

    pub(super) fn azure(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        let dialect = if is_dated(&server.base_url) { Dialect::Dated } else { Dialect::Current };
        Ok(Self::at(azure::endpoint(server, PATH)?, dialect, settings, server))
    }

    fn at(endpoint: Endpoint, dialect: Dialect, settings: &Settings, server: &Server) -> Self {
        let model = &settings.model;
        let ours =
            [("model", json!(model)), ("stream", json!(true)), ("stream_options", json!({"include_usage": true}))];
        let effort = settings.reasoning_effort.map(|effort| ("reasoning_effort", json!(effort)));
        let fields = fields::with_options(ours.into_iter().chain(effort), server);
        Self { endpoint, source: format!("chat-completions {model}"), fields, dialect }
    }
}

impl Wire for ChatCompletions {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let fields = request::fields(self.fields.clone(), self.dialect, request, reply);
        let body = self.endpoint.post(&request::encode(request, reply.history(&self.source), fields)).await?;
        let mut chunks = chunk::Chunks::default();
        events::read(body, &mut chunks, reply).await?;
        chunks.reasoning.keep(reply);
        Ok(())
    }
}

#[cfg(feature = "fuzz")]
pub(super) fn fuzz(input: &[u8]) -> bool {
    super::fuzz::check(input, |chunks: chunk::Chunks, reply| chunks.reasoning.keep(reply))
}
