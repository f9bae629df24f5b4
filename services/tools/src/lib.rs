//! The tool catalogue, the membrane and the built-in tools

pub async fn start(_service: kit::Service) -> anyhow::Result<()> {
    Ok(())
}
