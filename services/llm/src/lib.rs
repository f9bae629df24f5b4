//! Model providers and the usage ledger

mod environment;
mod settings;

use kit::config::Config;

use crate::settings::Settings;

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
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
