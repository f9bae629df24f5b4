//! What no tool may touch, even inside a root: the data directory, the configuration file, key files, the
//! volume's marks and other tenants' roots. They are known by device and inode, so that no other name for them helps.

use std::{
    cell::OnceCell,
    collections::HashSet,
    fs, io,
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
};

use cap_std::fs::{Metadata, MetadataExt as _};
use kit::config::Config;

use super::{TENANTS_FOLDER, path::resolve};
use crate::volume::MARK_FILE;

/// It shows the environment and the memory of the other services, keys included.
const PROCESSES: &str = "/proc";

type Inode = (u64, u64);

pub(super) struct Private {
    paths: Vec<PathBuf>,
    files_folder: PathBuf,
}

impl Private {
    /// `files_folder` is the part of the data directory that these tools may use.
    pub(super) fn new(config: &Config, files_folder: PathBuf, data_dir: PathBuf) -> Self {
        let mut paths: Vec<_> = config.source.iter().chain(config.secret_files()).cloned().collect();
        paths
            .extend(config.tools.roots.iter().flat_map(|root| [MARK_FILE, TENANTS_FOLDER].map(|name| root.join(name))));
        // An operator may have moved a store to another disk, and left a link.
        let contents = fs::read_dir(&data_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.extend(contents.filter(|path| path.is_symlink() && *path != files_folder));
        paths.push(data_dir);
        Self { paths, files_folder }
    }

    /// Taken afresh for each visit, since a file gets a new inode whenever it is replaced.
    pub(super) fn survey(&self) -> Survey<'_> {
        let (mut inodes, mut absent) = (Vec::new(), Vec::new());
        for path in self.paths.iter().map(PathBuf::as_path).chain([Path::new(PROCESSES)]) {
            match fs::metadata(path) {
                Ok(found) => inodes.push((found.dev(), found.ino())),
                Err(_) => absent.extend(resolve(path)),
            }
        }
        Survey { private: self, inodes, absent, linked: OnceCell::new() }
    }

    fn hard_linked_files(&self) -> io::Result<HashSet<Inode>> {
        let mut linked = HashSet::new();
        let mut folders: Vec<_> = self.paths.iter().filter(|path| path.is_dir()).cloned().collect();
        while let Some(folder) = folders.pop() {
            let entries = match fs::read_dir(folder) {
                // Stores drop folders as they work, and a volume's `lost+found` is closed to its users.
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                    continue;
                }
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                match entry.metadata() {
                    Ok(found) if found.is_dir() && entry.path() != self.files_folder => folders.push(entry.path()),
                    Ok(found) if found.is_file() && found.nlink() > 1 => {
                        linked.insert((found.dev(), found.ino()));
                    }
                    _ => {}
                }
            }
        }
        Ok(linked)
    }
}

pub(super) struct Survey<'a> {
    private: &'a Private,
    inodes: Vec<Inode>,
    absent: Vec<PathBuf>,
    /// Costs a walk of the data directory, so it waits for the first file that has a second name.
    linked: OnceCell<io::Result<HashSet<Inode>>>,
}

impl Survey<'_> {
    pub(super) fn covers(&self, found: &Metadata) -> bool {
        let inode = (found.dev(), found.ino());
        let is_linked = || {
            let linked = self.linked.get_or_init(|| self.private.hard_linked_files());
            linked.as_ref().map_or(true, |linked| linked.contains(&inode))
        };
        self.inodes.contains(&inode) || (found.is_file() && found.nlink() > 1 && is_linked())
    }

    /// Whether a private file that does not exist now belongs at this resolved path.
    pub(super) fn reserves(&self, real: &Path) -> bool {
        self.absent.iter().any(|absent| real.starts_with(absent))
    }
}
