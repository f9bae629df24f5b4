//! The pinned programs and libraries that `chancery sandbox build` installs, and that every job then finds first.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context as _, bail, ensure};
use kit::config::Config;
use tokio::process::Command;

use crate::{Job, Mount};

/// Where a job sees it. The programs are built for this path, so their folder on the host can be anywhere.
const MOUNT_POINT: &str = "/chancery";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
const PROGRAMS: &str = include_str!("../environment/programs.txt");
const LIBRARIES: &str = include_str!("../environment/libraries.lock");
/// The environment keeps a copy of each, which says what it was built from.
const PINS: [(&str, &str); 2] = [("programs.txt", PROGRAMS), ("libraries.lock", LIBRARIES)];
/// pip writes `sys.executable` into the scripts that it installs.
const PIP_FOR_MOUNT_POINT: &str =
    "import runpy, sys; sys.executable = sys.argv.pop(1); runpy.run_module('pip', run_name='__main__')";

/// A folder for the environment. The operator may keep other things in it.
#[derive(Debug, Clone)]
pub struct Environment(PathBuf);

impl Environment {
    /// `sandbox.environment`, or else a folder in the user's cache.
    pub fn of(config: &Config) -> anyhow::Result<Self> {
        let in_cache = || Some(directories::BaseDirs::new()?.cache_dir().join("chancery/sandbox"));
        let folder = config.sandbox.environment.clone().or_else(in_cache);
        let folder =
            folder.context("there is no home directory to keep the environment in: set `sandbox.environment`")?;
        // A command could put a link in its place, and have the next job shown whatever that leads to.
        let roots: Vec<_> = config.tools.roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
        let mut steps = folder.ancestors().filter_map(|step| step.canonicalize().ok());
        ensure!(
            !steps.any(|step| roots.iter().any(|root| step.starts_with(root))),
            "{} is inside a root, where a command could change it: set `sandbox.environment` to a folder outside",
            folder.display()
        );
        Ok(Self(folder))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn path(&self) -> PathBuf {
        self.0.join("environment")
    }

    /// One from an earlier release counts, and is used until it is built again.
    pub fn is_built(&self) -> bool {
        PINS.iter().all(|(name, _)| self.path().join(name).is_file())
    }

    pub fn is_current(&self) -> bool {
        PINS.iter().all(|(name, pins)| fs::read(self.path().join(name)).is_ok_and(|kept| kept == pins.as_bytes()))
    }

    /// Does nothing unless it has been built.
    pub fn add_to(&self, job: &mut Job) {
        if self.is_built() {
            job.mounts.push(Mount::read_only(self.path()).at(MOUNT_POINT));
            job.environment.insert("PATH".into(), format!("{MOUNT_POINT}/bin:{SYSTEM_PATH}"));
        }
    }

    /// Builds it beside its place and renames it, so a build that fails or is cut short leaves the old one.
    /// The installers report on standard error.
    pub async fn build(&self) -> anyhow::Result<()> {
        ensure!(cfg!(target_os = "linux"), "the sandbox needs Linux");
        let unwritable = || format!("cannot write to {}", self.0.display());
        fs::create_dir_all(&self.0).with_context(unwritable)?;
        let turn = fs::File::create(self.0.join("environment.lock")).with_context(unwritable)?;
        turn.lock()?;
        if self.is_current() {
            return Ok(());
        }
        let path = self.path();
        ensure!(self.is_built() || !path.exists(), "{} holds something else: move it away", path.display());
        let scratch = self.0.join("environment.partial");
        // From a build that was cut short, if it is there at all.
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).with_context(unwritable)?;
        let built = install(&scratch).await.and_then(|new| {
            if path.exists() {
                fs::rename(&path, scratch.join("old"))?;
            }
            Ok(fs::rename(new, &path)?)
        });
        built.and(fs::remove_dir_all(&scratch).with_context(unwritable))
    }
}

/// Returns the new environment, which is in `scratch`.
async fn install(scratch: &Path) -> anyhow::Result<PathBuf> {
    let prefix = scratch.join("new");
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    micromamba.args(["--relocate-prefix", MOUNT_POINT]).arg("--prefix").arg(&prefix);
    micromamba.env("MAMBA_ROOT_PREFIX", scratch.join("downloads")).env("MAMBA_REGISTER_ENVS", "false");
    micromamba.args(PROGRAMS.lines().filter(|line| !line.starts_with('#')));
    run("micromamba", &mut micromamba).await?;

    for (name, pins) in PINS {
        fs::write(prefix.join(name), pins)?;
    }
    let mut pip = Command::new(prefix.join("bin/python3"));
    pip.args(["-I", "-c", PIP_FOR_MOUNT_POINT, &format!("{MOUNT_POINT}/bin/python3"), "install"]);
    // Wheels alone, so that no package's own code runs outside the sandbox.
    pip.args(["--require-hashes", "--only-binary=:all:", "--no-deps", "--no-cache-dir", "--no-user", "--quiet"]);
    pip.args(["--disable-pip-version-check", "--no-warn-script-location", "--root-user-action=ignore"]);
    run("pip", pip.arg("--requirement").arg(prefix.join(PINS[1].0))).await?;
    // The rename must not reach the disk before the files do.
    #[cfg(target_os = "linux")]
    nix::unistd::syncfs(fs::File::open(&prefix)?)?;
    Ok(prefix)
}

async fn run(name: &str, command: &mut Command) -> anyhow::Result<()> {
    match command.stdin(Stdio::null()).stdout(io::stderr()).kill_on_drop(true).status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => bail!("{name} failed ({status}), and nothing was changed; its own message is above"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!("{name} is not installed: put it on PATH"),
        Err(error) => Err(error).context(format!("cannot run {name}")),
    }
}
