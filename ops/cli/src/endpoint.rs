//! `endpoint.json`: how a program on this machine reaches a running installation.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use bus::Address;
use schemas::OrgId;
use serde::{Deserialize, Serialize};

use crate::{data_dir::DataDir, json_file, secrets::Secrets};

#[derive(Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub(crate) http: String,
    /// The owner's API key.
    pub(crate) token: String,
    pub(crate) nats: NatsLogin,
}

/// A client's login: it publishes tasks and reads results, and can act as no service.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NatsLogin {
    pub(crate) url: String,
    pub(crate) user: String,
    pub(crate) password: String,
    /// Every node of a cluster. `url` is the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) urls: Vec<String>,
    /// With TLS, the authority to trust.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ca_file: Option<PathBuf>,
}

impl Endpoint {
    pub(crate) fn new(http: String, secrets: &Secrets, bus: &Address) -> Self {
        Self { http, token: secrets.owner_key.expose().into(), nats: secrets.client_login(&OrgId::default(), bus) }
    }

    pub(crate) fn read(data_dir: &Path) -> anyhow::Result<Self> {
        let data = DataDir::new(data_dir)?;
        if !data.is_cluster() {
            data.require_running()?;
            ensure!(data.endpoint().exists(), "Chancery is starting or stopping: try again in a moment");
        }
        json_file::read(&data.endpoint())
    }
}
