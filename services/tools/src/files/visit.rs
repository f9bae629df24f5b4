//! Reaching a file. A path is resolved first, and then opened one name at a time without following any link,
//! so a link that appears between the two steps makes the call fail instead of leading it elsewhere.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, anyhow, ensure};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, OpenOptions},
};
use tokio_util::sync::CancellationToken;

use super::{Layout, path::resolve, private::Survey, replace::is_draft};
use crate::output::one_line;

const MAX_PATH_BYTES: usize = 4096;
const PRIVATE: &str = "it is private to Chancery, and no tool may use it";

/// One call's access to the roots.
pub(crate) struct Visit<'a> {
    pub(super) layout: &'a Layout,
    pub(super) private: Survey<'a>,
    stop: CancellationToken,
}

/// A resolved path inside a root. Nothing need exist there.
pub(crate) struct Place<'a> {
    root: &'a Path,
    pub(super) real: PathBuf,
    /// How the model would write it: relative to the first root if it is in that one.
    pub(crate) shown: String,
}

impl Place<'_> {
    pub(super) fn name(&self) -> anyhow::Result<&OsStr> {
        self.real.file_name().filter(|_| self.real != self.root).context("it is a folder")
    }
}

impl<'a> Visit<'a> {
    pub(super) fn new(layout: &'a Layout, stop: CancellationToken) -> Self {
        Self { layout, private: layout.private.survey(), stop }
    }

    pub(crate) fn locate(&self, spelled: &str) -> anyhow::Result<Place<'a>> {
        ensure!(spelled.len() <= MAX_PATH_BYTES, "a path can have at most {MAX_PATH_BYTES} bytes");
        ensure!(!spelled.contains('\0'), "a path cannot hold a NUL character");
        let roots = &self.layout.roots;
        let outside = || anyhow!("{spelled:?} is outside the folders that tools may use: {roots:?}");
        if Path::new(spelled).starts_with("~") {
            return Err(outside());
        }
        let real = resolve(&roots[0].join(spelled))?;
        // The innermost root wins, so that one in the data directory is reached without passing through that.
        let root = roots.iter().filter(|root| real.starts_with(root)).max().ok_or_else(outside)?;
        ensure!(!self.private.reserves(&real) && !real.file_name().is_some_and(is_draft), "{spelled:?}: {PRIVATE}");
        Ok(Place { root, shown: self.show(&real), real })
    }

    pub(super) fn show(&self, real: &Path) -> String {
        let path = real.strip_prefix(&self.layout.roots[0]).unwrap_or(real);
        if path.as_os_str().is_empty() { ".".into() } else { one_line(&path.to_string_lossy()) }
    }

    pub(crate) fn read(&self, place: &Place) -> anyhow::Result<Watched<File>> {
        let name = place.name()?;
        Ok(self.watch(self.open_file(&self.open_parent(place, false)?, name, false)?))
    }

    /// Reads a file that the operator named. Where a tool could have replaced it, it gets no more trust than any other.
    pub(crate) fn read_configured(&self, path: &Path) -> anyhow::Result<Watched<File>> {
        let mut steps = path.ancestors().skip(1).filter_map(|folder| resolve(folder).ok());
        if steps.any(|folder| self.layout.roots.iter().any(|root| folder.starts_with(root))) {
            return self.read(&self.locate(&path.to_string_lossy())?);
        }
        let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
        self.check_file(&Metadata::from_file(&file)?)?;
        Ok(self.watch(file))
    }

    pub(crate) fn is_folder(&self, place: &Place) -> anyhow::Result<bool> {
        let Ok(name) = place.name() else { return Ok(true) };
        Ok(self.open_parent(place, false)?.symlink_metadata(name)?.is_dir())
    }

    pub(super) fn open_folder(&self, place: &Place) -> anyhow::Result<Dir> {
        self.descend(place.root, &place.real, false)
    }

    pub(super) fn open_parent(&self, place: &Place, create: bool) -> anyhow::Result<Dir> {
        self.descend(place.root, place.real.parent().unwrap_or(place.root), create)
    }

    fn descend(&self, root: &Path, folder: &Path, create: bool) -> anyhow::Result<Dir> {
        // Opened by name each time, because people delete a root and make it again.
        let mut dir = Dir::open_ambient_dir("/", ambient_authority())?;
        for name in root.iter().skip(1) {
            dir = dir.open_dir_nofollow(name)?;
        }
        ensure!(!self.private.covers(&dir.dir_metadata()?), PRIVATE);
        for name in folder.strip_prefix(root)? {
            dir = match self.enter(&dir, name) {
                Err(error) if create && is_missing(&error) => {
                    dir.create_dir_all(name)?;
                    sync_folder(&dir)?;
                    self.enter(&dir, name)?
                }
                entered => entered?,
            };
        }
        Ok(dir)
    }

    pub(super) fn enter(&self, parent: &Dir, name: &OsStr) -> anyhow::Result<Dir> {
        let dir = parent.open_dir_nofollow(name)?;
        ensure!(!self.private.covers(&dir.dir_metadata()?), PRIVATE);
        Ok(dir)
    }

    pub(super) fn open_file(&self, parent: &Dir, name: &OsStr, to_change: bool) -> io::Result<File> {
        // Merely opening a device can act on it, so it is checked before as well as after.
        self.check_file(&parent.symlink_metadata(name)?)?;
        let mut options = OpenOptions::new();
        options.read(true).write(to_change).follow(FollowSymlinks::No).nonblock(true);
        let file = parent.open_with(name, &options)?;
        self.check_file(&file.metadata()?)?;
        Ok(file.into_std())
    }

    fn check_file(&self, found: &Metadata) -> io::Result<()> {
        let fault = match found {
            _ if self.private.covers(found) => PRIVATE,
            _ if found.is_dir() => "it is a folder",
            _ if found.is_file() => return Ok(()),
            _ => "it is a pipe, a socket or a device, not a regular file",
        };
        Err(io::Error::other(fault))
    }

    pub(crate) fn check_stop(&self) -> io::Result<()> {
        check_stop(&self.stop)
    }

    pub(super) fn watch<R: Read>(&self, reader: R) -> Watched<R> {
        Watched { reader, stop: self.stop.clone() }
    }
}

/// Fails once its call has been stopped, so that no file is too long to give up on.
pub(crate) struct Watched<R> {
    reader: R,
    stop: CancellationToken,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_stop(&self.stop)?;
        self.reader.read(buffer)
    }
}

fn check_stop(stop: &CancellationToken) -> io::Result<()> {
    if stop.is_cancelled() { Err(io::Error::other("stopped with no file changed")) } else { Ok(()) }
}

pub(crate) fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

pub(super) fn sync_folder(dir: &Dir) -> io::Result<()> {
    // A `Dir` may be a mere path handle, which cannot be synced.
    dir.open(".")?.sync_all()
}
