//! Anthropic's Messages.

mod event;
mod request;
mod schema;
#[cfg(test)]
mod tests;
mod thinking;

use kit::config::Effort;
use schemas::llm::Complete;
use serde_json::json;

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

const VERSION: &str = "2026-10-21";

pub(super) struct Anthropic {
    endpoint: Endpoint,
    source: String,
    fields: Fields,
}

impl Anthropic {
    pub(super) fn new(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(server, "/messages", |request| {
            // Anthropic's own clients send a bearer token, and many other servers read only the older header.
            http::key_header(http::bearer(request, server), "x-api-key", server).header("anthropic-version", VERSION)
        })?;
        let mut ours = vec![("model", json!(settings.model)), ("stream", json!(true))];
        match settings.reasoning_effort {
            None => {}
            Some(Effort::None) => ours.push(("thinking", json!({"type": "disabled"}))),
            Some(effort) => {
                let effort = if matches!(effort, Effort::Minimal) { Effort::Low } else { effort };
                ours.push(("thinking", json!({"type": "adaptive", "display": "summarized"})));
                ours.push(("output_config", json!({"effort": effort})));
            }
        }
        Ok(Self {
            endpoint,
            source: format!("anthropic {}", settings.model),
            fields: fields::with_options(ours, server),
        })
    }
}

impl Wire for Anthropic {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let body = self.endpoint.post(&request::encode(request, reply, &self.source, self.fields.clone())).await?;
        let mut decoder = event::Events::default();
        events::read(body, &mut decoder, reply).await?;
        decoder.layout.keep(reply);
        Ok(())
    }
}

#[cfg(feature = "fuzz")]
pub(super) fn fuzz(input: &[u8]) -> bool {
    super::fuzz::check(input, |decoder: event::Events, reply| decoder.layout.keep(reply))
}
