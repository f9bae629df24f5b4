//! nats-server: finding it, getting it, configuring it and checking on it.

mod debian;
mod locate;
mod ping;
mod release;

use std::{net::SocketAddr, path::Path};

use bus::Keyring;
pub(crate) use locate::{Server, fetch_unless_found, find_or_fetch};
pub(crate) use ping::pongs;
use serde_json::{Value, json};

pub(crate) const LOG_FILE: &str = "server.log";

/// The configuration of a lone server that keeps its streams and its log in `dir`.
pub(crate) fn config(dir: &Path, listen: SocketAddr, keyring: &Keyring) -> Value {
    json!({
        "server_name": "chancery",
        "listen": listen.to_string(),
        "log_file": dir.join(LOG_FILE).to_string_lossy(),
        "logfile_size_limit": 8 << 20,
        "logfile_max_num": 2,
        // The default of two seconds turns clients away on a loaded machine.
        "authorization": {"timeout": 10},
        // Without `always`, an acknowledged write can be lost to a power cut for two minutes.
        "jetstream": {"store_dir": dir.to_string_lossy(), "sync_interval": "always"},
        "accounts": bus::broker_config::accounts(keyring),
    })
}
