//! Which model to use: the configuration and the environment, checked and with defaults filled in.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};

use anyhow::{Context as _, bail, ensure};
use kit::config::{Config, Model, Price, Provider, read_secret};
use reqwest::Url;
use secrecy::SecretString;
use serde_json::Value;

use crate::{
    environment::{self, Variables},
    prices::Tariff,
};

/// Request fields that the turn loop depends on.
const RESERVED_OPTIONS: [&str; 5] = ["messages", "model", "n", "stream", "tools"];

pub(crate) struct Settings {
    pub model: String,
    pub context_tokens: Option<u64>,
    pub retries: u8,
    pub backend: Backend,
    pub tariff: Tariff,
}

pub(crate) enum Backend {
    ChatCompletions(Box<Server>),
    Demo,
}

/// A provider that is reached over HTTP.
pub(crate) struct Server {
    /// May hold credentials: show [`Self::address`] instead.
    pub base_url: Url,
    pub key: Option<SecretString>,
    /// Where the user chose this server, for remedies.
    pub source: &'static str,
    pub first_byte: Duration,
    pub next_byte: Duration,
    pub options: BTreeMap<String, Value>,
}

impl Settings {
    pub(crate) fn resolve(config: &Config, variables: Variables) -> anyhow::Result<Self> {
        let (model, source) = if let Some(model) = config.models.get("default") {
            (model.clone(), "[models.default]")
        } else if let Some(found) = environment::model(variables)? {
            found
        } else if let Some(other) = config.models.keys().next() {
            bail!("[models.{other}] would never be used: name it [models.default]");
        } else {
            (Model { provider: Provider::Demo, ..Model::default() }, "the demo")
        };
        Self::of(model, source, variables).map_err(|error| anyhow::anyhow!("{source}: {error:#}"))
    }

    fn of(model: Model, source: &'static str, variables: Variables) -> anyhow::Result<Self> {
        ensure!(model.context_tokens != Some(0), "`context_tokens` must be above 0");
        let (name, backend) = match model.provider {
            Provider::Demo => ("demo", Backend::Demo),
            Provider::Openai => {
                let name = model.model.as_deref().map(str::trim).filter(|name| !name.is_empty());
                let name = name.context("set `model` to the name that the server knows the model by")?;
                (name, Backend::ChatCompletions(Server::of(&model, source, variables)?.into()))
            }
        };
        let retries = model.retries.unwrap_or(Model::RETRIES);
        let tariff = match (model.price, &backend) {
            (Some(price), _) => Tariff::flat(price)?,
            (None, Backend::Demo) => Tariff::flat(Price::default())?,
            (None, Backend::ChatCompletions(server)) => Tariff::listed(server, name),
        };
        Ok(Self { model: name.into(), context_tokens: model.context_tokens, retries, backend, tariff })
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::ChatCompletions(at) => write!(f, "{} at {} (from {})", self.model, at.address(), at.source),
            Backend::Demo => {
                f.write_str("the rule-based demo (for a real one, set CHANCERY_MODEL_URL and CHANCERY_MODEL)")
            }
        }
    }
}

impl Server {
    fn of(model: &Model, source: &'static str, variables: Variables) -> anyhow::Result<Self> {
        // No default: a forgotten line must not send a private conversation to a vendor.
        let base_url = model.base_url.as_deref().context("set `base_url`, such as https://api.openai.com/v1")?;
        let base_url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.context("the base URL must look like http://HOST:PORT/v1 or https://HOST/v1")?;
        let key = read_secret("api_key", model.api_key_env.as_deref(), model.api_key_file.as_deref(), variables)?;
        let has_login = !base_url.username().is_empty() || base_url.password().is_some();
        ensure!(!(has_login && key.is_some()), "give either a key or a user and password in the URL, not both");
        if let Some(name) = RESERVED_OPTIONS.iter().find(|name| model.options.contains_key(**name)) {
            bail!("remove `{name}` from `options`: Chancery decides that field");
        }
        let seconds = |set: Option<NonZeroU32>, default| Duration::from_secs(set.map_or(default, u32::from).into());
        Ok(Self {
            base_url,
            key,
            source,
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

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;

    fn resolve(models: Value, set: &[(&str, &str)]) -> Result<Settings, String> {
        let config = serde_json::from_value(json!({"models": models})).unwrap();
        let variables = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Settings::resolve(&config, &variables).map_err(|error| error.to_string())
    }

    fn table(extra: Value) -> Value {
        let mut model = json!({"provider": "openai", "base_url": "http://127.0.0.1:1/v1", "model": "m"});
        model.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        json!({"default": model})
    }

    fn key(settings: &Settings) -> Option<&str> {
        let Backend::ChatCompletions(server) = &settings.backend else { panic!("the demo was chosen") };
        server.key.as_ref().map(ExposeSecret::expose_secret)
    }

    #[test]
    fn the_file_beats_the_url_variable_which_beats_a_vendors_key_which_beats_the_demo() {
        let set = [("GROQ_API_KEY", "k"), ("CHANCERY_MODEL", "n"), ("CHANCERY_MODEL_URL", "http://127.0.0.1:2/v1/")];
        let chosen = |models, set| resolve(models, set).unwrap().to_string();
        assert_eq!(chosen(table(json!({})), &set), "m at http://127.0.0.1:1/v1 (from [models.default])");
        assert_eq!(chosen(json!({}), &set), "n at http://127.0.0.1:2/v1 (from CHANCERY_MODEL_URL)");
        assert_eq!(chosen(json!({}), &set[..2]), "n at https://api.groq.com/openai/v1 (from GROQ_API_KEY)");
        assert!(chosen(json!({}), &[]).contains("demo"));
    }

    #[test]
    fn a_vendors_key_goes_only_to_its_own_server() {
        let at = |url| [("OPENAI_API_KEY", "k"), ("CHANCERY_MODEL", "n"), ("CHANCERY_MODEL_URL", url)];
        assert_eq!(key(&resolve(json!({}), &at("https://api.openai.com.example/v1")).unwrap()), None);
        assert_eq!(key(&resolve(json!({}), &at("https://api.openai.com/v1/")).unwrap()), Some("k"));
        let proxied = resolve(json!({}), &[("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "http://127.0.0.1:3/v1")]);
        assert!(proxied.unwrap().to_string().contains("at http://127.0.0.1:3/v1 "));
    }

    #[test]
    fn a_bad_setting_is_named_and_a_secret_is_not() {
        for (models, set, words) in [
            (table(json!({"api_key_env": "MY_KEY"})), &[][..], "MY_KEY is not set"),
            (table(json!({"api_key_env": "sk-hunter2"})), &[], "not the key"),
            (table(json!({"api_key_env": "gsk_hunter2hunter2hunter2"})), &[], "not the key"),
            (table(json!({"api_key_env": "K"})), &[("K", "Bearer hunter2")], "one word"),
            (table(json!({"api_key_env": "K", "api_key_file": "k"})), &[], "not both"),
            (table(json!({"api_key_env": "K", "base_url": "http://me:hunter2@h"})), &[("K", "k")], "not both"),
            (table(json!({"base_url": "me:hunter2@localhost:11434"})), &[], "http://HOST:PORT/v1"),
            (table(json!({"base_url": null})), &[], "set `base_url`"),
            (table(json!({"model": " "})), &[], "set `model`"),
            (table(json!({"options": {"stream": false}})), &[], "remove `stream`"),
            (table(json!({"price": {"input": 1, "output": 20_000}})), &[], "a million tokens"),
            (json!({"main": {"provider": "demo"}}), &[], "[models.main]"),
            (json!({}), &[("CHANCERY_MODEL", "n")], "set CHANCERY_MODEL_URL"),
            (json!({}), &[("CHANCERY_MODEL_URL", "http://me:hunter2@h")], "set CHANCERY_MODEL "),
        ] {
            let error = resolve(models, set).err().unwrap();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn the_description_leaves_out_a_urls_credentials() {
        let settings = resolve(table(json!({"base_url": "https://me:pw@example.com/v1?key=k"})), &[]).unwrap();
        assert_eq!(settings.to_string(), "m at https://example.com/v1 (from [models.default])");
    }

    #[test]
    fn a_key_file_reads_the_same_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for saved in ["sk-1", "sk-1\n", "\u{feff}sk-1\r\n", " sk-1 \n\n"] {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(key(&resolve(table(json!({"api_key_file": file.path()})), &[]).unwrap()), Some("sk-1"));
        }
    }
}
