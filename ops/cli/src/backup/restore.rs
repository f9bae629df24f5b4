//! Filling an empty data directory, or a cluster that has never run, from a copy.

use std::{
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
};

use anstream::println;
use anyhow::{Context as _, ensure};
use kit::{outbox, restores, restores::Restore};
use schemas::{ServiceName, Timestamp};

use super::{
    Site,
    archive::{self, Manifest},
    keychain,
};
use crate::{data_dir::DataDir, json_file, secrets::Secrets, serve};

/// Holds what has no place of its own, for the operator to move.
const LOOSE: &str = "restored";

pub(super) async fn restore(file: &Path, data: &DataDir, may_have_diverged: bool) -> anyhow::Result<Manifest> {
    let (manifest, secrets) = archive::read_head(file)?;
    for (&service, &format) in &manifest.stores {
        serve::require_readable(service, format)?;
    }
    if data.is_cluster() {
        Secrets::load(data)?.require_same(&secrets, file)?;
        require_unused(&Site::live(data)?).await?;
    } else {
        let is_empty = fs::read_dir(data.root()).map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_empty, "{} is not empty: name a new directory with --data", data.root().display());
    }
    let keys = manifest.keychain.as_ref().map(keychain::unseal).transpose()?;

    let staging = data.restoring();
    kit::files::create_private_dir(&staging).with_context(|| format!("cannot write in {}", data.root().display()))?;
    archive::unpack(file, &staging).inspect_err(|_| drop(fs::remove_dir_all(&staging)))?;
    let restored = async {
        json_file::write(&data.secrets(), &secrets)?;
        let site = Site::open(data).await?;
        let filled = fill(&site, &manifest, &staging, may_have_diverged).await;
        site.close().await;
        filled?;
        place_files(&manifest, &staging, data)?;
        keys.into_iter().try_for_each(|keys| keychain::keep(keys, data))?;
        // The files were not synced one by one.
        nix::unistd::syncfs(File::open(data.root())?)?;
        anyhow::Ok(fs::remove_dir_all(&staging)?)
    };
    restored.await.context("the restore is incomplete; begin again with an empty directory and database")?;
    Ok(manifest)
}

/// It may even be the original's, whose roles have the same names.
pub(super) async fn require_unused(site: &Site) -> anyhow::Result<()> {
    ensure!(
        site.stores().await?.is_empty(),
        "the database has been used: name a new one, and start no service before this"
    );
    Ok(())
}

async fn fill(site: &Site, manifest: &Manifest, staging: &Path, may_have_diverged: bool) -> anyhow::Result<()> {
    require_unused(site).await?;
    let streams = site.streams().await?;
    for stream in &manifest.streams {
        let copy = File::open(staging.join(archive::STREAMS).join(&stream.name))?;
        streams.load(stream, site.replicas, copy).await.with_context(|| format!("cannot restore {}", stream.name))?;
    }
    let at = Timestamp::now().max(manifest.taken_at);
    let (restore, mut woken) =
        (Restore { at, origin: manifest.origin.clone(), may_have_diverged, settled_at: None }, Vec::new());
    for (&service, &format) in &manifest.stores {
        let store = site.store(service).await?;
        let filled = async {
            store.migrate(&serve::migrations(service)[..format]).await?;
            restores::make_table(&store).await?;
            store.fill(BufReader::new(File::open(staging.join(archive::STORES).join(service.to_string()))?)).await?;
            restore.record(&store).await?;
            anyhow::Ok(outbox::woken_by(&store, manifest.taken_at).await?)
        };
        woken.extend(filled.await.with_context(|| format!("cannot restore the store of {service}"))?);
    }
    if may_have_diverged && !woken.is_empty() {
        session::note_woken(&site.store(ServiceName::Session).await?, &woken).await?;
    }
    Ok(())
}

/// Nothing is written outside the data directory, whatever the copy names.
fn place_files(manifest: &Manifest, staging: &Path, data: &DataDir) -> anyhow::Result<()> {
    let (unpacked, loose) = (staging.join(archive::DATA), data.root().join(LOOSE));
    let put = |from: &Path, to: &Path| {
        kit::files::create_private_dir(&to.with_file_name(""))?;
        fs::rename(from, to).with_context(|| format!("cannot write {}", to.display()))
    };
    // A link would have files moved out of whatever it leads to.
    let is_folder = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| found.is_dir());
    let folders = [PathBuf::from("secrets/stored"), "secrets".into(), PathBuf::new()];
    let is_own =
        |name: &&PathBuf| name.ancestors().all(|step| is_folder(&PathBuf::from_iter(unpacked.join(step).components())));
    for folder in folders.iter().filter(is_own) {
        for entry in fs::read_dir(unpacked.join(folder))? {
            let name = folder.join(entry?.file_name());
            let (from, usual) = (unpacked.join(&name), data.root().join(&name));
            if folders.contains(&name) {
                continue;
            } else if usual.exists() || data.is_cluster() && folder.as_os_str().is_empty() {
                put(&from, &loose.join(&name))?;
                println!("Its {} is in {}.", name.display(), loose.display());
            } else {
                put(&from, &usual)?;
            }
        }
    }
    for (place, original) in manifest.outside.iter().enumerate() {
        let to = loose.join(place.to_string()).join(original.file_name().unwrap_or("root".as_ref()));
        let from = staging.join(archive::OUTSIDE).join(place.to_string());
        if !is_folder(&staging.join(archive::OUTSIDE)) || !from.exists() {
            println!("{} could not be read when the copy was made.", original.display());
            continue;
        }
        put(&from, &to)?;
        println!("What was {} is now {}: move it to where it belongs.", original.display(), to.display());
    }
    Ok(())
}
