//! Connections to MCP servers, and each person's tokens for them. It knows nothing of policy: `tools` pins what a server
//! offers, and calls here only with leave. Every replica keeps connections of its own.

mod calls;
mod content;
mod desk;
mod forms;
mod link;
mod links;
mod listing;
mod oauth;
mod requests;
mod secrets;
mod servers;
mod settings;
mod states;
mod store;
mod transport;
mod wallet;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use kit::{
    chore::Chore,
    config::Config,
    outbox::Outbox,
    vault::{Holder, Vault},
};
use sandbox::{Sandbox, Settings};
use schemas::Problem;
pub use settings::{check_settings, secret_variables};

pub use crate::store::MIGRATIONS;
use crate::store::{Change, Store};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

struct Mcp {
    bus: Bus,
    config: Arc<Config>,
    store: Store,
    outbox: Outbox,
    vault: Vault,
    sandbox: Sandbox,
    links: links::Links,
    parked: calls::Parked,
    upkeep: Chore,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, config) = (&service.bus, &service.config);
    let (configured, database) = (settings::configured(config)?, service.database(MIGRATIONS).await?);
    let outbox = Outbox::start(database.clone(), bus.clone());
    let vault = Vault::new(&service, database.clone(), outbox.clone(), Holder::Person);
    let mcp = Arc::new(Mcp {
        bus: bus.clone(),
        config: config.clone(),
        store: Store::new(database, vault.clone(), configured),
        vault,
        outbox,
        sandbox: Sandbox::new(Settings::of(config, service.data_dir())),
        links: links::Links::default(),
        parked: calls::Parked::default(),
        upkeep: Chore::default(),
    });
    mcp.store.adopt_configuration().await?;
    bus.serve(&mcp, servers::list).await?;
    bus.serve(&mcp, servers::save).await?;
    bus.serve(&mcp, servers::remove).await?;
    bus.serve(&mcp, oauth::set_token).await?;
    bus.serve(&mcp, oauth::begin).await?;
    bus.serve(&mcp, oauth::finish).await?;
    bus.serve(&mcp, calls::reach).await?;
    bus.serve(&mcp, calls::call).await?;
    bus.serve(&mcp, states::seal).await?;
    bus.serve(&mcp, states::open).await?;
    bus.serve(&mcp, states::record_refusal).await?;
    mcp.upkeep.start("the upkeep of connections", bus, &mcp, links::keep_up);
    Ok(())
}

impl Mcp {
    /// Commits a change, sends the notes that receipt it, and has the connections follow it.
    async fn commit(&self, change: Change<'_>) -> Result<(), Problem> {
        change.commit().await?;
        self.outbox.flush();
        self.upkeep.nudge();
        Ok(())
    }
}

/// No code panics while it holds one of this service's locks.
fn locked<T>(lock: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
