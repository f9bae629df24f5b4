//! The secrets that one service holds, and no other.

use std::{fmt, path::Path};

use anyhow::Context as _;
use schemas::Digest;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

/// Text that only a credentials file may show.
#[derive(Clone, Deserialize)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<SecretString> for Secret {
    fn from(text: SecretString) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub bus: bus::Credentials,
    /// A PostgreSQL URL. Without one, the store is a SQLite file in the data directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database_url: Option<Secret>,
    /// For `receipts` alone: a seed in hex, after `ALGORITHM:` unless that is Ed25519.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signing_key: Option<Secret>,
    /// For `identity` alone: the digest of the owner's first API key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_key_digest: Option<Digest>,
    /// For `identity` alone: signs its answers to the broker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callout_key: Option<Secret>,
    /// For `llm`, `tools` and `scheduler`, each its own: wraps the keys of the secrets that tenants store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealing_key: Option<Secret>,
}

impl Credentials {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        read().with_context(|| format!("cannot read the credentials in {}", path.display()))
    }
}
