//! Finding a nats-server that is new enough, and filling the user's cache when there is none.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use anstream::eprintln;
use anyhow::{Context as _, anyhow, bail};
use tokio::process::Command;

use super::{debian, release};

pub(super) const PROGRAM: &str = "nats-server";
/// Names the server to use. No other is then looked for, or fetched.
const CHOICE: &str = "CHANCERY_NATS_SERVER";

pub(crate) struct Server {
    pub(crate) path: PathBuf,
    pub(crate) version: String,
}

enum Search {
    Found(Server),
    /// Why the first one that is installed will not do.
    Unsuitable(anyhow::Error),
    Missing,
}

/// For `up`, which does not go behind the back of someone who has installed a server.
pub(crate) async fn find_or_fetch() -> anyhow::Result<Server> {
    match search().await? {
        Search::Found(server) => Ok(server),
        Search::Unsuitable(reason) => bail!("{reason:#}, or run `chancery fetch-nats`"),
        Search::Missing => fetch().await,
    }
}

pub(crate) async fn fetch_unless_found() -> anyhow::Result<Server> {
    match search().await? {
        Search::Found(server) => Ok(server),
        Search::Unsuitable(_) | Search::Missing => fetch().await,
    }
}

fn cache_dir() -> anyhow::Result<PathBuf> {
    let dirs = directories::BaseDirs::new().context("there is no home directory to keep nats-server in: set HOME")?;
    Ok(dirs.cache_dir().join("chancery/bin"))
}

async fn search() -> anyhow::Result<Search> {
    if let Some(chosen) = std::env::var_os(CHOICE).filter(|path| !path.is_empty()) {
        return inspect(Path::new(&chosen)).await.map(Search::Found).context(CHOICE);
    }
    let mut candidates: Vec<_> = which::which_all(PROGRAM).into_iter().flatten().collect();
    // Debian installs it in /usr/sbin, which is not on an ordinary user's PATH.
    candidates.extend([PathBuf::from("/usr/sbin")].into_iter().chain(cache_dir()).map(|dir| dir.join(PROGRAM)));
    let mut search = Search::Missing;
    for path in candidates.into_iter().filter(|path| path.is_file()) {
        match inspect(&path).await {
            Ok(server) => return Ok(Search::Found(server)),
            Err(reason) if matches!(search, Search::Missing) => search = Search::Unsuitable(reason),
            Err(_) => {}
        }
    }
    Ok(search)
}

async fn inspect(path: &Path) -> anyhow::Result<Server> {
    let unusable = || anyhow!("{} does not report a version: install {} or later", path.display(), bus::MINIMUM_SERVER);
    let output = Command::new(path).arg("--version").stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {}", path.display()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let version = printed.trim().strip_prefix("nats-server: v").ok_or_else(unusable)?;
    bus::check_server_version(version).with_context(|| path.display().to_string())?;
    Ok(Server { path: path.into(), version: version.into() })
}

/// Each run works in a folder of its own and ends with a rename, so runs may overlap or be cut short.
async fn fetch() -> anyhow::Result<Server> {
    let cache = cache_dir()?;
    let unwritable = || format!("cannot write to {}", cache.display());
    std::fs::create_dir_all(&cache).with_context(unwritable)?;
    let scratch = tempfile::tempdir_in(&cache).with_context(unwritable)?;
    eprintln!("Getting nats-server, to keep in {}", cache.display());
    let from_debian = async { inspect(&debian::download(scratch.path()).await?).await };
    let from_makers = async { inspect(&release::download(release::RELEASES, scratch.path()).await?).await };
    let server = match from_debian.await {
        Ok(server) => server,
        Err(debian) => from_makers.await.map_err(|makers| {
            anyhow!(
                "cannot get nats-server: put {} or later on PATH (Debian's archive: {debian:#}; its makers: {makers:#})",
                bus::MINIMUM_SERVER
            )
        })?,
    };
    let path = cache.join(PROGRAM);
    std::fs::File::open(&server.path)?.sync_all()?;
    std::fs::rename(&server.path, &path).with_context(unwritable)?;
    Ok(Server { path, ..server })
}
