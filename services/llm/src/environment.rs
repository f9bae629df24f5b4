//! The model of an installation whose configuration names none.

use anyhow::{Context as _, bail};
use kit::config::{Model, Provider};

pub(crate) const URL_VARIABLE: &str = "CHANCERY_MODEL_URL";
const MODEL_VARIABLE: &str = "CHANCERY_MODEL";
const KEY_VARIABLE: &str = "CHANCERY_MODEL_KEY";

/// Reads a variable. One that is blank counts as unset.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A hosted provider that needs nothing but a key.
#[derive(Debug)]
pub struct Preset {
    pub label: &'static str,
    pub provider: Provider,
    pub key_variable: &'static str,
    pub model: &'static str,
    pub context_tokens: Option<u64>,
    /// Where it serves Chat Completions.
    compatible_url: &'static str,
    /// The variable that points the maker's own clients elsewhere, and the wire format to expect there.
    /// When it is set, the key belongs to that other server.
    redirect: Option<(&'static str, Provider)>,
}

/// In order of precedence.
pub const PRESETS: &[Preset] = &[
    Preset {
        label: "OpenAI",
        provider: Provider::OpenaiResponses,
        key_variable: "OPENAI_API_KEY",
        model: "gpt-6.1-terra",
        context_tokens: Some(922_000),
        compatible_url: "https://api.openai.com/v1",
        redirect: Some(("OPENAI_BASE_URL", Provider::Openai)),
    },
    Preset {
        label: "Anthropic",
        provider: Provider::Anthropic,
        key_variable: "ANTHROPIC_API_KEY",
        model: "claude-sonnet-5-5",
        context_tokens: Some(1_000_000),
        compatible_url: "https://api.anthropic.com/v1",
        redirect: Some(("ANTHROPIC_BASE_URL", Provider::Anthropic)),
    },
    Preset {
        label: "Google Gemini",
        provider: Provider::Gemini,
        key_variable: "GEMINI_API_KEY",
        model: "gemini-3.8-flash",
        context_tokens: Some(1_048_576),
        compatible_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        redirect: None,
    },
    Preset {
        label: "OpenRouter",
        provider: Provider::Openai,
        key_variable: "OPENROUTER_API_KEY",
        model: "openrouter/auto",
        context_tokens: None,
        compatible_url: "https://openrouter.ai/api/v1",
        redirect: None,
    },
    Preset {
        label: "Groq",
        provider: Provider::Openai,
        key_variable: "GROQ_API_KEY",
        model: "openai/gpt-oss-120b",
        context_tokens: Some(131_072),
        compatible_url: "https://api.groq.com/openai/v1",
        redirect: None,
    },
];

impl Preset {
    /// The `[models.NAME]` table for its default model, or for another of its models.
    pub fn table(&self, model: Option<&str>, variables: &dyn Fn(&str) -> Option<String>) -> Model {
        let model = model.unwrap_or(self.model);
        let own = Model {
            provider: self.provider,
            base_url: (self.provider == Provider::Openai).then(|| self.compatible_url.into()),
            model: Some(model.into()),
            api_key_env: Some(self.key_variable.into()),
            context_tokens: self.context_tokens.filter(|_| model == self.model),
            ..Model::default()
        };
        match self.redirect.and_then(|(name, provider)| Some((non_blank(variables)(name)?, provider))) {
            Some((url, provider)) => Model { provider, base_url: Some(url), context_tokens: None, ..own },
            None => own,
        }
    }
}

/// Where the maker of a wire format tells people to keep its key.
pub(crate) fn key_variable(provider: Provider) -> Option<&'static str> {
    PRESETS.iter().find(|preset| preset.provider == provider).map(|preset| preset.key_variable)
}

pub(crate) fn process_variable(name: &str) -> Option<String> {
    non_blank(&kit::config::variable)(name)
}

pub(crate) fn non_blank(variables: Variables) -> impl Fn(&str) -> Option<String> {
    move |name| variables(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// URLs are among them, because one can carry a password.
pub(crate) fn secret_variables() -> impl Iterator<Item = &'static str> {
    let keys = PRESETS.iter().map(|preset| preset.key_variable);
    let urls = PRESETS.iter().filter_map(|preset| Some(preset.redirect?.0));
    [URL_VARIABLE, KEY_VARIABLE].into_iter().chain(keys).chain(urls)
}

/// The model that the variables name, if any, and the variable that decided it.
pub(crate) fn model(variables: Variables) -> anyhow::Result<Option<(Model, &'static str)>> {
    let name = variables(MODEL_VARIABLE);
    let mut presets = PRESETS.iter().filter(|preset| variables(preset.key_variable).is_some());
    if let Some(url) = variables(URL_VARIABLE) {
        let name = name.with_context(|| format!("{URL_VARIABLE} is set, so set {MODEL_VARIABLE} to a model's name"))?;
        // A maker's key goes to that maker and to no other server.
        let preset = presets.find(|preset| url.trim_end_matches('/') == preset.compatible_url);
        let key_variable = variables(KEY_VARIABLE).map(|_| KEY_VARIABLE).or(preset.map(|preset| preset.key_variable));
        let api_key_env = key_variable.map(String::from);
        Ok(Some((Model { base_url: Some(url), model: Some(name), api_key_env, ..Model::default() }, URL_VARIABLE)))
    } else if let Some(preset) = presets.next() {
        Ok(Some((preset.table(name.as_deref(), variables), preset.key_variable)))
    } else if name.is_some() {
        bail!("{MODEL_VARIABLE} is set, so set {URL_VARIABLE} to its server, such as http://127.0.0.1:11434/v1");
    } else {
        Ok(None)
    }
}
