//! Model providers and the usage ledger

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
