//! Where a model's requests go.

use anyhow::{Context as _, ensure};
use kit::config::{Model, Provider};
use reqwest::Url;

pub(super) const OPENAI: &str = "https://api.openai.com/v1";

/// Takes an address in the form that the maker's own clients take, or with the API's version on it.
pub(super) fn base_url(model: &Model, known_as: &str) -> anyhow::Result<Url> {
    let written = match (model.base_url.as_deref(), model.provider) {
        (Some(written), _) => Ok(written),
        (None, Provider::OpenaiResponses) => Ok(OPENAI),
        (None, Provider::Anthropic) => Ok("https://api.anthropic.com"),
        (None, Provider::Gemini) => Ok("https://generativelanguage.googleapis.com"),
        (None, Provider::Azure) => Err("https://RESOURCE.openai.azure.com"),
        // Most of these are local, and a forgotten line must not send a private conversation to a vendor.
        (None, Provider::Openai | Provider::Demo) => Err(OPENAI),
    };
    let written = written.map_err(|example| anyhow::anyhow!("set `base_url`, such as {example}"))?;
    let url = Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.context("the base URL must look like http://HOST:PORT/v1 or https://HOST/v1")?;
    let path = url.path().trim_end_matches('/').to_owned();
    let has_version = path.split('/').any(|step| matches!(step, "v1" | "v1beta" | "v1beta1" | "v1alpha"));
    match model.provider {
        Provider::Anthropic if !path.ends_with("/v1") && !path.ends_with("/messages") => {
            url.set_path(&format!("{path}/v1"));
        }
        Provider::Gemini if !has_version => url.set_path(&format!("{path}/v1beta")),
        Provider::Azure => azure(&mut url, &path, model.deployment.as_deref().unwrap_or(known_as), model)?,
        _ => {}
    }
    Ok(url)
}

/// The portal shows a resource's address, and also a deployment's whole URL. Either will do.
fn azure(url: &mut Url, path: &str, deployment: &str, model: &Model) -> anyhow::Result<()> {
    if let Some(wanted) = &model.api_version {
        ensure!(api_version(url).is_none(), "give `api_version` or an api-version in the URL, not both");
        url.query_pairs_mut().append_pair("api-version", wanted);
    }
    if path.contains("/openai/deployments/") {
        ensure!(is_dated(url), "a deployment's URL needs `api_version`, such as 2024-10-21");
    } else if !path.contains("/openai/v1") {
        let steps: &[&str] = if is_dated(url) { &["deployments", deployment] } else { &["v1"] };
        url.set_path(&format!("{}/openai", path.trim_end_matches("/openai")));
        url.path_segments_mut().expect("an HTTP URL has a path").extend(steps);
    }
    Ok(())
}

fn api_version(url: &Url) -> Option<String> {
    url.query_pairs().find(|pair| pair.0 == "api-version").map(|pair| pair.1.into_owned())
}

/// Whether an Azure URL asks for an API version by its date. The `v1` API has versions too, such as `preview`.
pub(crate) fn is_dated(url: &Url) -> bool {
    api_version(url).is_some_and(|version| version.starts_with(char::is_numeric))
}
