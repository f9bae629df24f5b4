//! `chancery serve NAME`: one service, in this process.

use std::{
    net::{SocketAddr, TcpListener},
    os::fd::AsFd,
    path::PathBuf,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use kit::{boot, config::Config, credentials::Credentials};
use schemas::{InstanceId, ServiceName};

use crate::{data_dir::DataDir, ports, process, snapshot::Snapshot};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_parser = PossibleValuesParser::new(ServiceName::NAMES).try_map(|name| name.parse::<ServiceName>()))]
    name: ServiceName,
    /// The configuration file [default: config.toml in the data directory, if it exists]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The service's credentials [default: secrets/NAME.json in the data directory]
    #[arg(long, env = "CHANCERY_CREDENTIALS", value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Where the gateway listens [default: 127.0.0.1:7700]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// A file to touch every second while the service is ready and has the bus, for a container's health check
    #[arg(long, env = "CHANCERY_HEALTH_FILE", value_name = "FILE")]
    health_file: Option<PathBuf>,
    /// Also serve this process's own metrics at /metrics on this address, without a key
    #[arg(long, env = "CHANCERY_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// Started by `up` as this instance: it left a snapshot of the configuration, and the listener is standard input.
    #[arg(long, hide = true)]
    supervised: Option<InstanceId>,
}

pub(crate) async fn run(args: Args, data: &DataDir) -> anyhow::Result<()> {
    process::allow_many_sockets();
    let (name, supervised) = (args.name, args.supervised.is_some());
    let config = if supervised {
        process::restore_name();
        Snapshot::read(data)?
    } else {
        Config::load(args.config.as_deref(), data.root())?
    };
    let file = args.credentials.unwrap_or_else(|| data.credentials(name));
    let credentials = Credentials::load(&file)?;
    let holder = credentials.bus.service;
    anyhow::ensure!(holder == name, "{} holds the credentials of {holder}, not of {name}", file.display());
    let listen = args.listen.unwrap_or(config.http.listen);
    let instance = args.supervised.unwrap_or_else(InstanceId::generate);
    if let Some(address) = args.metrics_listen.filter(|_| !supervised) {
        gateway::metrics::serve_own(ports::listen(address).await?, name, instance.clone())?;
    }
    let health_file = args.health_file;
    let options =
        boot::Options { config, credentials, data_dir: data.root().into(), instance, supervised, health_file };
    match name {
        ServiceName::Identity => boot::run(options, identity::start).await,
        ServiceName::Registry => boot::run(options, registry::start).await,
        ServiceName::Receipts => boot::run(options, receipts::start).await,
        ServiceName::Tools => boot::run(options, tools::start).await,
        ServiceName::Permissions => boot::run(options, permissions::start).await,
        ServiceName::Llm => boot::run(options, llm::start).await,
        ServiceName::Memory => boot::run(options, memory::start).await,
        ServiceName::Skills => boot::run(options, skills::start).await,
        ServiceName::Scheduler => boot::run(options, scheduler::start).await,
        ServiceName::Mcp => boot::run(options, mcp::start).await,
        ServiceName::Gateways => boot::run(options, gateways::start).await,
        ServiceName::Session => boot::run(options, session::start).await,
        ServiceName::Gateway => {
            let listener = if supervised { inherited_listener()? } else { ports::listen(listen).await? };
            boot::run(options, async |service| gateway::start_with(service, listener, dashboard::pages()).await).await
        }
    }
}

/// The gateway has no store, and so none.
pub(crate) fn migrations(service: ServiceName) -> &'static [&'static str] {
    match service {
        ServiceName::Identity => identity::MIGRATIONS,
        ServiceName::Registry => registry::MIGRATIONS,
        ServiceName::Receipts => receipts::MIGRATIONS,
        ServiceName::Tools => tools::MIGRATIONS,
        ServiceName::Permissions => permissions::MIGRATIONS,
        ServiceName::Llm => llm::MIGRATIONS,
        ServiceName::Memory => memory::MIGRATIONS,
        ServiceName::Skills => skills::MIGRATIONS,
        ServiceName::Scheduler => scheduler::MIGRATIONS,
        ServiceName::Mcp => mcp::MIGRATIONS,
        ServiceName::Gateways => gateways::MIGRATIONS,
        ServiceName::Session => session::MIGRATIONS,
        ServiceName::Gateway => &[],
    }
}

pub(crate) fn require_readable(service: ServiceName, format: usize) -> anyhow::Result<()> {
    let known = migrations(service);
    anyhow::ensure!(format <= known.len(), "cannot use the store of {service}: {}", kit::sql::too_new(format, known));
    Ok(())
}

fn inherited_listener() -> std::io::Result<TcpListener> {
    Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into())
}
