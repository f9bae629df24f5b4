//! The HTTP front door

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
