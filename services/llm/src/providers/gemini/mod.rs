//! Gemini's `streamGenerateContent`.

mod chunk;
mod generation;
mod request;
mod schema;
#[cfg(test)]
mod tests;

use schemas::llm::Complete;

use self::generation::Generation;
use super::{
    Wire, events,
    fields::{self, Fields},
    http::{self, Endpoint},
};
use crate::{
    failure::Failure,
    reply::Reply,
    settings::{Server, Settings},
};

pub(super) struct Gemini {
    endpoint: Endpoint,
    source: String,
    fields: Fields,
    generation: Generation,
}

impl Gemini {
    pub(super) fn new(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        Ok(Self {
            endpoint: endpoint(server, &settings.model, "streamGenerateContent", &[("alt", "sse")])?,
            source: format!("gemini {}", settings.model),
            fields: fields::with_options([], server),
            generation: Generation::new(&settings.model, settings.reasoning_effort, &server.options)?,
        })
    }
}

impl Wire for Gemini {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let mut fields = self.fields.clone();
        fields.insert(generation::FIELD.into(), self.generation.config(request, reply));
        let body = self.endpoint.post(&request::encode(request, reply.history(&self.source), fields)).await?;
        let mut chunks = chunk::Chunks::default();
        events::read(body, &mut chunks, reply).await?;
        chunks.keep(reply);
        Ok(())
    }
}

/// A model's full name, which a configuration may give with its collection or without.
pub(super) fn resource(model: &str) -> String {
    if model.contains('/') { model.into() } else { format!("models/{model}") }
}

pub(super) fn endpoint(server: &Server, model: &str, method: &str, query: &[(&str, &str)]) -> anyhow::Result<Endpoint> {
    let mut url = server.base_url.clone();
    url.set_path(&format!("{}/{}:{method}", server.base_url.path().trim_end_matches('/'), resource(model)));
    for (name, value) in query {
        url.query_pairs_mut().append_pair(name, value);
    }
    Endpoint::at(server, url, |request| http::key_header(request, "x-goog-api-key", server))
}

#[cfg(feature = "fuzz")]
pub(super) fn fuzz(input: &[u8]) -> bool {
    super::fuzz::check(input, chunk::Chunks::keep)
}
