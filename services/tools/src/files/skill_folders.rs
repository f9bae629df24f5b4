//! Each root's `.agents` folder. Skills load from it unreviewed, so no tool may change it, or make it.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt as _, lchown},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use schemas::skills::AGENTS_FOLDER;

use super::{Files, Layout};

impl Layout {
    pub(super) fn check_skill_folders(&self, real: &Path) -> anyhow::Result<()> {
        let first_names = self.roots.iter().filter_map(|root| real.strip_prefix(root).ok()?.iter().next());
        // Some file systems ignore case, and trailing dots and spaces.
        let mut first_names =
            first_names.map(|name| name.to_string_lossy().trim_end_matches(['.', ' ']).to_lowercase());
        ensure!(
            first_names.all(|name| name != AGENTS_FOLDER),
            "{AGENTS_FOLDER} is read-only; to change a skill, call skill_manage"
        );
        Ok(())
    }
}

impl Files {
    /// For a job to have mounted read-only. A folder that is missing cannot be mounted, so it is made.
    pub(crate) fn skill_folders(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for root in self.roots() {
            let folder = root.join(AGENTS_FOLDER);
            match fs::create_dir(&folder) {
                // Only root may give it away, and anyone else owns it already.
                Ok(()) => drop(fs::metadata(root).and_then(|root| lchown(&folder, Some(root.uid()), Some(root.gid())))),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) if is_beyond_a_job(&error, root) => continue,
                Err(error) => return Err(error).with_context(|| format!("cannot make {}", folder.display())),
            }
            ensure!(
                !folder.is_symlink(),
                "{} is a link, which a command could replace; ask the operator to make it a folder",
                folder.display()
            );
            folders.push(folder);
        }
        Ok(folders)
    }
}

/// Whether a job could not make the folder either. One that owns the root could first change its mode.
fn is_beyond_a_job(error: &io::Error, root: &Path) -> bool {
    let is_anothers = || fs::metadata(root).is_ok_and(|root| root.uid() != nix::unistd::geteuid().as_raw());
    error.kind() == io::ErrorKind::ReadOnlyFilesystem
        || (error.kind() == io::ErrorKind::PermissionDenied && is_anothers())
}
