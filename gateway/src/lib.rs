//! The HTTP front door

pub async fn start(_service: kit::Service, _listener: std::net::TcpListener) -> anyhow::Result<()> {
    Ok(())
}
