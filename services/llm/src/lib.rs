//! Model providers, their keys and the usage ledger. It knows nothing of how sessions are stored or tools run.

mod attempt;
mod completion;
mod deltas;
mod environment;
mod estimate;
mod failure;
mod prices;
mod providers;
mod reply;
#[cfg(test)]
mod samples;
mod settings;
mod spend;
mod store;
mod tool_names;

use std::{sync::Arc, time::Duration};

use kit::config::Config;

use crate::{providers::Provider, settings::Settings, store::Store};

struct Llm {
    bus: bus::Bus,
    settings: Settings,
    provider: Box<dyn Provider>,
    store: Store,
    recaps: deltas::Recaps,
    task_time: Duration,
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let settings = Settings::resolve(&service.config, &environment::process_variable)?;
    let provider = providers::connect(&settings)?;
    let store = Store::open(&service).await?;
    let task_time = Duration::from_secs(service.config.limits.work_seconds_per_task.get());
    let recaps = deltas::Recaps::listen(&service.bus).await?;
    let llm = Arc::new(Llm { bus: service.bus.clone(), settings, provider, store, recaps, task_time });
    service.bus.serve(&llm, completion::complete).await?;
    service.bus.serve(&llm, completion::get_traits).await?;
    service.bus.serve(&llm, spend::get_spend).await?;
    Ok(())
}

/// One line that names the model in use. An error names the setting or variable to mend.
pub fn describe_model(config: &Config) -> anyhow::Result<String> {
    Ok(Settings::resolve(config, &environment::process_variable)?.to_string())
}

/// The environment variables that no process but `llm` may inherit.
pub fn secret_variables(config: &Config) -> Vec<String> {
    let configured = config.models.values().filter_map(|model| model.api_key_env.clone());
    environment::secret_variables().map(String::from).chain(configured).collect()
}
