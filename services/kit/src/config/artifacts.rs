//! Where the content of artifacts is kept. `tools` checks these settings.

use std::{num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Artifacts {
    pub store: ArtifactStore,
    /// In Azure, the container.
    pub bucket: Option<String>,
    /// For any server but the vendor's own.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// S3's access key id, or the name of Azure's storage account.
    pub account: Option<String>,
    pub key_env: Option<String>,
    pub key_file: Option<PathBuf>,
    /// In place of a key, the role or identity that the cloud gives this host.
    pub host_identity: bool,
    pub megabytes_per_task: NonZeroU32,
    /// Without it, what a task holds is kept until someone erases it.
    pub keep_days: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ArtifactStore {
    #[default]
    Jetstream,
    S3,
    Azure,
}

impl Default for Artifacts {
    fn default() -> Self {
        Self {
            store: ArtifactStore::default(),
            bucket: None,
            endpoint: None,
            region: None,
            account: None,
            key_env: None,
            key_file: None,
            host_identity: false,
            megabytes_per_task: positive!(1024),
            keep_days: None,
        }
    }
}
