//! Policy, approvals and grants

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
