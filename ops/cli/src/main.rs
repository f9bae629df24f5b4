//! The one binary: the supervisor, each service, and the command line of their users.

mod data_dir;
mod endpoint;
mod json_file;

use std::path::PathBuf;

/// The installation that a command is about.
#[derive(clap::Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct Target {
    /// The data directory of a local installation
    #[arg(long, global = true, env = "CHANCERY_DATA", value_name = "DIR", default_value_os_t = default_data_dir())]
    pub(crate) data: PathBuf,
    /// The address of a remote installation
    #[arg(long, global = true, env = "CHANCERY_URL")]
    pub(crate) url: Option<String>,
    /// An API key, in place of the local owner's
    #[arg(long, global = true, env = "CHANCERY_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
}

fn default_data_dir() -> PathBuf {
    directories::BaseDirs::new().map_or_else(|| ".chancery".into(), |dirs| dirs.data_dir().join("chancery"))
}

fn main() {}
