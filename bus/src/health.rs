//! Asking a lone nats-server whether its streams can be written.

use async_nats::Client;
use schemas::subject;
use serde_json::Value;

use crate::{
    Address, ConnectError, Keyring,
    broker_config::{HEALTH, MONITOR},
    connect::connect,
};

/// A connection that may ask that and nothing else.
pub struct Monitor(Client);

impl Monitor {
    pub async fn connect(address: &Address, keyring: &Keyring) -> Result<Self, ConnectError> {
        connect(address, MONITOR, &keyring.password(MONITOR), &subject::inbox(MONITOR)).await.map(Self)
    }

    /// What the server says is wrong. `None` if nothing is, or if it does not answer.
    pub async fn fault(&self) -> Option<String> {
        let ask = async_nats::Request::new().timeout(Some(std::time::Duration::from_secs(2)));
        let report: Value = serde_json::from_slice(&self.0.send_request(HEALTH, ask).await.ok()?.payload).ok()?;
        report["data"]["error"].as_str().map(Into::into)
    }
}
