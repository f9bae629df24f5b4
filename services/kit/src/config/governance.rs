//! The outside authority, and how receipts are signed and watched.

use std::{num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

/// A server that is asked about each call which the policy does not deny.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authority {
    pub url: String,
    /// Sent as a bearer token.
    pub token_env: Option<String>,
    pub token_file: Option<PathBuf>,
    #[serde(default = "usual_timeout")]
    pub timeout_seconds: NonZeroU32,
}

fn usual_timeout() -> NonZeroU32 {
    positive!(2)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Receipts {
    /// The pause between two checks of the stored chains.
    pub check_seconds: NonZeroU32,
    /// How often the installation's checkpoint is made.
    pub checkpoint_seconds: NonZeroU32,
    /// Each is appended to this file.
    pub checkpoint_file: Option<PathBuf>,
    /// Each is posted to this address.
    pub checkpoint_url: Option<String>,
    pub checkpoint_token_env: Option<String>,
    pub checkpoint_token_file: Option<PathBuf>,
}

impl Receipts {
    /// The variable or stored secret whose key signs in place of the one in the service's credentials.
    pub const SIGNING_KEY: &str = "CHANCERY_SIGNING_KEY";
}

impl Default for Receipts {
    fn default() -> Self {
        Self {
            check_seconds: positive!(3600),
            checkpoint_seconds: positive!(3600),
            checkpoint_file: None,
            checkpoint_url: None,
            checkpoint_token_env: None,
            checkpoint_token_file: None,
        }
    }
}
