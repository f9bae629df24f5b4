//! OpenAI's Responses, with nothing stored at the provider: each request carries the whole conversation.

mod event;
mod request;
#[cfg(test)]
mod tests;

use anyhow::ensure;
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

const CEILING: &str = "max_output_tokens";

pub(super) struct Responses {
    endpoint: Endpoint,
    source: String,
    fields: Fields,
}

impl Responses {
    pub(super) fn new(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        let ours = [
            ("model", json!(settings.model)),
            ("stream", json!(true)),
            ("store", json!(false)),
            ("include", json!(["reasoning.encrypted_content"])),
        ];
        let mut fields = fields::with_options(ours, server);
        for name in ["reasoning", "text"] {
            ensure!(fields.get(name).is_none_or(|value| value.is_object()), "`options.{name}` must be a table");
        }
        if let Some(effort) = settings.reasoning_effort {
            fields.entry("reasoning".into()).or_default()["effort"] = json!(effort);
        }
        let endpoint = Endpoint::new(server, "/responses", |request| http::bearer(request, server))?;
        Ok(Self { endpoint, source: format!("responses {}", settings.model), fields })
    }

    fn fields(&self, request: &Complete, reply: &mut Reply) -> Fields {
        let mut fields = self.fields.clone();
        if let Some(ceiling) = fields::ceiling(reply.ceiling, fields::configured_ceiling(&fields)) {
            fields.insert(CEILING.into(), ceiling.into());
        }
        fields.entry("prompt_cache_key".into()).or_insert_with(|| fields::cache_key(request).into());
        if let Some(schema) = reply.output_schema().filter(|schema| schema["type"] == "object") {
            // Strict mode would refuse any schema with an optional property.
            let format = json!({"type": "json_schema", "name": "answer", "schema": schema, "strict": false});
            fields.entry("text".into()).or_default()["format"] = format;
        }
        fields
    }
}

impl Wire for Responses {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn exchange(&self, request: &Complete, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let fields = self.fields(request, reply);
        let body = self.endpoint.post(&request::encode(request, reply.history(&self.source), fields)).await?;
        events::read(body, &mut event::Events::default(), reply).await
    }
}

#[cfg(feature = "fuzz")]
pub(super) fn fuzz(input: &[u8]) -> bool {
    super::fuzz::check(input, |_: event::Events, _| {})
}
