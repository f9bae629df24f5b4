//! The job's `/tmp` and `/dev/shm`: one capped file system in memory, which the launcher fills and then reads.

use std::{
    fs, io,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use nix::{
    mount::{MsFlags, mount},
    sys::statvfs::statvfs,
};

use super::{namespaces::ID, view::is_plain};
use crate::{File, Job, SCRATCH, Stop};

const MOUNT: &str = "/sys/fs/scratch";
pub(super) const TMP: &str = "/sys/fs/scratch/tmp";
pub(super) const SHARED_MEMORY: &str = "/sys/fs/scratch/shm";
/// Empty files take the kernel's memory too.
const FILES_PER_MEGABYTE: u64 = 256;
const MAX_OUTPUTS: usize = 100;

pub(super) struct Scratch {
    megabytes: u32,
}

impl Scratch {
    pub(super) fn create(megabytes: u32) -> anyhow::Result<Self> {
        let options = format!("size={megabytes}m,nr_inodes={},mode=755", u64::from(megabytes) * FILES_PER_MEGABYTE);
        fs::create_dir(MOUNT)?;
        mount(Some("tmpfs"), MOUNT, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(&*options))?;
        make_folder(Path::new(TMP))?;
        make_folder(Path::new(SHARED_MEMORY))?;
        Ok(Self { megabytes })
    }

    /// Takes the job's inputs, and makes its folders.
    pub(super) fn furnish(&self, job: &mut Job) -> anyhow::Result<()> {
        let is_mounted = job.mounts.iter().any(|mount| job.directory.starts_with(&mount.target));
        let own_directory = Some(&job.directory).filter(|directory| directory.starts_with(SCRATCH) && !is_mounted);
        for folder in own_directory.into_iter().chain(&job.output_folder) {
            make_folder(&staged(folder)?)?;
        }
        for File { path, bytes } in std::mem::take(&mut job.inputs) {
            let file = staged(&path)?;
            let written = file.parent().map_or(Ok(()), make_folder).and_then(|()| fs::write(&file, bytes));
            written.and_then(|()| give_to_job(&file)).with_context(|| {
                format!("cannot copy {} into the scratch space of {} MB", path.display(), self.megabytes)
            })?;
        }
        Ok(())
    }

    pub(super) fn cap_reached(&self) -> Option<Stop> {
        let is_full = statvfs(MOUNT).is_ok_and(|space| space.blocks_free() == 0 || space.files_free() == 0);
        is_full.then_some(Stop::Scratch { megabytes: self.megabytes })
    }

    /// The regular files of the output folder, and why any were left behind. No process of the job lives by now.
    pub(super) fn collect(&self, job: &Job) -> (Vec<File>, Option<Stop>) {
        let top = job.output_folder.as_deref().and_then(|folder| staged(folder).ok());
        // A link would be followed in the launcher's view, which is the host's.
        let Some(top) = top.filter(|top| top.is_dir() && top.canonicalize().is_ok_and(|real| real == *top)) else {
            return (Vec::new(), None);
        };
        let (found, is_whole) = regular_files(&top);
        // Holes and hard links let files add up to more than the space that holds them.
        let mut room = u64::from(self.megabytes) << 20;
        let read = found.iter().filter_map(|(path, size)| {
            room = room.checked_sub(*size)?;
            Some(File { path: path.strip_prefix(&top).ok()?.into(), bytes: fs::read(path).ok()? })
        });
        let outputs: Vec<_> = read.take(MAX_OUTPUTS).collect();
        let left_behind = (!is_whole || outputs.len() < found.len()).then_some(Stop::OutputFiles(outputs.len()));
        (outputs, left_behind)
    }
}

/// With their sizes, in order, and whether every folder could be read and every name is text.
fn regular_files(top: &Path) -> (Vec<(PathBuf, u64)>, bool) {
    let (mut folders, mut files, mut is_whole) = (vec![top.to_owned()], Vec::new(), true);
    while let Some(folder) = folders.pop() {
        let listing = fs::read_dir(folder).inspect_err(|_| is_whole = false);
        for entry in listing.into_iter().flatten().flatten() {
            match entry.metadata() {
                _ if entry.file_name().to_str().is_none() => is_whole = false,
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                Ok(found) if found.is_file() => files.push((entry.path(), found.len())),
                _ => {}
            }
        }
    }
    files.sort();
    (files, is_whole)
}

/// Where the launcher finds what the job calls `path`.
fn staged(path: &Path) -> anyhow::Result<PathBuf> {
    ensure!(is_plain(path) && path.starts_with(SCRATCH), "{} is not a plain path under {SCRATCH}", path.display());
    Ok(Path::new(TMP).join(path.strip_prefix(SCRATCH)?))
}

fn make_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    folder.ancestors().take_while(|made| *made != Path::new(MOUNT)).try_for_each(give_to_job)
}

fn give_to_job(path: &Path) -> io::Result<()> {
    chown(path, Some(ID), Some(ID))
}
