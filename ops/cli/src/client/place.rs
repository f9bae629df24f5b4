//! Where an installation's API is, and whom to trust on the way there.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Certificate, Client, Url, header::HeaderValue, redirect};

use crate::{Target, data_dir::DataDir, endpoint::Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A body may fall silent for this much longer than a reply may take.
const READ_MARGIN: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) enum Place {
    /// Looked up for each request, because a restarted installation may listen on another port.
    Local { data: PathBuf, token: Option<String> },
    /// Its key is the one given with its address, so another installation's cannot be sent here.
    Remote { url: String, token: String, ca_file: Option<PathBuf> },
}

impl Place {
    pub(super) fn of(target: &Target) -> Result<Self> {
        let token = target.token.as_deref().map(str::trim).filter(|token| !token.is_empty()).map(str::to_owned);
        if let Some(token) = &token {
            ensure!(HeaderValue::from_str(token).is_ok(), "the key holds a control character; check --token");
        }
        let ca_file = target.ca_file.clone();
        if let Some(url) = &target.url {
            let url = base_url(url, "--url")?;
            let token = token.context("--url needs that installation's key: pass --token or set CHANCERY_TOKEN")?;
            return Ok(Self::Remote { url, token, ca_file });
        }
        let endpoint = Endpoint::read(&target.data)?;
        Ok(if DataDir::new(&target.data)?.is_cluster() {
            Self::Remote { url: endpoint.http, token: token.unwrap_or(endpoint.token), ca_file }
        } else {
            Self::Local { data: target.data.clone(), token }
        })
    }

    pub(super) fn client(&self, reply_timeout: Duration) -> Result<Client> {
        let http = Client::builder()
            .user_agent(concat!("chancery/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(reply_timeout + READ_MARGIN);
        let http = match self {
            // Plain HTTP on this machine: no proxy should see the key, and no certificates need loading.
            Self::Local { .. } => http.no_proxy().tls_certs_only([]),
            Self::Remote { ca_file: Some(file), .. } => http.tls_certs_only(authorities(file)?),
            Self::Remote { .. } => http,
        };
        http.build().context("cannot set up HTTP")
    }

    /// The base URL and the key.
    pub(super) fn locate(&self) -> Result<(String, String)> {
        match self {
            Self::Remote { url, token, .. } => Ok((url.clone(), token.clone())),
            Self::Local { data, token } => {
                let endpoint = Endpoint::read(data)?;
                Ok((endpoint.http, token.clone().unwrap_or(endpoint.token)))
            }
        }
    }

    pub(super) fn remedy(&self, cause: &str) -> &'static str {
        match self {
            Self::Local { .. } => "start it with `chancery up`",
            Self::Remote { .. } if cause.contains("certificate") => {
                "check --url, and name its authority with --ca-file"
            }
            Self::Remote { .. } => "check --url, and that it is running",
        }
    }
}

fn authorities(file: &Path) -> Result<Vec<Certificate>> {
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let found = Certificate::from_pem_bundle(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem));
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{} holds no certificate in PEM form; check --ca-file", file.display()))
}

pub(crate) fn base_url(given: &str, flag: &str) -> Result<String> {
    match Url::parse(given) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            let bare = url.username().is_empty() && url.password().is_none();
            ensure!(
                bare && url.query().is_none() && url.fragment().is_none(),
                "{flag} takes no user, password, query or fragment; the key goes in --token"
            );
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => bail!("{flag} must be an http:// or https:// address, such as http://127.0.0.1:7700"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_type_it() {
        for given in ["https://example.org/agents", "https://example.org/agents/", " HTTPS://Example.org/agents\r\n"] {
            assert_eq!(base_url(given, "--url").unwrap(), "https://example.org/agents");
        }
        for given in ["", "localhost:7700", "127.0.0.1:7700", "ftp://x", "http://me:secret@x", "http://x/?secret"] {
            let error = base_url(given, "--url").unwrap_err().to_string();
            assert!(error.starts_with("--url") && !error.contains("secret"), "{given:?}: {error}");
        }
    }
}
