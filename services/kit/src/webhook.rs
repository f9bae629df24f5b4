//! Posting JSON to an address that the operator has configured.

use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use reqwest::{Client, header::CONTENT_TYPE, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

const MAX_REPLY_BYTES: usize = 64 << 10;

pub struct Webhook {
    client: Client,
    url: Url,
    token: Option<SecretString>,
}

impl Webhook {
    pub fn new(url: &str, token: Option<SecretString>, timeout: Duration) -> anyhow::Result<Self> {
        let url = parse(url)?;
        let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy().timeout(timeout);
        let builder = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) };
        Ok(Self { client: builder.build().context("cannot set up HTTP")?, url, token })
    }

    /// Returns the body of a success. No error holds the address, which may have a key in it.
    pub async fn post(&self, json: String) -> anyhow::Result<Vec<u8>> {
        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(json);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let bare = |error: reqwest::Error| anyhow!(error.without_url());
        let (mut response, mut body) = (request.send().await.map_err(bare)?, Vec::new());
        ensure!(response.status().is_success(), "it answered {}", response.status());
        while let Some(chunk) = response.chunk().await.map_err(bare)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_REPLY_BYTES, "its answer is longer than 64 KiB");
        }
        Ok(body)
    }
}

/// The address without its query, for a record that others read.
pub fn public_name(url: &str) -> anyhow::Result<String> {
    parse(url).map(|url| url.origin().ascii_serialization() + url.path())
}

fn parse(url: &str) -> anyhow::Result<Url> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("the address must start with http:// or https://")?;
    ensure!(url.username().is_empty() && url.password().is_none(), "the address must not hold a user or a password");
    Ok(url)
}
