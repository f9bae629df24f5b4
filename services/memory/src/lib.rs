//! Memories, knowledge collections, the graph, and their search. It knows nothing of the turn loop.

mod consolidator;
mod embedder;
mod graph;
pub mod index;
mod jobs;
mod knowledge;
mod memories;
mod observer;
mod prompt;
mod reach;
mod remember;
mod scribe;
mod search;
mod state;
mod store;
mod turns;
mod upkeep;
mod words;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use guard::Guards;
use kit::{clearance::Clearances, config::Config, outbox::Outbox};

use crate::{
    embedder::Embedder,
    index::Indexes,
    knowledge::{collections, documents, ingest::Intake},
};
pub use crate::{
    embedder::fetch_embedder,
    store::{MIGRATIONS, Store},
};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

struct Keeper {
    bus: Bus,
    config: Arc<Config>,
    store: Store,
    indexes: Indexes,
    embedder: Embedder,
    intake: Intake,
    guards: Guards,
    clearances: Clearances,
}

/// An error names the setting to mend.
pub fn check_settings(config: &Config) -> anyhow::Result<()> {
    if let Some(name) = &config.memory.model {
        let is_known = ["fast", "smart"].contains(&name.as_str())
            || config.models.get(name).is_some_and(|model| !model.embeddings);
        anyhow::ensure!(is_known, "[memory]: `model` must name a chat model or a tier, and {name:?} is neither");
    }
    embedder::provider_name(config).and(index::check(&config.memory))
}

/// The environment variables that no process but `memory` may inherit.
pub fn secret_variables(config: &Config) -> Vec<String> {
    config.memory.vectors.secret_env.iter().chain(&config.memory.graph.secret_env).cloned().collect()
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, config) = (&service.bus, &service.config);
    check_settings(config)?;
    let database = service.database(MIGRATIONS).await?;
    let store = Store::new(database.clone());
    let keeper = Arc::new(Keeper {
        bus: bus.clone(),
        config: config.clone(),
        indexes: Indexes::new(&config.memory, &store, service.credentials.database_url.as_ref().map(|_| &database))?,
        store,
        embedder: Embedder::new(config, bus)?,
        intake: Intake::new(config)?,
        guards: Guards::new(bus.clone()),
        clearances: Clearances::new(bus.clone()),
    });
    Outbox::start(database, bus.clone());

    bus.serve(&keeper, memories::add).await?;
    bus.serve(&keeper, memories::list).await?;
    bus.serve(&keeper, memories::get).await?;
    bus.serve(&keeper, memories::change).await?;
    bus.serve(&keeper, memories::forget).await?;
    bus.serve(&keeper, memories::search).await?;
    bus.serve(&keeper, remember::remember).await?;
    bus.serve(&keeper, prompt::recollect).await?;
    bus.serve(&keeper, prompt::read).await?;
    bus.serve(&keeper, turns::record).await?;
    bus.serve(&keeper, turns::search).await?;
    bus.serve(&keeper, turns::count).await?;
    bus.serve(&keeper, turns::erase).await?;
    bus.serve(&keeper, state::get).await?;
    bus.serve(&keeper, state::set_learning).await?;
    bus.serve(&keeper, state::reindex).await?;
    bus.serve(&keeper, graph::add).await?;
    bus.serve(&keeper, graph::list).await?;
    bus.serve(&keeper, graph::change).await?;
    bus.serve(&keeper, graph::remove).await?;
    bus.serve(&keeper, graph::change_node).await?;
    bus.serve(&keeper, collections::save).await?;
    bus.serve(&keeper, collections::list).await?;
    bus.serve(&keeper, collections::get).await?;
    bus.serve(&keeper, collections::remove).await?;
    bus.serve(&keeper, documents::add).await?;
    bus.serve(&keeper, documents::list).await?;
    bus.serve(&keeper, documents::get).await?;
    bus.serve(&keeper, documents::remove).await?;
    bus.serve(&keeper, knowledge::list_passages).await?;
    bus.serve(&keeper, knowledge::get_passage).await?;
    bus.serve(&keeper, knowledge::search).await?;
    Ok(jobs::start(&keeper).await?)
}
