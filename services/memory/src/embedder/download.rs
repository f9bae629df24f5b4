//! Getting all-MiniLM-L6-v2, at one revision and checked against that revision's digests.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use schemas::Digest;

use super::local::{CONFIG, TOKENIZER, WEIGHTS};

const HUB: &str = "https://huggingface.co";
const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2/resolve/1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
/// The weights come last, since the embedder is taken to be there once they are.
const FILES: [(&str, &str); 3] = [
    (CONFIG, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
    (TOKENIZER, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
    (WEIGHTS, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) fn usual_folder() -> anyhow::Result<PathBuf> {
    let dirs = directories::BaseDirs::new().context("there is no home directory to keep the embedder in: set HOME")?;
    Ok(dirs.cache_dir().join("chancery/models/all-MiniLM-L6-v2"))
}

/// Gets what a folder lacks, by default the one in the user's cache, and returns that folder. `HF_ENDPOINT` names a
/// mirror. `progress` is told each file's name, how many of its bytes have come, and how many there are.
pub async fn fetch_embedder(
    folder: Option<PathBuf>,
    progress: impl Fn(&str, u64, Option<u64>),
) -> anyhow::Result<PathBuf> {
    let folder = folder.map_or_else(usual_folder, Ok)?;
    let unwritable = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(&folder).with_context(unwritable)?;
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| HUB.into());
    let http = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
    for (name, digest) in FILES {
        let is_sound = |bytes: &[u8]| Digest::of(bytes).to_string() == digest;
        if fs::read(folder.join(name)).is_ok_and(|bytes| is_sound(&bytes)) {
            continue;
        }
        let download = async {
            let mut response =
                http.get(format!("{}/{MODEL}/{name}", hub.trim_end_matches('/'))).send().await?.error_for_status()?;
            let (mut bytes, size) = (Vec::new(), response.content_length());
            while let Some(piece) = response.chunk().await? {
                bytes.extend_from_slice(&piece);
                progress(name, bytes.len() as u64, size);
            }
            reqwest::Result::Ok(bytes)
        };
        let bytes = download.await.with_context(|| format!("cannot download {name}"))?;
        ensure!(is_sound(&bytes), "{name} does not match its known digest");
        // Renamed into place, so that runs may overlap or be cut short.
        let draft = folder.join(format!("{name}.{}", schemas::InstanceId::generate()));
        fs::write(&draft, bytes).and_then(|()| fs::File::open(&draft)?.sync_all()).with_context(unwritable)?;
        fs::rename(&draft, folder.join(name)).with_context(unwritable)?;
    }
    Ok(folder)
}
