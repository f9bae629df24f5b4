//! The client of an S3 bucket or an Azure container, from `[artifacts]`.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use kit::config::{ArtifactStore, Artifacts, read_secret};
use object_store::{ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder};
use secrecy::ExposeSecret;

/// Makes no request, so an outage of the bucket never keeps the other tools from starting.
pub(super) fn open(settings: &Artifacts) -> anyhow::Result<Option<Box<dyn ObjectStore>>> {
    client(settings).context("[artifacts]")
}

fn client(settings: &Artifacts) -> anyhow::Result<Option<Box<dyn ObjectStore>>> {
    if settings.store == ArtifactStore::Jetstream {
        let is_bare = settings.bucket.is_none() && settings.endpoint.is_none();
        ensure!(is_bare, "`bucket` and `endpoint` need `store = \"s3\"` or `store = \"azure\"`");
        return Ok(None);
    }
    let bucket = settings.bucket.as_deref().context("`bucket` is missing")?;
    let endpoint = settings.endpoint.as_deref().map(|url| url.trim_end_matches('/'));
    let is_plain = endpoint.is_some_and(|url| url.starts_with("http://"));
    let has_scheme = endpoint.is_none_or(|url| is_plain || url.starts_with("https://"));
    ensure!(has_scheme, "`endpoint` must start with https:// or http://");
    let key = key(settings)?;
    let account = || settings.account.as_deref().context("`account` is missing");
    // Its callers try again too, and know how long they can wait.
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };

    if settings.store == ArtifactStore::S3 {
        let mut s3 = match key {
            Some(key) => AmazonS3Builder::new().with_access_key_id(account()?).with_secret_access_key(key),
            None => AmazonS3Builder::from_env(),
        };
        if let Some(region) = &settings.region {
            s3 = s3.with_region(region);
        }
        if let Some(endpoint) = endpoint {
            s3 = s3.with_endpoint(endpoint).with_allow_http(is_plain);
        }
        return Ok(Some(Box::new(s3.with_bucket_name(bucket).with_retry(retry).build()?)));
    }
    let mut azure = match key {
        Some(key) => MicrosoftAzureBuilder::new().with_access_key(key),
        None => MicrosoftAzureBuilder::from_env(),
    };
    if let Some(endpoint) = endpoint {
        azure = azure.with_endpoint(endpoint.into()).with_allow_http(is_plain);
    }
    Ok(Some(Box::new(azure.with_account(account()?).with_container_name(bucket).with_retry(retry).build()?)))
}

/// `None` only where the operator asked for the host's identity, which the library would otherwise try unasked.
fn key(settings: &Artifacts) -> anyhow::Result<Option<String>> {
    let (variable, file) = (settings.key_env.as_deref(), settings.key_file.as_deref());
    let key = read_secret("key", variable, file, &kit::config::variable)?;
    ensure!(key.is_some() != settings.host_identity, "give one of `key_env`, `key_file` and `host_identity = true`");
    Ok(key.map(|key| key.expose_secret().into()))
}
