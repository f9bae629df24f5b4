//! The settings of the web tools. `tools` checks them.

use std::{collections::BTreeMap, num::NonZeroU16, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Web {
    /// The addresses, networks and host names that may be reached although they are not public.
    pub allow: Vec<String>,
    /// The size of a response, both as it is sent and once it is decompressed.
    pub max_megabytes: NonZeroU16,
    pub search: Option<Search>,
}

impl Default for Web {
    fn default() -> Self {
        Self { allow: Vec::new(), max_megabytes: positive!(16), search: None }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub provider: SearchProvider,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchProvider {
    Searxng,
    Brave,
}

/// An API that the model may call by name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    pub base_url: String,
    /// For the model.
    pub description: Option<String>,
    /// `GET` alone, if there are none.
    #[serde(default)]
    pub methods: Vec<String>,
    pub secret_env: Option<String>,
    pub secret_file: Option<PathBuf>,
    /// Each person stores a secret of their own, and every organisation may use the connection.
    #[serde(default)]
    pub personal: bool,
    pub auth: Option<Auth>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// Where in a request the secret goes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    Bearer,
    /// In `Authorization`, after this word.
    Scheme(String),
    /// As the password of this user.
    Basic(String),
    Header(String),
    Query(String),
}
