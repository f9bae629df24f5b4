//! Embeddings, in the shape of OpenAI's API, so that its clients work unchanged.

use std::num::NonZeroU32;

use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::JsonSchema;
use schemas::embeddings::{Embed, Embeddings};
use serde::{Deserialize, Serialize};

use crate::{body::JsonBody, caller::Caller, failure::Reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EmbeddingRequest {
    /// At most 2,048 texts and 1 MiB in all.
    input: EmbeddingInput,
    /// A model with `embeddings = true`. Without it, the first by name.
    model: Option<String>,
    /// For shorter vectors, from a model that can make them.
    dimensions: Option<NonZeroU32>,
    encoding_format: Option<VectorEncoding>,
    /// Ignored: the key says who pays.
    #[serde(rename = "user")]
    _user: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a text or a list of texts; token ids are not taken")]
enum EmbeddingInput {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum VectorEncoding {
    Float,
    /// Of little-endian 32-bit floats.
    Base64,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct EmbeddingList {
    /// Always `list`.
    object: &'static str,
    model: String,
    data: Vec<Embedding>,
    usage: EmbeddingUsage,
}

#[derive(Serialize, JsonSchema)]
struct Embedding {
    /// Always `embedding`.
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Vector {
    Floats(Vec<f32>),
    Base64(String),
}

#[derive(Serialize, JsonSchema)]
struct EmbeddingUsage {
    prompt_tokens: u64,
    total_tokens: u64,
    /// The provider reported no count.
    estimated: bool,
}

pub(super) async fn embed(caller: Caller, JsonBody(body): JsonBody<EmbeddingRequest>) -> Reply<EmbeddingList> {
    let texts = match body.input {
        EmbeddingInput::One(text) => vec![text],
        EmbeddingInput::Many(texts) => texts,
    };
    let request = Embed { model: body.model, texts, dimensions: body.dimensions, labels: Default::default() };
    request.validate()?;
    let Embeddings { model, vectors, usage } = caller.ask(&request).await?;
    let encoding = body.encoding_format.unwrap_or(VectorEncoding::Float);
    let entry = |(index, floats)| Embedding { object: "embedding", index, embedding: encoding.encode(floats) };
    let data = vectors.into_iter().enumerate().map(entry).collect();
    let tokens = usage.input_tokens;
    let usage = EmbeddingUsage { prompt_tokens: tokens, total_tokens: tokens, estimated: usage.estimated };
    Ok(Json(EmbeddingList { object: "list", model, data, usage }))
}

impl VectorEncoding {
    fn encode(self, floats: Vec<f32>) -> Vector {
        match self {
            Self::Float => Vector::Floats(floats),
            Self::Base64 => {
                let bytes: Vec<_> = floats.into_iter().flat_map(f32::to_le_bytes).collect();
                Vector::Base64(BASE64_STANDARD.encode(bytes))
            }
        }
    }
}
