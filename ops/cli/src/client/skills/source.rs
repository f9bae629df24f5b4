//! Making an archive of what `chancery skills add` is given. The installation reads and scans it.

use std::{
    fs::{self, File},
    io::Read as _,
    path::Path,
    process::Command,
};

use anyhow::{Context as _, Result, ensure};
use schemas::skills::{MAX_ARCHIVE_BYTES, SKILL_FILE};
use walkdir::WalkDir;

pub(super) fn archive(source: &str, folder: Option<&str>) -> Result<Vec<u8>> {
    let path = Path::new(source);
    if !path.exists() && (source.contains("://") || source.starts_with("git@")) {
        return clone(source, folder);
    }
    let path = fs::canonicalize(path).with_context(|| format!("cannot read {source}"))?;
    match path.parent().filter(|_| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))) {
        Some(skill) => pack(skill, folder),
        None if path.is_dir() => pack(&path, folder),
        None => {
            let mut bytes = Vec::new();
            File::open(&path)?.take(MAX_ARCHIVE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            require_small(bytes.len() as u64).map(|()| bytes)
        }
    }
}

/// With the person's own git, and so with their credentials. Nothing in the repository is run.
fn clone(source: &str, folder: Option<&str>) -> Result<Vec<u8>> {
    let (url, branch) = source.split_once('#').map_or((source, None), |(url, branch)| (url, Some(branch)));
    let name = url
        .trim_end_matches('/')
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default()
        .trim_end_matches(".git")
        .trim_matches('.');
    let scratch = tempfile::tempdir()?;
    let place = scratch.path().join(name);
    let mut git = Command::new("git");
    git.args(["-c", "protocol.ext.allow=never", "-c", "core.autocrlf=false", "clone", "--quiet", "--depth=1"]);
    let output = git
        .args(branch.map(|branch| format!("--branch={branch}")))
        .arg("--")
        .arg(url)
        .arg(&place)
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "git could not clone it: {}", String::from_utf8_lossy(&output.stderr).trim());
    pack(&place, folder)
}

/// A link goes in as a link, so that the scanner reports it and nothing outside the folder is sent.
fn pack(top: &Path, folder: Option<&str>) -> Result<Vec<u8>> {
    let (mut tar, mut bytes) = (tar::Builder::new(Vec::new()), 0);
    tar.follow_symlinks(false);
    let start = folder.map(|folder| top.join(folder)).filter(|inner| inner.is_dir()).unwrap_or_else(|| top.into());
    for entry in WalkDir::new(start)
        .follow_root_links(false)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !skills::is_litter(&entry.file_name().to_string_lossy()))
    {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            bytes += entry.metadata()?.len() + 1024;
            require_small(bytes)?;
            tar.append_path_with_name(entry.path(), entry.path().strip_prefix(top.parent().unwrap_or(top))?)?;
        }
    }
    Ok(tar.into_inner()?)
}

fn require_small(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_ARCHIVE_BYTES as u64,
        "it holds more than {} MiB; name the skill's own folder",
        MAX_ARCHIVE_BYTES >> 20
    );
    Ok(())
}
