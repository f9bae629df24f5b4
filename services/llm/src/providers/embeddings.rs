//! Embeddings, in OpenAI's format or in Gemini's.

use kit::config::Provider;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    azure,
    fields::{self, Fields},
    gemini,
    http::{self, Endpoint},
    refusal,
};
use crate::{
    failure::{Failure, Kind},
    settings::{Server, Settings},
};

/// The most that Gemini takes at once. It also bounds the size of a reply.
pub(crate) const BATCH: usize = 100;
const PATH: &str = "/embeddings";

pub(crate) struct Embedder {
    endpoint: Endpoint,
    is_gemini: bool,
    fields: Fields,
}

pub(crate) struct Batch {
    pub vectors: Vec<Vec<f32>>,
    /// As the provider reported them.
    pub tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Answer {
    #[serde(alias = "embeddings")]
    data: Option<Vec<Entry>>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Usage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Entry {
    index: Option<usize>,
    #[serde(alias = "values")]
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
struct Usage {
    #[serde(alias = "promptTokenCount")]
    prompt_tokens: Option<u32>,
    total_tokens: Option<u32>,
}

impl Embedder {
    /// `None` for a model that converses.
    pub(crate) fn connect(settings: &Settings) -> anyhow::Result<Option<Self>> {
        settings.server.as_ref().filter(|_| settings.embeddings).map(|server| Self::new(settings, server)).transpose()
    }

    fn new(settings: &Settings, server: &Server) -> anyhow::Result<Self> {
        let (model, is_gemini) = (&settings.model, settings.provider == Provider::Gemini);
        let endpoint = match settings.provider {
            Provider::Gemini => gemini::endpoint(server, model, "batchEmbedContents", &[]),
            Provider::Azure => azure::endpoint(server, PATH),
            _ => Endpoint::new(server, PATH, |request| http::bearer(request, server)),
        }?;
        let name = if is_gemini { gemini::resource(model) } else { model.clone() };
        Ok(Self { endpoint, is_gemini, fields: fields::with_options([("model", name.into())], server) })
    }

    /// One attempt, for at most [`BATCH`] texts. A failure's text holds no secret.
    pub(crate) async fn embed(&self, texts: &[String], dimensions: Option<u32>) -> Result<Batch, Failure> {
        let exchange = async {
            let json = self.endpoint.post(&self.encode(texts, dimensions)).await?.text().await?;
            decode(&json, texts.len(), dimensions)
        };
        exchange.await.map_err(|failure| self.endpoint.explain(failure))
    }

    fn encode(&self, texts: &[String], dimensions: Option<u32>) -> Value {
        let with = |input: &str, value: Value, length: &str| {
            let mut fields = self.fields.clone();
            fields.insert(input.into(), value);
            fields.extend(dimensions.map(|dimensions| (length.into(), dimensions.into())));
            json!(fields)
        };
        if !self.is_gemini {
            return with("input", json!(texts), "dimensions");
        }
        let request = |text| with("content", json!({"parts": [{"text": text}]}), "outputDimensionality");
        json!({"requests": texts.iter().map(request).collect::<Value>()})
    }
}

/// A vector that is stored against the wrong text does harm unnoticed, so anything doubtful fails.
fn decode(json: &str, count: usize, dimensions: Option<u32>) -> Result<Batch, Failure> {
    let broken = |detail: String| Failure::new(Kind::Broken, detail);
    let answer: Answer =
        serde_json::from_str(json).map_err(|error| broken(format!("answered, but not with embeddings: {error}")))?;
    if answer.error.is_some() {
        return Err(refusal::of_event(json));
    }
    let mut entries = answer.data.unwrap_or_default();
    entries.sort_by_key(|entry| entry.index);
    if entries.len() != count || entries.iter().zip(0..).any(|(entry, place)| entry.index.is_some_and(|at| at != place))
    {
        return Err(broken(format!("did not send one vector for each of {count} texts")));
    }
    let vectors: Vec<_> = entries.into_iter().map(|entry| entry.embedding).collect();
    let length = vectors.first().map_or(0, Vec::len);
    if length == 0 || vectors.iter().any(|vector| vector.len() != length || !vector.iter().all(|x| x.is_finite())) {
        return Err(broken("sent vectors that are empty, uneven or out of range".into()));
    }
    if let Some(asked) = dimensions.filter(|asked| *asked as usize != length) {
        return Err(Failure::new(Kind::Rejected, format!("makes vectors of {length} dimensions, and not {asked}")));
    }
    let tokens = answer.usage.and_then(|usage| usage.prompt_tokens.or(usage.total_tokens)).filter(|tokens| *tokens > 0);
    Ok(Batch { vectors, tokens: tokens.map(u64::from) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(entries: &[(u8, &[f64])]) -> String {
        let entries = entries.iter().map(|(index, vector)| json!({"index": index, "embedding": vector}));
        json!({"data": entries.collect::<Value>()}).to_string()
    }

    #[test]
    fn vectors_are_put_in_their_texts_order() {
        let batch = decode(&data(&[(1, &[0.5]), (0, &[-1.0])]), 2, Some(1)).unwrap();
        assert_eq!((batch.vectors, batch.tokens), (vec![vec![-1.0], vec![0.5]], None));
    }

    #[test]
    fn a_doubtful_answer_fails() {
        for json in [
            data(&[(0, &[1.0])]),
            data(&[(0, &[1.0]), (0, &[1.0])]),
            data(&[(0, &[1.0]), (1, &[1.0, 1.0])]),
            data(&[(0, &[]), (1, &[])]),
            data(&[(0, &[1.0]), (1, &[1e300])]),
            data(&[(0, &[1.0, 1.0]), (1, &[1.0, 1.0])]),
            "<html>".into(),
        ] {
            assert!(decode(&json, 2, Some(1)).is_err(), "{json}");
        }
    }
}
