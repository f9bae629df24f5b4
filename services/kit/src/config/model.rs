//! A model's settings. `llm` checks them and fills in the defaults.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use schemas::money::Money;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// Any Chat Completions server.
    #[default]
    Openai,
    Demo,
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
}

impl Model {
    pub const FIRST_BYTE_SECONDS: u32 = 180;
    pub const NEXT_BYTE_SECONDS: u32 = 60;
    pub const RETRIES: u8 = 3;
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
