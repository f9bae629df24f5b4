//! Typed, authenticated messaging over NATS. This is the only crate that names the NATS client.

pub mod broker_config;
mod call;
pub mod callout;
mod connect;
pub mod depth;
pub mod health;
mod keys;
mod layout;
mod log;
mod objects;
mod outsiders;
pub mod provision;
mod queue;
mod seal;
mod serve;
pub mod server_config;
pub mod snapshot;
mod store;
mod topic;
pub mod trace;

use std::{future::Future, ops::Deref, sync::Arc};

#[cfg(feature = "raw")]
pub use async_nats as raw;
pub use call::retry;
pub use connect::{Address, ConnectError, MINIMUM_SERVER, check_server_version};
pub use keys::{Credentials, Keyring};
pub use log::{Appended, LogTail};
pub use objects::{Object, PIECE_BYTES};
pub use outsiders::{Inbound, Unanswered};
pub use queue::{Delivery, Kept, Queue, place_in_queue};
use schemas::{InstanceId, ServiceName};
pub use seal::FORMAT_HEADER;
pub use serve::Request;
pub use store::MAX_INLINE_BYTES;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// One service's connection. Clones share it.
#[derive(Clone)]
pub struct Bus(Arc<Connection>);

pub struct Connection {
    client: async_nats::Client,
    jetstream: async_nats::jetstream::Context,
    credentials: Credentials,
    instance: InstanceId,
    calls: call::Pending,
    handling: serve::Handling,
    layout: layout::Known,
    stopping: CancellationToken,
    work: TaskTracker,
}

impl Deref for Bus {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl Bus {
    pub async fn connect(credentials: Credentials, instance: InstanceId) -> Result<Self, ConnectError> {
        let service = credentials.service;
        let inbox = schemas::subject::inbox(service);
        let client = connect::connect(&credentials.address, service.into(), &credentials.password, &inbox).await?;
        let bus = Self(Arc::new(Connection {
            jetstream: async_nats::jetstream::new(client.clone()),
            client,
            credentials,
            instance,
            calls: call::Pending::default(),
            handling: serve::Handling::default(),
            layout: layout::Known::default(),
            stopping: CancellationToken::new(),
            work: TaskTracker::new(),
        }));
        bus.route_replies().await?;
        bus.route_aborts().await?;
        Ok(bus)
    }

    pub fn service(&self) -> ServiceName {
        self.credentials.service
    }

    pub fn instance(&self) -> &InstanceId {
        &self.instance
    }

    /// The release of the nats-server at the other end.
    pub fn server_version(&self) -> String {
        self.client.server_info().version
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Rises with each reconnection, so it reveals an outage that is over. `None` during one.
    pub fn connection_number(&self) -> Option<u64> {
        self.is_connected().then(|| self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// Cancelled when the process should take no more work.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Spawns work that [`Self::drain`] waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.work.spawn(work);
    }

    /// Returns once what was sent so far, subscriptions included, has left this process.
    pub async fn flush(&self) {
        if let Err(error) = self.client.flush().await {
            tracing::warn!(%error, "could not flush the bus");
        }
    }

    /// Takes no more work, and returns when the work in hand is done.
    pub async fn drain(&self) {
        self.stopping.cancel();
        self.work.close();
        self.work.wait().await;
        if self.is_connected() {
            self.flush().await;
        }
    }
}

fn unavailable(error: impl std::fmt::Display) -> schemas::Problem {
    schemas::Problem::unavailable(format!("the bus is not answering: {error}"))
}
