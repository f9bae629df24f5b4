//! The files of a folder that are worth reading.

use std::{
    io,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

/// Each with its name, which begins with the folder's own, in order. Hidden files and editors' lock files are left out,
/// and no symbolic link inside it is followed.
pub fn files_in(folder: &Path) -> impl Iterator<Item = io::Result<(String, PathBuf)>> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') || name == "Thumbs.db")
    };
    let outer = folder.parent().unwrap_or(folder).to_owned();
    WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted).filter_map(move |entry| match entry {
        Ok(entry) if !entry.file_type().is_file() => None,
        Ok(entry) => Some(Ok((entry.path().strip_prefix(&outer).ok()?.to_string_lossy().into(), entry.into_path()))),
        Err(error) => Some(Err(io::Error::other(error))),
    })
}
