//! The turn loop and the session logs

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
