//! Embeddings at the routes of OpenAI, Azure and Gemini, all on one port.

use serde_json::{Value, json};

use super::{list, only_fields, require, text};
use crate::{Model, ModelRequest, Reply, model::Wire, status};

const DIMENSIONS: u64 = 4;
/// Gemini reports no count.
pub const TOKENS_PER_TEXT: u64 = 7;

pub async fn serve() -> Model {
    Model::start_wire(Wire { path: "/{*route}", base: "", check }, answer).await
}

/// It begins with the text's length, so that a test can tell whose it is.
pub fn vector(text: &str, dimensions: u64) -> Vec<f64> {
    (0..dimensions).map(|place| text.len() as f64 - place as f64 / 4.0).collect()
}

pub fn answer(ModelRequest { body, .. }: &ModelRequest) -> Reply {
    let embed = |words, dimensions: &Value| vector(text(words), dimensions.as_u64().unwrap_or(DIMENSIONS));
    if let Some(requests) = body["requests"].as_array() {
        let values = requests.iter().map(|it| embed(&it["content"]["parts"][0]["text"], &it["outputDimensionality"]));
        return status(200, json!({"embeddings": values.map(|values| json!({"values": values})).collect::<Value>()}));
    }
    let entry =
        |(index, words)| json!({"object": "embedding", "index": index, "embedding": embed(words, &body["dimensions"])});
    let data: Vec<_> = list(&body["input"]).iter().enumerate().map(entry).collect();
    let tokens = data.len() as u64 * TOKENS_PER_TEXT;
    let usage = json!({"prompt_tokens": tokens, "total_tokens": tokens});
    status(200, json!({"object": "list", "model": body["model"], "data": data, "usage": usage}))
}

fn check(ModelRequest { uri, body, .. }: &ModelRequest) -> Result<(), String> {
    if let Some(model) = uri.path().strip_prefix("/v1beta/").and_then(|rest| rest.strip_suffix(":batchEmbedContents")) {
        only_fields(body, "requests")?;
        require((1..=100).contains(&list(&body["requests"]).len()), "at most 100 requests can be in one batch")?;
        return list(&body["requests"]).iter().try_for_each(|request| {
            only_fields(request, "model content taskType title outputDimensionality")?;
            require(request["model"] == model, "each request must name the route's model")
        });
    }
    let is_dated = uri.query().is_some_and(|query| query.contains("api-version="));
    let is_route = match uri.path().strip_suffix("/embeddings") {
        Some("/v1" | "/openai/v1") => true,
        base => is_dated && base.is_some_and(|base| base.starts_with("/openai/deployments/")),
    };
    require(is_route, "no such route")?;
    only_fields(body, "model input dimensions encoding_format user")?;
    let input = list(&body["input"]);
    require((1..=2048).contains(&input.len()) && input.iter().all(|words| !text(words).is_empty()), "invalid input")
}
