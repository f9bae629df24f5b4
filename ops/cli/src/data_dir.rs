//! Where an installation keeps what, and the lock that gives it to one `chancery up`.

use std::{
    fs::{File, TryLockError},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, anyhow, bail};
use schemas::ServiceName;
use tokio::time::{Instant, sleep};

/// How long the processes of a killed `up` may take to let go of its lock and its ports.
pub(crate) const HANDOVER: Duration = Duration::from_millis(750);

#[derive(Debug, Clone)]
pub(crate) struct DataDir(PathBuf);

impl DataDir {
    pub(crate) fn new(path: &Path) -> anyhow::Result<Self> {
        Ok(Self(path::absolute(path).context("cannot resolve the data directory")?))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn endpoint(&self) -> PathBuf {
        self.0.join("endpoint.json")
    }

    /// The root of the tools, unless the configuration names others.
    pub(crate) fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub(crate) fn stores(&self) -> PathBuf {
        self.0.join("stores")
    }

    /// Its SQLite file.
    pub(crate) fn store(&self, service: ServiceName) -> PathBuf {
        kit::boot::store_file(&self.0, service)
    }

    /// The copies from before upgrades.
    pub(crate) fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    /// There until a restore has finished.
    pub(crate) fn restoring(&self) -> PathBuf {
        self.0.join("restoring")
    }

    /// Names the cluster that this installation has moved to.
    pub(crate) fn moved_mark(&self) -> PathBuf {
        self.0.join("moved-to")
    }

    /// Whether a copy does without this path: a start or a restore writes it, or it belongs to this place alone.
    pub(crate) fn is_made_anew(&self, path: &Path) -> bool {
        let own = [self.endpoint(), self.stores(), self.nats(), self.secrets(), self.cluster(), self.lock_file()];
        let marks = [self.backups(), self.restoring(), self.moved_mark(), self.0.join("run")];
        let clusters = ["store", "postgres.sql", "tls"].into_iter().filter(|_| self.is_cluster());
        let credentials = ServiceName::ALL.iter().map(|&service| self.credentials(service));
        let mut all = own.into_iter().chain(marks).chain(clusters.map(|name| self.0.join(name))).chain(credentials);
        path.ancestors().take(3).any(|folder| folder == self.0) && all.any(|known| known == path)
    }

    /// Fails if running it could lose work, or repeat it.
    pub(crate) fn require_usable(&self) -> anyhow::Result<()> {
        let (folder, mark) = (self.0.display(), self.moved_mark());
        if self.restoring().exists() {
            bail!("a restore into {folder} has not finished: wait for it, or begin again with an empty directory");
        }
        if let Ok(cluster) = std::fs::read_to_string(&mark) {
            let (cluster, mark) = (cluster.trim(), mark.display());
            bail!("{folder} has moved to the cluster of {cluster}; if that has never run, remove {mark} to go back");
        }
        Ok(())
    }

    pub(crate) fn nats(&self) -> PathBuf {
        self.0.join("nats")
    }

    pub(crate) fn secrets(&self) -> PathBuf {
        self.0.join("secrets/installation.json")
    }

    pub(crate) fn credentials(&self, service: ServiceName) -> PathBuf {
        self.0.join(format!("secrets/{service}.json"))
    }

    /// The configuration as `up` read it.
    pub(crate) fn config_snapshot(&self) -> PathBuf {
        self.0.join("run/config.json")
    }

    pub(crate) fn roster(&self) -> PathBuf {
        self.0.join("run/processes.json")
    }

    /// The options of `chancery cluster init`.
    pub(crate) fn cluster(&self) -> PathBuf {
        self.0.join("cluster.json")
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.cluster().exists()
    }

    pub(crate) fn has_run_up(&self) -> bool {
        self.config_snapshot().exists() || self.stores().exists()
    }

    fn lock_file(&self) -> PathBuf {
        self.0.join("up.lock")
    }

    /// The lock lasts until every copy of the returned file is closed, so a crash leaves nothing to clean up.
    pub(crate) async fn lock(&self) -> anyhow::Result<File> {
        let unusable = || format!("cannot use {} as the data directory; name another with --data", self.0.display());
        kit::files::create_private_dir(&self.0).with_context(unusable)?;
        let file = File::options().read(true).append(true).create(true).open(self.lock_file());
        let file = file.with_context(unusable)?;
        let deadline = Instant::now() + HANDOVER;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(Duration::from_millis(20)).await,
                Err(TryLockError::WouldBlock) => bail!(
                    "another `chancery up` is already running in {}: stop it, or name another directory with --data",
                    self.0.display()
                ),
                Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
            }
        }
    }

    /// Asks the lock, because the files of an `up` that was killed outlive it.
    pub(crate) fn require_running(&self) -> anyhow::Result<()> {
        match File::open(self.lock_file()) {
            Ok(file) if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) => Ok(()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot read {}", self.0.display()))
            }
            _ => Err(anyhow!("Chancery is not running: start it with `chancery up` (data: {})", self.0.display())),
        }
    }
}
