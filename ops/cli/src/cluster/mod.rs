//! `chancery cluster`: the files of a cluster, and its streams.

mod init;
mod node;
mod plan;
mod postgres;

use std::{path::PathBuf, time::Duration};

use anstream::{eprintln, println};
pub(crate) use init::write_derived_files;
use kit::config::Config;
pub(crate) use plan::Plan;

use crate::{data_dir::DataDir, nats, secrets::Secrets};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the NATS configuration, credentials, certificates and database roles into the data directory
    ///
    /// Running it again keeps every secret, and writes the other files anew. With no options, it uses the last ones.
    Init {
        #[command(flatten)]
        options: Box<plan::Options>,
        /// Take the secrets of the backup or the data directory that this cluster is to take over
        #[arg(long, value_name = "PATH")]
        secrets_from: Option<PathBuf>,
    },
    /// Create or update the streams, once the nodes are running
    Provision {
        /// The configuration file, for its limits
        #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
        config: Option<PathBuf>,
        /// How long to wait for the nodes
        #[arg(long, value_name = "SECONDS", default_value_t = 120)]
        wait: u32,
    },
}

pub(crate) async fn run(command: Command, data: &DataDir) -> anyhow::Result<()> {
    match command {
        Command::Init { options, secrets_from } => init::run(*options, secrets_from.as_deref(), data),
        Command::Provision { config, wait } => {
            data.require_usable()?;
            let (plan, secrets) = (Plan::load(data)?, Secrets::load(data)?);
            let config = Config::load(config.as_deref(), data.root())?;
            let (bus, copies) = (plan.bus(data.root()), plan.nodes.len());
            eprintln!("Waiting for {}", bus.urls.join(", "));
            nats::provision(&bus, &secrets.keyring, &config, copies, Duration::from_secs(wait.into())).await?;
            println!("The streams are ready, with {copies} copies each.");
            Ok(())
        }
    }
}
