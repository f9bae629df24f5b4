//! The `[sandbox]` section, and what a job must never see.

use std::{
    fs,
    path::{Path, PathBuf},
};

use kit::config::{self, Config};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    pub(crate) config: config::Sandbox,
    pub(crate) hidden: Vec<PathBuf>,
    /// Hidden too, unless a mount is that very folder.
    pub(crate) home: Option<PathBuf>,
    /// Root's jobs act as its owner.
    pub(crate) first_root: Option<PathBuf>,
}

impl Settings {
    /// Hides the data directory, the configuration file and the key files that it names.
    pub fn of(config: &Config, data_dir: &Path) -> Self {
        // An operator may have moved a store to another disk, and left a link.
        let contents = fs::read_dir(data_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let moved = contents.filter(|path| path.is_symlink() && !path.ends_with("files"));
        let key_files = config.secret_files().cloned();
        let hidden = moved.chain(key_files).chain(config.source.clone()).chain([data_dir.into()]).collect();
        let first_root = config.tools.roots.first().cloned();
        Self { config: config.sandbox.clone(), hidden, home: std::env::home_dir(), first_root }
    }

    /// Hides these too, wherever a mount would show them.
    pub fn hiding(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.hidden.extend(paths);
        self
    }
}
