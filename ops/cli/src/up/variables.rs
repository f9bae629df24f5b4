//! Which variables a child must not inherit, so that each secret reaches only the service that uses it.

use kit::config::{Config, Receipts};
use schemas::ServiceName;

/// Meant for the command line, for one service started by hand, or for `up` alone.
const NEVER_INHERITED: [&str; 6] = [
    "CHANCERY_TOKEN",
    "CHANCERY_CREDENTIALS",
    "CHANCERY_HEALTH_FILE",
    super::stores::VARIABLE,
    "PGPASSWORD",
    crate::backup::PASSPHRASE_VARIABLE,
];

/// `child` is `None` for nats-server.
pub(super) fn hidden_from(child: Option<ServiceName>, config: &Config) -> Vec<String> {
    let own = child.map(|service| secrets_of(service, config)).unwrap_or_default();
    let all = ServiceName::ALL.iter().flat_map(|&service| secrets_of(service, config));
    NEVER_INHERITED.map(String::from).into_iter().chain(all.filter(|variable| !own.contains(variable))).collect()
}

fn secrets_of(service: ServiceName, config: &Config) -> Vec<String> {
    match service {
        ServiceName::Identity => identity::secret_variables(config),
        ServiceName::Llm => llm::secret_variables(config),
        ServiceName::Memory => memory::secret_variables(config),
        ServiceName::Scheduler => scheduler::secret_variables(config),
        ServiceName::Mcp => mcp::secret_variables(config),
        ServiceName::Gateways => gateways::secret_variables(config),
        ServiceName::Permissions => config.authority.iter().filter_map(|it| it.token_env.clone()).collect(),
        ServiceName::Receipts => {
            config.receipts.checkpoint_token_env.iter().cloned().chain([Receipts::SIGNING_KEY.into()]).collect()
        }
        ServiceName::Tools => {
            let web = tools::web_variables(config).into_iter();
            web.chain(config.artifacts.key_env.clone()).chain(tools::remote_agent_variables(config)).collect()
        }
        ServiceName::Registry | ServiceName::Skills | ServiceName::Session | ServiceName::Gateway => Vec::new(),
    }
}
