//! `chancery sandbox build`: the programs and libraries that `shell` and `run_python` find.

use std::path::{self, PathBuf};

use anstream::{eprintln, println};
use sandbox::Environment;

use crate::{data_dir::DataDir, snapshot};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file, for `sandbox.environment` [default: the running installation's]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Build in this folder instead, such as for an image or another host
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
}

pub(crate) async fn run(Args { config, into }: Args, data: &DataDir) -> anyhow::Result<()> {
    let environment = match into {
        Some(folder) => Environment::at(path::absolute(folder)?),
        None => Environment::of(&snapshot::config_in_force(config.as_deref(), data)?)?,
    };
    if !environment.is_current() {
        eprintln!("Installing Python, Node and their libraries. This takes a few minutes, and about 1 GB.");
        environment.build().await?;
    }
    println!("{}", environment.path().display());
    Ok(())
}
