//! Changing a file in one step: a draft is written beside it, synced, and renamed over it.

use std::{
    ffi::OsStr,
    fs::{File, Permissions, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{MetadataExt as _, PermissionsExt as _, fchown},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use cap_std::fs::{Dir, MetadataExt as _, OpenOptions, OpenOptionsExt as _};
use kit::fail_point::fail_point;

use super::{Place, Visit, visit::sync_folder};
use crate::membrane::AdmittedCall;

/// The most that is written, or held in memory to be changed.
pub(crate) const MAX_FILE_BYTES: usize = 16 << 20;
const DRAFT_PREFIX: &str = ".chancery-draft-";
const LOCK_RETRY: Duration = Duration::from_millis(2);

pub(super) fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
}

fn draft_name(call: &AdmittedCall, attempt: u32) -> String {
    format!("{DRAFT_PREFIX}{}-{attempt}", call.id())
}

impl<'a> Visit<'a> {
    pub(crate) fn locate_to_change(&self, spelled: &str) -> anyhow::Result<Place<'a>> {
        let place = self.locate(spelled)?;
        ensure!(!spelled.ends_with('/'), "{spelled:?} names a folder; give the path of a file");
        self.layout.check_skill_folders(&place.real)?;
        self.layout.sensitive.check_write(spelled, &place.real)?;
        Ok(place)
    }

    /// Creates or replaces a file, and any folders above it. It is on disk when this returns.
    pub(crate) fn write(&self, call: &AdmittedCall, place: &Place, content: &[u8]) -> anyhow::Result<()> {
        let name = place.name()?;
        let parent = self.open_parent(place, true)?;
        let old = match self.lock(&parent, name) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            locked => Some(locked?),
        };
        self.replace(call, &parent, name, old.as_ref(), content)
    }

    /// Replaces a file with what `change` makes of it. No other call changes it meanwhile, on any replica.
    pub(crate) fn update<T>(
        &self,
        call: &AdmittedCall,
        place: &Place,
        change: impl FnOnce(&mut dyn Read) -> anyhow::Result<(String, T)>,
    ) -> anyhow::Result<T> {
        let name = place.name()?;
        let parent = self.open_parent(place, false)?;
        let old = self.lock(&parent, name)?;
        let (content, report) = change(&mut self.watch(&old))?;
        self.replace(call, &parent, name, Some(&old), content.as_bytes())?;
        Ok(report)
    }

    /// The lock is the kernel's, so it ends with the process that holds it.
    fn lock(&self, parent: &Dir, name: &OsStr) -> io::Result<File> {
        loop {
            self.check_stop()?;
            let file = self.open_file(parent, name, true)?;
            match file.try_lock() {
                // Whoever held the lock before may have renamed another file into this one's place.
                Ok(()) if parent.symlink_metadata(name)?.ino() == file.metadata()?.ino() => return Ok(file),
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => std::thread::park_timeout(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn replace(
        &self,
        call: &AdmittedCall,
        parent: &Dir,
        name: &OsStr,
        old: Option<&File>,
        content: &[u8],
    ) -> anyhow::Result<()> {
        // This clears up after an attempt that crashed, and leaves one that was paused nothing to rename.
        for earlier in 1..call.attempt() {
            let _ = parent.remove_file(draft_name(call, earlier));
        }
        let draft = draft_name(call, call.attempt());
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut file = parent.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std();
        let mut fill_and_rename = || {
            file.write_all(content)?;
            if let Some(old) = old.map(File::metadata).transpose()? {
                // Only root may give a file away, and for anyone else a new owner is better than no write.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
            }
            file.sync_all()?;
            fail_point("tools.before_rename");
            self.check_stop()?;
            parent.rename(&draft, parent, name)
        };
        fill_and_rename().inspect_err(|_| drop(parent.remove_file(&draft)))?;
        sync_folder(parent).context("the file was replaced, but may not be on disk")
    }
}
