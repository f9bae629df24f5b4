//! Listing and walking folders, in the order of their names. Private files are left out, and links are not followed.

use std::{ffi::OsString, io::Read, ops::ControlFlow, path::Path};

use anyhow::ensure;
use cap_std::fs::{Dir, MetadataExt as _};

use super::{Place, Visit, replace::is_draft};

const MAX_FOLDER_ENTRIES: usize = 200_000;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Folder,
    File,
    Other,
}

/// Something that a walk has come to.
pub(crate) struct Entry<'a> {
    visit: &'a Visit<'a>,
    parent: &'a Dir,
    real: &'a Path,
    /// From where the walk began.
    pub(crate) relative: &'a Path,
    pub(crate) kind: Kind,
}

impl Entry<'_> {
    /// How the model would write its path. A folder's ends in `/`.
    pub(crate) fn shown(&self) -> String {
        self.visit.show(self.real) + if self.kind == Kind::Folder { "/" } else { "" }
    }

    /// Changes when the file does.
    pub(crate) fn stamp(&self) -> Option<String> {
        let found = self.parent.symlink_metadata(self.real.file_name()?).ok()?;
        Some(format!("{}:{}.{}", found.len(), found.mtime(), found.mtime_nsec()))
    }

    pub(crate) fn read(&self) -> anyhow::Result<impl Read + use<>> {
        let name = self.real.file_name().unwrap_or_default();
        Ok(self.visit.watch(self.visit.open_file(self.parent, name, false)?))
    }
}

struct Walk<'a, F> {
    visit: &'a Visit<'a>,
    start: &'a Path,
    levels: usize,
    each: F,
    unread_folders: usize,
}

impl Visit<'_> {
    /// Shows `each` what lies up to `levels` below a folder, though nothing inside a `.git` that it meets.
    /// Returns how many folders it could not read.
    pub(crate) fn walk(
        &self,
        start: &Place,
        levels: usize,
        each: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> anyhow::Result<usize> {
        let dir = self.open_folder(start)?;
        let mut walk = Walk { visit: self, start: &start.real, levels, each, unread_folders: 0 };
        let _ = walk.folder(&dir, self.entries(&dir)?, &start.real, 1);
        self.check_stop()?;
        Ok(walk.unread_folders)
    }

    fn entries(&self, dir: &Dir) -> anyhow::Result<Vec<(OsString, Kind)>> {
        let mut entries = Vec::new();
        for entry in dir.entries()? {
            self.check_stop()?;
            ensure!(entries.len() < MAX_FOLDER_ENTRIES, "it has more than {MAX_FOLDER_ENTRIES} entries");
            let entry = entry?;
            let (name, Ok(found)) = (entry.file_name(), entry.metadata()) else { continue };
            if !is_draft(&name) && !self.private.covers(&found) {
                let kind = match found.file_type() {
                    kind if kind.is_dir() => Kind::Folder,
                    kind if kind.is_file() => Kind::File,
                    _ => Kind::Other,
                };
                entries.push((name, kind));
            }
        }
        entries.sort_unstable();
        Ok(entries)
    }
}

impl<F: FnMut(&Entry) -> ControlFlow<()>> Walk<'_, F> {
    fn folder(&mut self, dir: &Dir, entries: Vec<(OsString, Kind)>, path: &Path, level: usize) -> ControlFlow<()> {
        for (name, kind) in entries {
            if self.visit.check_stop().is_err() {
                return ControlFlow::Break(());
            }
            let real = path.join(&name);
            let relative = real.strip_prefix(self.start).unwrap_or(&real);
            (self.each)(&Entry { visit: self.visit, parent: dir, real: &real, relative, kind })?;
            if kind == Kind::Folder && level < self.levels && name != ".git" {
                match self.visit.enter(dir, &name).and_then(|inner| Ok((self.visit.entries(&inner)?, inner))) {
                    Ok((entries, inner)) if level < MAX_DEPTH => self.folder(&inner, entries, &real, level + 1)?,
                    _ => self.unread_folders += 1,
                }
            }
        }
        ControlFlow::Continue(())
    }
}
