//! `endpoint.json`: how a program on this machine reaches a running installation.

use std::path::Path;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::{data_dir::DataDir, json_file};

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
}

impl Endpoint {
    pub(crate) fn read(data_dir: &Path) -> anyhow::Result<Self> {
        let data = DataDir::new(data_dir)?;
        data.require_running()?;
        ensure!(data.endpoint().exists(), "Chancery is starting or stopping: try again in a moment");
        json_file::read(&data.endpoint())
    }
}
