//! The settings of skills, schedules and mail. Their services check them.

use std::{
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
};

use schemas::OrgId;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Skills {
    /// The most that the index takes of a prompt. With 0, there is none.
    pub index_tokens: u32,
}

impl Default for Skills {
    fn default() -> Self {
        Self { index_tokens: 2000 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scheduler {
    /// How long a run's approval waits, unless `approvals.expire_seconds` is longer.
    pub approval_seconds: NonZeroU64,
    /// For each organisation. One-shots that have fired do not count.
    pub max_schedules: NonZeroU32,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self { approval_seconds: positive!(86_400), max_schedules: positive!(50_000) }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MailSecurity {
    #[default]
    Tls,
    Starttls,
    None,
}

/// The server through which results are mailed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smtp {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub security: MailSecurity,
    pub user: Option<String>,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    /// Trusted beside the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub from: String,
    /// The addresses, or globs, that a schedule may deliver to.
    pub recipients: Vec<String>,
}

/// An IMAP account whose new mail can trigger schedules.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mailbox {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub security: MailSecurity,
    pub user: String,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// By default, `INBOX`.
    pub folder: Option<String>,
    /// Only its admins may use it.
    #[serde(default)]
    pub org: OrgId,
    /// The receiving server's name in `Authentication-Results`. With it, a message counts only if DMARC passed there.
    pub authenticated_by: Option<String>,
}
