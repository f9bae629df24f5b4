//! Policy, approvals and grants

pub mod policy;

/// Lets `up` refuse a bad rule before it starts anything.
pub fn check_rules(config: &kit::config::Config) -> anyhow::Result<()> {
    policy::Rules::new(&config.rules).map(drop)
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    check_rules(&service.config)
}
