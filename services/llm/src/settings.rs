//! One model's settings, checked and with defaults filled in.

mod address;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};

use anyhow::{Context as _, bail, ensure};
use kit::config::{Effort, Model, Price, Provider, read_secret};
use reqwest::Url;
use secrecy::SecretString;
use serde_json::Value;

pub(crate) use self::address::is_dated;
use crate::{
    environment::{self, Variables},
    prices::Tariff,
};

pub(crate) struct Settings {
    /// Its name in the configuration.
    pub name: String,
    pub provider: Provider,
    /// The provider's name for it.
    pub model: String,
    pub context_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub reasoning_effort: Option<Effort>,
    pub images: bool,
    pub pdfs: bool,
    pub embeddings: bool,
    pub dimensions: Option<u32>,
    pub retries: u8,
    /// Only the demo has none.
    pub server: Option<Server>,
    pub tariff: Tariff,
}

/// A provider that is reached over HTTP.
pub(crate) struct Server {
    /// Up to the API's version, or Azure's deployment. May hold credentials: show [`Self::address`] instead.
    pub base_url: Url,
    pub key: Option<SecretString>,
    /// Where the user chose this server, for remedies.
    pub source: String,
    pub first_byte: Duration,
    pub next_byte: Duration,
    pub options: BTreeMap<String, Value>,
}

impl Settings {
    pub(crate) fn of(name: &str, model: &Model, source: &str, variables: Variables) -> anyhow::Result<Self> {
        Self::check(name, model, source, variables).map_err(|error| anyhow::anyhow!("{source}: {error:#}"))
    }

    fn check(name: &str, model: &Model, source: &str, variables: Variables) -> anyhow::Result<Self> {
        refuse_contradictions(model)?;
        let (known_as, server) = if model.provider == Provider::Demo {
            ("demo", None)
        } else {
            let known_as = model.model.as_deref().or(model.deployment.as_deref()).map(str::trim);
            let known_as = known_as.filter(|name| !name.is_empty());
            let known_as = known_as.context("set `model` to the name that the server knows the model by")?;
            (known_as, Some(Server::of(model, known_as, source, variables)?))
        };
        let tariff = match (model.price, &server) {
            (Some(price), _) => Tariff::flat(price)?,
            (None, None) => Tariff::flat(Price::default())?,
            (None, Some(server)) => Tariff::listed(server, known_as),
        };
        // Many Chat Completions servers refuse a request that holds a file.
        let is_openai = server.as_ref().is_some_and(|server| server.address() == address::OPENAI);
        let (images, pdfs) = match model.provider {
            Provider::Openai | Provider::Demo => (is_openai, is_openai),
            Provider::Azure => (true, false),
            Provider::OpenaiResponses | Provider::Anthropic | Provider::Gemini => (true, true),
        };
        Ok(Self {
            name: name.into(),
            provider: model.provider,
            model: model.deployment.as_deref().unwrap_or(known_as).into(),
            context_tokens: model.context_tokens,
            max_output_tokens: model.max_output_tokens.map(u64::from),
            reasoning_effort: model.reasoning_effort,
            images: model.images.unwrap_or(images && !model.embeddings),
            pdfs: model.pdfs.unwrap_or(pdfs && !model.embeddings),
            embeddings: model.embeddings,
            dimensions: model.dimensions.map(u32::from),
            retries: model.retries.unwrap_or(Model::RETRIES),
            server,
            tariff,
        })
    }

    /// The provider, as OpenTelemetry's conventions name it.
    pub(crate) fn traced_provider(&self) -> &'static str {
        match self.provider {
            Provider::OpenaiResponses => "openai",
            Provider::Azure => "azure.ai.openai",
            Provider::Gemini => "gcp.gemini",
            other => other.name(),
        }
    }

    /// The model named `default` in a `models` table.
    #[cfg(test)]
    pub(crate) fn resolve(config: &kit::config::Config, variables: Variables) -> anyhow::Result<Self> {
        Self::of("default", &config.models["default"], "[models.default]", variables)
    }
}

fn refuse_contradictions(model: &Model) -> anyhow::Result<()> {
    ensure!(model.context_tokens != Some(0), "`context_tokens` must be above 0");
    if let (Some(output), Some(window)) = (model.max_output_tokens, model.context_tokens) {
        ensure!(output.get() < window, "`max_output_tokens` must be below `context_tokens`");
    }
    let names_azure = model.deployment.is_some() || model.api_version.is_some();
    ensure!(model.provider == Provider::Azure || !names_azure, "`deployment` and `api_version` are only for Azure");
    ensure!(model.embeddings || model.dimensions.is_none(), "`dimensions` needs `embeddings = true`");
    if model.embeddings {
        let provider = model.provider;
        ensure!(!matches!(provider, Provider::Anthropic | Provider::Demo), "{} has no embeddings", provider.name());
        ensure!(model.failover.is_empty(), "remove `failover`: two models' vectors cannot be compared");
    }
    Ok(())
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.server {
            Some(at) => write!(f, "{} at {} (from {})", self.model, at.address(), at.source),
            None => f.write_str("the rule-based demo (for a real one, set CHANCERY_MODEL_URL and CHANCERY_MODEL)"),
        }
    }
}

impl Server {
    fn of(model: &Model, known_as: &str, source: &str, variables: Variables) -> anyhow::Result<Self> {
        let base_url = address::base_url(model, known_as)?;
        let variable = match (&model.api_key_env, &model.api_key_file, &model.base_url) {
            // A maker's key goes unasked to its own server, and to no other.
            (None, None, None) => environment::key_variable(model.provider),
            (named, ..) => named.as_deref(),
        };
        let key = read_secret("api_key", variable, model.api_key_file.as_deref(), variables)?;
        let has_login = !base_url.username().is_empty() || base_url.password().is_some();
        ensure!(!(has_login && key.is_some()), "give either a key or a user and password in the URL, not both");
        if let Some(name) = reserved_options(model.provider).iter().find(|name| model.options.contains_key(**name)) {
            bail!("remove `{name}` from `options`: Chancery decides that field");
        }
        let seconds = |set: Option<NonZeroU32>, default| Duration::from_secs(set.map_or(default, u32::from).into());
        Ok(Self {
            base_url,
            key,
            source: source.into(),
            first_byte: seconds(model.first_byte_seconds, Model::FIRST_BYTE_SECONDS),
            next_byte: seconds(model.next_byte_seconds, Model::NEXT_BYTE_SECONDS),
            options: model.options.clone(),
        })
    }

    /// The base URL without the parts that can hold a secret.
    pub(crate) fn address(&self) -> String {
        format!("{}{}", self.base_url.origin().ascii_serialization(), self.base_url.path().trim_end_matches('/'))
    }
}

/// Request fields that the turn loop depends on.
fn reserved_options(provider: Provider) -> &'static [&'static str] {
    match provider {
        Provider::Openai | Provider::Azure | Provider::Demo => &["messages", "model", "n", "stream", "tools"],
        Provider::OpenaiResponses => &[
            "background",
            "conversation",
            "input",
            "instructions",
            "model",
            "previous_response_id",
            "store",
            "stream",
            "tools",
        ],
        Provider::Anthropic => &["messages", "model", "stream", "system", "tools"],
        Provider::Gemini => &["contents", "model", "systemInstruction", "tools"],
    }
}
