//! Making a copy.
//!
//! Every store stands still while the copy's moment is fixed. A message leaves its queue only after its rows are stored,
//! and a result follows them too, so the logs' end, then the queues, then the results' end belong to that same moment.
//! Work then goes on, and the bulk is read as it was.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::BufWriter,
    os::unix::fs::PermissionsExt as _,
    path::{self, Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use bus::snapshot::{self, Description, Streams};
use kit::{
    config::{ArtifactStore, Config, SecretPlace, StoredSecrets, Tools},
    restores::Origin,
    sql::{Database, Moment},
};
use schemas::{ServiceName, Timestamp, partition::Partition, subject::INPUTS_STREAM};

use super::{
    Site,
    archive::{self, Manifest, Writer},
    keychain::Sealed,
};
use crate::data_dir::DataDir;

/// PostgreSQL may end the wait for a store's tables, to break a deadlock.
const TRIES: usize = 5;

pub(super) enum Extent {
    /// With the keychain's secrets, if they have been sealed.
    Whole(Option<Sealed>),
    /// Without the files, which an upgrade does not change.
    State,
}

struct Cut {
    at: Timestamp,
    moments: Vec<Moment>,
    queues: Vec<Description>,
    /// Of the streams that only grow.
    ends: BTreeMap<String, u64>,
}

pub(super) async fn take(site: &Site, config: &Config, file: &Path, extent: Extent) -> anyhow::Result<Manifest> {
    let (data, file) = (&site.data, destination(file, config, &site.data)?);
    let (folder, private) = (file.with_file_name(""), Permissions::from_mode(0o700));
    let staging = tempfile::Builder::new().prefix(".chancery-copy-").permissions(private).tempdir_in(&folder);
    let staging = staging.with_context(|| format!("cannot write in {}", folder.display()))?;
    let (stores, streams) = (site.stores().await?, site.streams().await?);
    let create = |kind: &str, name: &str| {
        fs::create_dir_all(staging.path().join(kind))?;
        File::create(staging.path().join(kind).join(name))
    };

    let mut tries = 1..TRIES;
    let Cut { at, moments, queues: mut described, ends } = loop {
        match cut(&stores, &streams, |name| create(archive::STREAMS, name)).await {
            Err(error) if tries.next().is_some() => tracing::debug!("trying again: {error:#}"),
            cut => break cut.context("cannot bring the installation to a standstill")?,
        }
    };
    let mut rest = streams.names().await?;
    rest.retain(|name| ends.contains_key(name) || snapshot::is_bucket(name));
    // The sooner the logs are read, the less of them must be cut off again.
    rest.sort_by_key(|name| !Partition::is_stream(name));
    for name in rest {
        let mut description = streams.save(&name, create(archive::STREAMS, &name)?).await?;
        description.ends_at = ends.get(&name).copied();
        described.push(description);
    }
    drop(streams);
    for ((service, ..), moment) in stores.iter().zip(moments) {
        let written = moment.write(BufWriter::new(create(archive::STORES, service.into())?)).await;
        written.with_context(|| format!("cannot copy the store of {service}"))?;
    }

    let has_files = matches!(extent, Extent::Whole(_));
    let keychain = if let Extent::Whole(sealed) = extent { sealed } else { None };
    let (outside, absent): (Vec<_>, Vec<_>) = outside(config, data).partition(|path| has_files && path.exists());
    let mut manifest = Manifest {
        format: archive::FORMAT,
        release: env!("CARGO_PKG_VERSION").into(),
        taken_at: at,
        origin: origin(config, data),
        stores: stores.iter().map(|&(service, _, format)| (service, format)).collect(),
        streams: described,
        outside,
        left_out: left_out(config, data, &absent, has_files, keychain.is_some())?,
        keychain,
    };
    let mut writer = Writer::begin(staging.path(), &manifest, &site.secrets)?;
    let pack = || {
        for kind in [archive::STREAMS, archive::STORES] {
            writer.add(kind.as_ref(), &staging.path().join(kind), |_| true)?;
        }
        let is_other = |path: &Path| path.file_name() != staging.path().file_name() && path != file;
        let is_wanted =
            |path: &Path| has_files || ![data.files(), data.root().join(Tools::TENANTS)].contains(&path.into());
        let mut unread = Vec::new();
        // One by one, since the operator may have moved any of them to another disk and left a link.
        for entry in fs::read_dir(data.root())? {
            let (entry, keeps) = (entry?, |path: &Path| is_other(path) && is_wanted(path) && !data.is_made_anew(path));
            unread.extend(writer.add(&Path::new(archive::DATA).join(entry.file_name()), &entry.path(), keeps)?);
        }
        for (place, path) in manifest.outside.iter().enumerate() {
            let name = Path::new(archive::OUTSIDE).join(place.to_string());
            unread.extend(writer.add(&name, path, |path| is_other(path) && path != data.root())?);
        }
        writer.finish(&file).map(|()| unread)
    };
    let unread = pack().with_context(|| format!("cannot write {}", file.display()))?;
    manifest.left_out.extend(unread);
    Ok(manifest)
}

/// Never where an agent could read it, and never in place of anything but an earlier copy.
fn destination(file: &Path, config: &Config, data: &DataDir) -> anyhow::Result<PathBuf> {
    let file = path::absolute(file)?;
    let folder = real(&file.with_file_name(""));
    let is_in = |place: &Path| folder.starts_with(real(place));
    let is_in_root = config.tools.roots.iter().any(|root| is_in(root)) && !is_in(data.root());
    let is_exposed = is_in_root || is_in(&data.files()) || is_in(&data.root().join(Tools::TENANTS));
    ensure!(!is_exposed, "{} is in a root, where agents could read the keys in the copy", folder.display());
    ensure!(!file.exists() || archive::read_head(&file).is_ok(), "{} exists, and is not a backup", file.display());
    Ok(file)
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

async fn cut(
    stores: &[(ServiceName, Database, usize)],
    streams: &Streams,
    create: impl Fn(&str) -> std::io::Result<File>,
) -> anyhow::Result<Cut> {
    let (mut standstills, mut moments) = (Vec::new(), Vec::new());
    for (service, store, _) in stores {
        standstills.push(store.stand_still().await.with_context(|| format!("the store of {service} is busy"))?);
    }
    let (at, mut names) = (Timestamp::now(), streams.names().await?);
    // A wake-up can end a task's message, so a copy that lacks the second must have the first.
    names.sort_by_key(|name| name == INPUTS_STREAM);
    let (mut ends, mut queues) = (BTreeMap::new(), Vec::new());
    for name in names.iter().filter(|name| Partition::is_stream(name)) {
        ends.insert(name.clone(), streams.end_of(name).await?);
    }
    for name in names.iter().filter(|name| snapshot::is_queue(name)) {
        queues.push(streams.save(name, create(name)?).await?);
    }
    for name in names
        .iter()
        .filter(|name| !Partition::is_stream(name) && !snapshot::is_queue(name) && !snapshot::is_bucket(name))
    {
        ends.insert(name.clone(), streams.end_of(name).await?);
    }
    for (_, store, _) in stores {
        moments.push(store.moment().await?);
    }
    for standstill in standstills {
        standstill.release().await?;
    }
    Ok(Cut { at, moments, queues, ends })
}

fn outside<'a>(config: &'a Config, data: &'a DataDir) -> impl Iterator<Item = PathBuf> + 'a {
    config.tools.roots.iter().chain(&config.source).filter(|path| !path.starts_with(data.root())).cloned()
}

fn origin(config: &Config, data: &DataDir) -> Origin {
    let root = real(config.tools.roots.first().unwrap_or(&data.files()));
    let tenants =
        if data.is_cluster() { root.join(tools::TENANTS_FOLDER) } else { real(data.root()).join(Tools::TENANTS) };
    Origin { root, tenants }
}

fn left_out(
    config: &Config,
    data: &DataDir,
    absent: &[PathBuf],
    has_files: bool,
    has_keychain: bool,
) -> anyhow::Result<Vec<String>> {
    let mut left = vec![
        "secrets in variables, and whatever else the configuration names outside the roots and the data directory"
            .to_owned(),
        "the bus's copies of results for clients with an API key; those tasks are still in the API".into(),
        "indexes in pgvector, Qdrant or SurrealDB, which `chancery memory reindex` fills again".into(),
    ];
    if config.artifacts.store != ArtifactStore::Jetstream {
        left.push("the content of artifacts in S3 or Azure: copy that bucket".into());
    }
    if data.is_cluster() && config.source.is_none() {
        left.push(
            "the volume of `tools`: name the cluster's configuration with --config, on a host that mounts it".into(),
        );
    }
    if has_files {
        left.extend(absent.iter().map(|path| format!("{}, which is not on this host", path.display())));
    } else {
        left.push("the files in the roots".into());
    }
    let stored = StoredSecrets::of(data.root()).list()?.into_iter();
    let unsealed = stored.filter(|(_, place)| *place == SecretPlace::Keychain && !has_keychain);
    left.extend(unsealed.map(|(name, _)| format!("{name}, which stays in this host's keychain")));
    Ok(left)
}
