//! A model's settings. `llm` checks them and fills in the defaults.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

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
    /// Added to each request as they are, such as `temperature`.
    #[serde(default)]
    pub options: BTreeMap<String, serde_json::Value>,
}
