//! Models, and the choice among them. `llm` checks these settings and fills in the defaults.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
};

use schemas::money::Money;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// Any Chat Completions server.
    #[default]
    Openai,
    Demo,
    OpenaiResponses,
    Azure,
    Anthropic,
    Gemini,
}

impl Provider {
    /// As the configuration spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Openai => "openai",
            Self::Demo => "demo",
            Self::OpenaiResponses => "openai-responses",
            Self::Azure => "azure",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }
}

/// How hard a model thinks before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub provider: Provider,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    pub context_tokens: Option<u64>,
    /// How long the provider may take to begin its reply.
    pub first_byte_seconds: Option<NonZeroU32>,
    /// How long a reply may fall silent once it has begun.
    pub next_byte_seconds: Option<NonZeroU32>,
    /// Attempts after the first.
    pub retries: Option<u8>,
    /// Replaces the built-in price.
    pub price: Option<Price>,
    /// Added to each request as they are, such as `temperature`.
    #[serde(default)]
    pub options: BTreeMap<String, serde_json::Value>,
    /// Azure's name for it, if that is not `model`.
    pub deployment: Option<String>,
    /// Picks Azure's dated API over its `v1`.
    pub api_version: Option<String>,
    /// Reasoning included.
    pub max_output_tokens: Option<NonZeroU64>,
    pub reasoning_effort: Option<Effort>,
    /// Whether it is shown attached images.
    pub images: Option<bool>,
    pub pdfs: Option<bool>,
    /// It turns text into vectors, and holds no conversations.
    #[serde(default)]
    pub embeddings: bool,
    /// The length of those vectors, for a model that can shorten them.
    pub dimensions: Option<NonZeroU32>,
    /// The models that stand in for it, in order.
    #[serde(default)]
    pub failover: Vec<String>,
    /// This limit and the next two are shared by all the models that have its server and key.
    pub concurrent_calls: Option<NonZeroU32>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub tokens_per_minute: Option<NonZeroU32>,
}

impl Model {
    pub const FIRST_BYTE_SECONDS: u32 = 180;
    pub const NEXT_BYTE_SECONDS: u32 = 60;
    pub const RETRIES: u8 = 3;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// For a task that names none: a model's name, a tier or `auto`. Unset, it is the model named `default`.
    pub model: Option<String>,
    /// A tier's models, in order.
    pub fast: Vec<String>,
    pub smart: Vec<String>,
    /// How long a failing model is first passed over.
    pub rest_seconds: NonZeroU32,
}

impl Default for Routing {
    fn default() -> Self {
        Self { model: None, fast: Vec::new(), smart: Vec::new(), rest_seconds: positive!(30) }
    }
}

/// For a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Money,
    pub output: Money,
    /// Input that was read from the provider's cache. Unset, it costs what other input does.
    pub cached_input: Option<Money>,
    /// Input that was written to that cache. Unset, it costs what other input does.
    pub cache_write: Option<Money>,
}
