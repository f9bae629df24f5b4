//! Opening a connection, and refusing a server that is too old.

use std::{path::PathBuf, time::Duration};

use async_nats::{Client, ConnectOptions, Event};
use secrecy::{ExposeSecret, SecretString};
use semver::Version;
use serde::{Deserialize, Serialize};

/// Older servers silently ignore headers that Chancery relies on.
pub const MINIMUM_SERVER: Version = Version::new(2, 12, 0);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub urls: Vec<String>,
    /// Requires TLS, with a certificate from this authority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot reach NATS at {urls}: {cause}")]
    Unreachable { urls: String, cause: String },
    #[error("nats-server {0} is too old: install {MINIMUM_SERVER} or later")]
    TooOld(String),
    #[error(transparent)]
    Bus(#[from] schemas::Problem),
}

pub fn check_server_version(version: &str) -> Result<(), ConnectError> {
    match Version::parse(version.trim_start_matches('v')) {
        Ok(found) if found >= MINIMUM_SERVER => Ok(()),
        _ => Err(ConnectError::TooOld(version.into())),
    }
}

pub(crate) async fn connect(
    address: &Address,
    user: &str,
    password: &SecretString,
    inbox: &str,
) -> Result<Client, ConnectError> {
    let mut options = ConnectOptions::with_user_and_password(user.into(), password.expose_secret().into())
        .name(user)
        .custom_inbox_prefix(inbox)
        // A server that is paused or cut off still holds its sockets open; only pings reveal it.
        .ping_interval(Duration::from_secs(1))
        .connection_timeout(Duration::from_secs(1))
        // Attempts count from 1, and the first connection waits too.
        .reconnect_delay_callback(|attempt| Duration::from_millis(50 * attempt.saturating_sub(1).min(5) as u64))
        .event_callback(|event| async move { report(&event) });
    if let Some(ca_file) = &address.ca_file {
        options = options.add_root_certificates(ca_file.clone()).require_tls(true);
    }
    let client = options
        .connect(&address.urls)
        .await
        .map_err(|error| ConnectError::Unreachable { urls: address.urls.join(", "), cause: error.to_string() })?;
    check_server_version(&client.server_info().version)?;
    Ok(client)
}

fn report(event: &Event) {
    match event {
        // The only sign of a publish that the broker denied.
        Event::ServerError(error) => tracing::error!(%error, "the broker refused something"),
        Event::SlowConsumer(_) => tracing::warn!("a subscription fell behind and lost messages"),
        Event::Disconnected => tracing::warn!("lost the bus; reconnecting"),
        other => tracing::debug!(event = %other, "bus event"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_is_refused_by_name() {
        assert!(check_server_version("v2.12.0").is_ok() && check_server_version("2.15.1").is_ok());
        let refusal = check_server_version("2.10.27").unwrap_err().to_string();
        assert_eq!(refusal, "nats-server 2.10.27 is too old: install 2.12.0 or later");
    }
}
