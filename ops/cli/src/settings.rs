//! Finding what is wrong with a configuration before anything starts.

use std::path::Path;

use anstream::println;
use kit::config::Config;

use crate::data_dir::DataDir;

/// Returns the description of the default model. It opens no connection.
pub(crate) fn check(config: &Config, data: &DataDir) -> anyhow::Result<String> {
    crate::secret_command::check_readable(data)?;
    permissions::check_rules(config)?;
    receipts::check_settings(config)?;
    identity::check_providers(config)?;
    tools::check_web(config)?;
    tools::check_remote_agents(config)?;
    mcp::check_settings(config)?;
    tools::check_artifacts(config)?;
    memory::check_settings(config)?;
    scheduler::check_settings(config)?;
    gateways::check_settings(config, data.root())?;
    gateway::check_tls(config)?;
    llm::describe_model(config)
}

/// `chancery config check`.
pub(crate) fn check_file(file: Option<&Path>, data: &DataDir) -> anyhow::Result<()> {
    let usual = Config::usual_file(data.root());
    let file = file.unwrap_or(&usual);
    let config = Config::load(Some(file), data.root())?;
    let model = check(&config, data)?;
    tools::check_roots(&config, data.root())?;
    println!("{} is valid. Its model: {model}", file.display());
    for root in config.tools.roots.iter().filter(|&root| *root != data.files() && !root.exists()) {
        println!("The root {} is missing, and will be created.", root.display());
    }
    Ok(())
}
