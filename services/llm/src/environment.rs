//! The model of an installation whose configuration names none.

use anyhow::{Context as _, bail};
use kit::config::Model;

pub(crate) const URL_VARIABLE: &str = "CHANCERY_MODEL_URL";
const MODEL_VARIABLE: &str = "CHANCERY_MODEL";
const KEY_VARIABLE: &str = "CHANCERY_MODEL_KEY";

/// Reads a variable. One that is blank counts as unset.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Vendor {
    key_variable: &'static str,
    base_url: &'static str,
    model: &'static str,
    /// The variable that points the vendor's own clients elsewhere, and the path that they add to it.
    /// When it is set, the key belongs to that other server.
    redirect: Option<(&'static str, &'static str)>,
}

/// In order of precedence.
const VENDORS: &[Vendor] = &[
    Vendor {
        key_variable: "OPENAI_API_KEY",
        base_url: "https://api.openai.com/v1",
        model: "gpt-5-mini",
        redirect: Some(("OPENAI_BASE_URL", "")),
    },
    Vendor {
        key_variable: "ANTHROPIC_API_KEY",
        base_url: "https://api.anthropic.com/v1",
        model: "claude-sonnet-4-5",
        redirect: Some(("ANTHROPIC_BASE_URL", "/v1")),
    },
    Vendor {
        key_variable: "GEMINI_API_KEY",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        model: "gemini-2.5-flash",
        redirect: None,
    },
    Vendor {
        key_variable: "OPENROUTER_API_KEY",
        base_url: "https://openrouter.ai/api/v1",
        model: "openrouter/auto",
        redirect: None,
    },
    Vendor {
        key_variable: "GROQ_API_KEY",
        base_url: "https://api.groq.com/openai/v1",
        model: "openai/gpt-oss-120b",
        redirect: None,
    },
];

pub(crate) fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// URLs are among them, because one can carry a password.
pub(crate) fn secret_variables() -> impl Iterator<Item = &'static str> {
    let keys = VENDORS.iter().map(|vendor| vendor.key_variable);
    let urls = VENDORS.iter().filter_map(|vendor| Some(vendor.redirect?.0));
    [URL_VARIABLE, KEY_VARIABLE].into_iter().chain(keys).chain(urls)
}

/// The model that the variables name, if any, and the variable that decided it.
pub(crate) fn model(variables: Variables) -> anyhow::Result<Option<(Model, &'static str)>> {
    let name = variables(MODEL_VARIABLE);
    let mut vendors = VENDORS.iter().filter(|vendor| variables(vendor.key_variable).is_some());
    let (base_url, name, key_variable, source) = if let Some(url) = variables(URL_VARIABLE) {
        let name = name.with_context(|| format!("{URL_VARIABLE} is set, so set {MODEL_VARIABLE} to a model's name"))?;
        // A vendor's key goes to that vendor and to no other server.
        let vendor = vendors.find(|vendor| url.trim_end_matches('/') == vendor.base_url);
        let key_variable = variables(KEY_VARIABLE).map(|_| KEY_VARIABLE).or(vendor.map(|vendor| vendor.key_variable));
        (url, name, key_variable, URL_VARIABLE)
    } else if let Some(vendor) = vendors.next() {
        let redirected = |(variable, path)| Some(format!("{}{path}", variables(variable)?.trim_end_matches('/')));
        let url = vendor.redirect.and_then(redirected).unwrap_or_else(|| vendor.base_url.into());
        (url, name.unwrap_or_else(|| vendor.model.into()), Some(vendor.key_variable), vendor.key_variable)
    } else if name.is_some() {
        bail!("{MODEL_VARIABLE} is set, so set {URL_VARIABLE} to its server, such as http://127.0.0.1:11434/v1");
    } else {
        return Ok(None);
    };
    let api_key_env = key_variable.map(String::from);
    Ok(Some((Model { base_url: Some(base_url), model: Some(name), api_key_env, ..Model::default() }, source)))
}
