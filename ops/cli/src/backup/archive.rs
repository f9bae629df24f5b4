//! The file of a copy: a gzipped tar, which starts with its manifest and the installation's secrets.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use bus::snapshot::Description;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use kit::restores::Origin;
use nix::fcntl::OFlag;
use schemas::{ServiceName, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tar::{Archive, Builder, Header};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::keychain::Sealed;
use crate::secrets::Secrets;

pub(super) const FORMAT: u64 = 1;
const MANIFEST: &str = "manifest.json";
pub(super) const SECRETS: &str = "installation.json";
/// Each is named for its stream, or its service.
pub(super) const STREAMS: &str = "streams";
pub(super) const STORES: &str = "stores";
/// The rest of the data directory.
pub(super) const DATA: &str = "data";
/// What the configuration names outside it, by its place in [`Manifest::outside`].
pub(super) const OUTSIDE: &str = "outside";
const MAX_HEAD_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) format: u64,
    pub(super) release: String,
    pub(super) taken_at: Timestamp,
    pub(super) origin: Origin,
    /// How many migrations each store has had.
    pub(super) stores: BTreeMap<ServiceName, usize>,
    pub(super) streams: Vec<Description>,
    pub(super) outside: Vec<PathBuf>,
    pub(super) keychain: Option<Sealed>,
    pub(super) left_out: Vec<String>,
}

pub(super) struct Writer(Builder<GzEncoder<BufWriter<NamedTempFile>>>);

impl Writer {
    pub(super) fn begin(folder: &Path, manifest: &Manifest, secrets: &Secrets) -> anyhow::Result<Self> {
        let file = BufWriter::new(NamedTempFile::new_in(folder)?);
        let mut tar = Builder::new(GzEncoder::new(file, Compression::fast()));
        tar.follow_symlinks(false);
        for (name, json) in [(MANIFEST, serde_json::to_vec_pretty(manifest)?), (SECRETS, serde_json::to_vec(secrets)?)]
        {
            let mut header = Header::new_gnu();
            header.set_size(json.len() as u64);
            header.set_mode(0o600);
            tar.append_data(&mut header, name, &json[..])?;
        }
        Ok(Self(tar))
    }

    /// Adds a file or a folder, whose links stay links. Returns what could not be read.
    pub(super) fn add(&mut self, name: &Path, top: &Path, keeps: impl Fn(&Path) -> bool) -> io::Result<Vec<String>> {
        let mut unread = Vec::new();
        for entry in WalkDir::new(top).into_iter().filter_entry(|entry| keeps(entry.path())) {
            let added =
                entry.map_err(|error| (error.path().unwrap_or(top).to_owned(), error.into())).and_then(|entry| {
                    let (path, within) = (entry.path(), entry.path().strip_prefix(top).unwrap_or(Path::new("")));
                    let name = PathBuf::from_iter(name.components().chain(within.components()));
                    let added = if entry.depth() == 0 && path.is_dir() {
                        self.0.append_dir(name, path)
                    } else if entry.file_type().is_file() || entry.depth() == 0 {
                        self.add_file(&name, path, entry.depth() == 0)
                    } else if entry.file_type().is_dir() || entry.path_is_symlink() {
                        self.0.append_path_with_name(path, name)
                    } else {
                        Ok(())
                    };
                    added.map_err(|error| (path.to_owned(), error))
                });
            match added {
                // An agent has removed it meanwhile.
                Err((_, error)) if error.kind() == ErrorKind::NotFound => {}
                Err((path, error)) if error.kind() == ErrorKind::PermissionDenied => {
                    unread.push(format!("{}, which cannot be read", path.display()));
                }
                added => added.map_err(|(_, error)| error)?,
            }
        }
        Ok(unread)
    }

    /// A file that grows or shrinks meanwhile must still fill its header's size exactly.
    fn add_file(&mut self, name: &Path, path: &Path, may_be_link: bool) -> io::Result<()> {
        // An agent may have put a link or a pipe in its place since it was listed.
        let flags = OFlag::O_NONBLOCK | if may_be_link { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        let file = File::options().read(true).custom_flags(flags.bits()).open(path)?;
        let (metadata, mut header) = (file.metadata()?, Header::new_gnu());
        if !metadata.is_file() {
            return Ok(());
        }
        header.set_metadata(&metadata);
        self.0.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
    }

    /// The file appears whole or not at all, and is on disk when this returns.
    pub(super) fn finish(self, file: &Path) -> anyhow::Result<()> {
        let draft = self.0.into_inner()?.finish()?.into_inner()?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        Ok(File::open(file.with_file_name(""))?.sync_all()?)
    }
}

fn open(file: &Path) -> anyhow::Result<Archive<GzDecoder<File>>> {
    Ok(Archive::new(GzDecoder::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?)))
}

/// Without reading the rest.
pub(super) fn read_head(file: &Path) -> anyhow::Result<(Manifest, Secrets)> {
    let mut archive = open(file)?;
    let (mut entries, foreign) = (archive.entries()?, || format!("{} is not from `chancery backup`", file.display()));
    let mut next = |name: &str| {
        let entry = entries.next()?.ok().filter(|entry| entry.path().is_ok_and(|path| path == Path::new(name)))?;
        serde_json::from_reader::<_, Value>(io::BufReader::new(entry.take(MAX_HEAD_BYTES))).ok()
    };
    let manifest = next(MANIFEST).with_context(foreign)?;
    let format = manifest["format"].as_u64().with_context(foreign)?;
    ensure!(format <= FORMAT, "the copy has format {format}, and this release reads up to {FORMAT}: upgrade it");
    let secrets = serde_json::from_value(next(SECRETS).with_context(foreign)?).ok().with_context(foreign)?;
    Ok((serde_json::from_value(manifest).context("this release cannot read the copy's manifest")?, secrets))
}

pub(super) fn read_secrets(file: &Path) -> anyhow::Result<Secrets> {
    Ok(read_head(file)?.1)
}

pub(super) fn unpack(file: &Path, folder: &Path) -> anyhow::Result<()> {
    let mut archive = open(file)?;
    fs::create_dir_all(folder)?;
    // The checksum comes after the archive's own end.
    let unpacked = archive.unpack(folder).and_then(|()| io::copy(&mut archive.into_inner(), &mut io::sink()));
    unpacked.map(drop).with_context(|| format!("cannot unpack {}, which may be damaged or cut short", file.display()))
}
