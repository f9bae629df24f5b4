//! Organisations and their keys

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
