//! The configuration as `up` read it, so that a later edit cannot reach one restarted service alone.

use std::path::{Path, PathBuf};

use kit::config::Config;
use serde::{Deserialize, Serialize};

use crate::{data_dir::DataDir, json_file};

#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    config: Config,
    source: Option<PathBuf>,
}

impl Snapshot {
    pub(crate) fn of(config: &Config) -> Self {
        Self { config: config.clone(), source: config.source.clone() }
    }

    pub(crate) fn read(data: &DataDir) -> anyhow::Result<Config> {
        let Self { config, source } = json_file::read(&data.config_snapshot())?;
        Ok(Config { source, ..config })
    }
}

/// What `file` says or, without one, what a running `up` was started with.
pub(crate) fn config_in_force(file: Option<&Path>, data: &DataDir) -> anyhow::Result<Config> {
    if file.is_none() && data.require_running().is_ok() {
        return Snapshot::read(data);
    }
    Config::load(file, data.root())
}

/// The same, even if that `up` has stopped.
pub(crate) fn last_config(file: Option<&Path>, data: &DataDir) -> anyhow::Result<Config> {
    if file.is_none() && data.config_snapshot().exists() {
        return Snapshot::read(data);
    }
    Config::load(file, data.root())
}
