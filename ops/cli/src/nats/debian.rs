//! nats-server from Debian's archive, which apt checks against Debian's keys. It needs no root, and apt gets a
//! private state, so the system's sources and packages are untouched.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context as _, anyhow, ensure};
use tokio::process::Command;

use super::locate::PROGRAM;

/// The first suite whose nats-server is new enough. Its build also runs on Debian 12 and 13.
const SUITE: &str = "forky";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub(super) async fn download(scratch: &Path) -> anyhow::Result<PathBuf> {
    let list_mirrors = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
    let mirrors = run(Command::new("apt-get").args(list_mirrors)).await?;
    let mut outcome = Err(anyhow!("apt does not use it here"));
    for mirror in likely_archives(&mirrors) {
        outcome = download_from(mirror, scratch).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn download_from(mirror: &str, scratch: &Path) -> anyhow::Result<PathBuf> {
    let (sources, status) = (scratch.join("sources.list"), scratch.join("status"));
    std::fs::write(&sources, format!("deb [signed-by={KEYRING} target=Packages] {mirror} {SUITE} main\n"))?;
    std::fs::write(&status, "")?;
    for dir in ["parts", "lists/partial", "cache/archives/partial", "download"] {
        std::fs::create_dir_all(scratch.join(dir))?;
    }
    // The system's hooks are for the system's lists: some of them delete files.
    let no_hooks = scratch.join("apt.conf");
    std::fs::write(&no_hooks, "#clear APT::Update;\n")?;
    let state = [
        ("Dir::Etc::SourceList", sources),
        ("Dir::Etc::SourceParts", scratch.join("parts")),
        ("Dir::State::Lists", scratch.join("lists")),
        ("Dir::State::status", status),
        ("Dir::Cache", scratch.join("cache")),
    ];
    let options = state.map(|(key, path)| format!("-o{key}={}", path.display()));
    let downloads = scratch.join("download");
    for action in [["update", "--error-on=any"], ["download", PROGRAM]] {
        run(Command::new("apt-get").arg("-c").arg(&no_hooks).args(&options).args(action).current_dir(&downloads))
            .await?;
    }

    let package = std::fs::read_dir(&downloads)?.next().context("apt downloaded nothing")??.path();
    let unpacked = scratch.join("unpacked");
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&unpacked)).await?;
    let mut places = ["usr/sbin", "usr/bin"].into_iter().map(|dir| unpacked.join(dir).join(PROGRAM));
    places.find(|path| path.is_file()).context("the package holds no server")
}

/// The sources that are laid out as Debian's main archive is. A vendor's that looks alike fails the signature check.
fn likely_archives(mirrors: &str) -> BTreeSet<&str> {
    let is_main = |uri: &&str| {
        let path = uri.split_once("://").and_then(|(_, rest)| rest.split_once('/')).map(|(_, path)| path);
        path == Some("debian/") || uri.trim_end_matches('/').ends_with("/mirrors/debian.list")
    };
    mirrors.lines().filter(is_main).collect()
}

async fn run(command: &mut Command) -> anyhow::Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    let cause = complaints.lines().find(|line| line.starts_with("E: ")).or(complaints.lines().last());
    ensure!(output.status.success(), "{program} failed: {}", cause.unwrap_or("it did not say why"));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_main_archive_is_taken() {
        let others = "https://vendor.example/linux/debian/\nhttp://mirror.example/debian-security/\n";
        assert!(likely_archives(others).is_empty());
        let main = "http://mirror.example/debian/";
        assert_eq!(likely_archives(&format!("{others}{main}\n{main}\n")), [main].into());
    }
}
