//! `chancery backup`, `restore` and `migrate`: a consistent copy of an installation, and what is made of one.

mod archive;
mod broker;
mod keychain;
mod restore;
mod site;
mod take;
pub(crate) mod upgrade;

use std::path::{Path, PathBuf};

use anstream::println;
use anyhow::{Context as _, ensure};
pub(crate) use {keychain::VARIABLE as PASSPHRASE_VARIABLE, site::Site};

use crate::{cluster::Plan, data_dir::DataDir, json_file, secrets::Secrets, snapshot::last_config};

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The file to write, which holds the installation's keys too
    file: PathBuf,
    /// The configuration file, for its roots [default: the running installation's]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// What `chancery backup` wrote
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct MigrateArgs {
    /// The data directory of the installation on one machine, which must be stopped
    from: PathBuf,
    /// Its configuration file, for its roots [default: the one that it last ran with]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(crate) async fn backup(BackupArgs { file, config }: BackupArgs, data: &DataDir) -> anyhow::Result<()> {
    data.require_usable()?;
    let config = last_config(config.as_deref(), data)?;
    let sealed = keychain::seal(data)?;
    let site = Site::open(data).await?;
    let taken = take::take(&site, &config, &file, take::Extent::Whole(sealed)).await;
    site.close().await;
    let manifest = taken?;
    println!("Copied {} as it was at {} to {}.", data.root().display(), manifest.taken_at, file.display());
    println!("It holds the installation's keys and is not encrypted, so keep it as you would them. It leaves out:");
    manifest.left_out.iter().for_each(|what| println!("  {what}"));
    Ok(())
}

pub(crate) async fn restore(RestoreArgs { file }: RestoreArgs, data: &DataDir) -> anyhow::Result<()> {
    let manifest = restore::restore(&file, data, true).await?;
    println!("Restored the installation as it was at {}. The copy left out:", manifest.taken_at);
    manifest.left_out.iter().for_each(|what| println!("  {what}"));
    println!("Tasks that were queued or running, and firings due since, will wait under `chancery dead-letters`.");
    println!("Stop the original before you start this one: nothing keeps the two from acting side by side.");
    Ok(())
}

/// The old directory is barred before the new one can run, so that a crash never leaves two that may.
pub(crate) async fn migrate(MigrateArgs { from, config }: MigrateArgs, data: &DataDir) -> anyhow::Result<()> {
    Plan::load(data).context("--data names the cluster to move to")?;
    let from = DataDir::new(&from)?;
    ensure!(!from.is_cluster(), "{} is a cluster already: use `backup` and `restore`", from.root().display());
    ensure!(from.require_running().is_err(), "stop `chancery up` in {} first", from.root().display());
    Secrets::load(data)?.require_same(&Secrets::load(&from)?, from.root())?;
    from.require_usable()?;
    restore::require_unused(&Site::live(data)?).await?;
    let (config, staging) = (last_config(config.as_deref(), &from)?, tempfile::tempdir_in(data.root())?);
    let (file, site) = (staging.path().join("copy"), Site::open(&from).await?);
    let moved = async {
        let manifest = take::take(&site, &config, &file, take::Extent::Whole(None)).await?;
        json_file::write_text(&from.moved_mark(), &format!("{}\n", data.root().display()))?;
        restore::restore(&file, data, false).await.map(|_| manifest)
    };
    let moved = moved.await;
    site.close().await;
    let manifest = moved?;
    println!("Moved {} to the cluster, but for:", from.root().display());
    manifest.left_out.iter().for_each(|what| println!("  {what}"));
    println!("`chancery up` now refuses that directory. Run `chancery cluster provision`, and start the services.");
    Ok(())
}

/// The secrets of a copy, or of an installation's data directory.
pub(crate) fn secrets_of(source: &Path) -> anyhow::Result<Secrets> {
    if source.is_dir() { Secrets::load(&DataDir::new(source)?) } else { archive::read_secrets(source) }
}
