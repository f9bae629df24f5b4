//! Agents and their versions. It knows nothing of how a task runs.

mod agents;
mod checks;
pub mod file;
mod pack;
mod promotion;
mod store;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use kit::{cache::Cache, outbox::Outbox};
use schemas::{Context, OrgId, Problem};

pub use crate::store::MIGRATIONS;
use crate::store::{Shelf, Store};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

struct Registry {
    bus: Bus,
    store: Store,
    outbox: Outbox,
    guards: guard::Guards,
    /// The handles to which the configuration gives the network.
    trusted: Vec<String>,
    stocked: Cache<OrgId, ()>,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, database) = (&service.bus, service.database(MIGRATIONS).await?);
    let registry = Arc::new(Registry {
        bus: bus.clone(),
        outbox: Outbox::start(database.clone(), bus.clone()),
        store: Store(database),
        guards: guard::Guards::new(bus.clone()),
        trusted: service.config.sandbox.network_agents.clone(),
        stocked: Cache::new(Duration::MAX),
    });
    bus.serve(&registry, checks::validate).await?;
    bus.serve(&registry, agents::push).await?;
    bus.serve(&registry, promotion::stage).await?;
    bus.serve(&registry, promotion::promote).await?;
    bus.serve(&registry, agents::list).await?;
    bus.serve(&registry, agents::get).await?;
    bus.serve(&registry, agents::list_versions).await?;
    bus.serve(&registry, agents::get_version).await?;
    bus.serve(&registry, agents::diff).await?;
    bus.serve(&registry, agents::roll_back).await?;
    bus.serve(&registry, agents::retire).await?;
    Ok(())
}

impl Registry {
    /// The caller's agents. An organisation gets the pack when it first asks.
    async fn shelf<'a>(&'a self, context: &'a Context) -> Result<Shelf<'a>, Problem> {
        self.stocked.get(&context.org, || pack::stock(&self.store, &context.org)).await?;
        Ok(self.store.of(context))
    }
}
