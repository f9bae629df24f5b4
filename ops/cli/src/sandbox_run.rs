//! `chancery sandbox run`: lets an operator see what a command of the agent's would see.

use std::{
    io::{self, Write as _},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anstream::eprintln;
use kit::config::Config;
use sandbox::{Environment, Exit, Job, Mount, Sandbox, Settings};
use tokio_util::sync::CancellationToken;

use crate::{data_dir::DataDir, snapshot};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file [default: the running installation's]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

/// With what `shell` has: the roots that exist, and the built environment.
pub(crate) fn job(config: &Config, command: Vec<String>) -> Job {
    let mut job = Job::new(command, Duration::from_secs(config.tools.timeout_seconds.get()));
    job.mounts.extend(config.tools.roots.iter().filter_map(|root| root.canonicalize().ok()).map(Mount::writable));
    if let Some(first) = job.mounts.first() {
        job.directory.clone_from(&first.target);
    }
    if let Ok(environment) = Environment::of(config) {
        environment.add_to(&mut job);
    }
    job
}

pub(crate) async fn run(args: Args, data: &DataDir) -> anyhow::Result<ExitCode> {
    let config = snapshot::config_in_force(args.config.as_deref(), data)?;
    let sandbox = Sandbox::new(Settings::of(&config, data.root()));
    let finished = sandbox.run(job(&config, args.command), &CancellationToken::new()).await?;
    io::stdout().write_all(&finished.stdout)?;
    io::stdout().flush()?;
    io::stderr().write_all(&finished.stderr)?;
    if let Some(stop) = &finished.stopped {
        eprintln!("chancery: {stop}");
    }
    let code = match finished.exit {
        Exit::Code(0) => finished.stopped.is_some().into(),
        Exit::Code(code) => code,
        Exit::Signal(signal) => 128 + signal,
    };
    Ok(u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from))
}
