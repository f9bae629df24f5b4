//! Model providers, their keys and the usage ledger. It knows nothing of how sessions are stored or tools run.

mod attempt;
mod auto;
mod budgets;
mod completion;
mod deltas;
mod embeddings;
mod environment;
mod estimate;
mod failover;
mod failure;
mod gate;
mod meter;
mod models;
mod own_keys;
mod prices;
mod providers;
mod reply;
mod rest;
mod roster;
mod safeguards;
#[cfg(any(test, feature = "fuzz"))]
mod samples;
mod settings;
mod spend;
mod store;
mod tool_names;
mod trial;
mod usage;

use std::{sync::Arc, time::Duration};

use kit::{
    config::Config,
    outbox::Outbox,
    vault::{Holder, Vault},
};

#[cfg(feature = "fuzz")]
pub use crate::providers::fuzz::read_streams;
pub use crate::store::MIGRATIONS;
use crate::{budgets::Budgets, models::Models, own_keys::OwnKeys, roster::Roster, store::Store};
pub use crate::{
    environment::{PRESETS, Preset},
    trial::{Trial, model_names, try_model},
};

struct Llm {
    bus: bus::Bus,
    models: Models,
    own_keys: OwnKeys,
    store: Store,
    budgets: Arc<Budgets>,
    recaps: deltas::Recaps,
    guards: guard::Guards,
    task_time: Duration,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let models = Models::connect(&service.config, &environment::process_variable)?;
    let store = Store::open(&service).await?;
    let budgets = Budgets::start(&service.config, &store);
    let task_time = Duration::from_secs(service.config.limits.work_seconds_per_task.get());
    let recaps = deltas::Recaps::listen(&service.bus).await?;
    let outbox = Outbox::start(store.database().clone(), service.bus.clone());
    let own_keys = OwnKeys::new(Vault::new(&service, store.database().clone(), outbox, Holder::Organisation));
    let (bus, guards) = (service.bus.clone(), guard::Guards::new(service.bus.clone()));
    let llm = Arc::new(Llm { bus, models, own_keys, store, budgets, recaps, guards, task_time });
    gate::share_among_replicas(&service.bus, llm.models.gates()).await?;
    models::watch(&llm);
    service.bus.serve(&llm, models::list_models).await?;
    service.bus.serve(&llm, completion::complete).await?;
    service.bus.serve(&llm, completion::get_traits).await?;
    service.bus.serve(&llm, embeddings::embed).await?;
    service.bus.serve(&llm, spend::get_spend).await?;
    service.bus.serve(&llm.budgets, budgets::requests::list).await?;
    service.bus.serve(&llm.budgets, budgets::requests::get).await?;
    service.bus.serve(&llm.budgets, budgets::requests::set).await?;
    service.bus.serve(&llm.budgets, budgets::requests::remove).await?;
    service.bus.serve(&llm, own_keys::list).await?;
    service.bus.serve(&llm, own_keys::set).await?;
    service.bus.serve(&llm, usage::get_usage).await?;
    service.bus.serve(&llm, usage::list_calls).await?;
    service.bus.serve(&llm, usage::get_task_spend).await?;
    Ok(())
}

/// One line that names the model in use. An error names the setting or variable to mend.
pub fn describe_model(config: &Config) -> anyhow::Result<String> {
    Ok(Roster::resolve(config, &environment::process_variable)?.describe())
}

/// The environment variables that no process but `llm` may inherit.
pub fn secret_variables(config: &Config) -> Vec<String> {
    let configured = config.models.values().filter_map(|model| model.api_key_env.clone());
    environment::secret_variables().map(String::from).chain(configured).collect()
}
