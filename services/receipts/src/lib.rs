//! Signed receipt chains and the effect ledger

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
