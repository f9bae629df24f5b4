//! `chancery up`: NATS and every service, as children of one foreground process.

mod patience;
mod program;
mod roster;
mod supervise;

use std::{
    collections::BTreeMap,
    fs::File,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::PathBuf,
    time::Duration,
};

use anstream::println;
use anyhow::Context as _;
use bus::{Address, provision::Capacity};
use futures::future::{join_all, try_join_all};
use kit::config::Config;
use schemas::{OrgId, ServiceName};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep, timeout},
};

use self::{
    program::{Program, Role},
    roster::Roster,
    supervise::Supervised,
};
use crate::{data_dir::DataDir, endpoint::Endpoint, json_file, nats, ports, secrets::Secrets, serve::Snapshot};

const NATS_PORT: u16 = 4222;
/// Short of the 30 s that init systems commonly allow. Whatever is left is killed, and resumes at the next start.
const SHUTDOWN_TIME: Duration = Duration::from_secs(27);
const PROVISION_TIME: Duration = Duration::from_secs(15);
/// Meant for the command line, or for one service started by hand.
const NEVER_INHERITED: [&str; 2] = ["CHANCERY_TOKEN", "CHANCERY_CREDENTIALS"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where HTTP listens; port 0 picks a free one [default: 127.0.0.1:7700]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// NATS's port, on loopback [default: 4222, or a free one when HTTP's is 0]
    #[arg(long, value_name = "PORT")]
    nats_port: Option<u16>,
}

pub(crate) async fn run(args: Args, data: DataDir) -> anyhow::Result<()> {
    let mut config = Config::load(args.config.as_deref(), data.root())?;
    config.http.listen = args.listen.unwrap_or(config.http.listen);
    permissions::check_rules(&config)?;
    let model = llm::describe_model(&config)?;

    let lock = data.lock().await?;
    let mut signals = Signals::listen()?;
    json_file::remove(&data.endpoint())?;
    let roster = Roster::default();
    json_file::write(&data.roster(), &roster.instances())?;
    let nats_port = args.nats_port.unwrap_or(if config.http.listen.port() == 0 { 0 } else { NATS_PORT });
    let listener = ports::listen(config.http.listen).await?;
    let nats_port = ports::reserve_for_nats(nats_port).await?;
    config.http.listen = listener.local_addr()?;

    let mut system = System { data, config, roster, nats: None, services: BTreeMap::new() };
    let serve = async {
        let endpoint = system.start(listener, nats_port.address, lock.try_clone()?).await?;
        json_file::write(&system.data.roster(), &system.roster.instances())?;
        json_file::write(&system.data.endpoint(), &endpoint)?;
        print_banner(&endpoint, &system.config, &model);
        match system.roster.mirror(system.data.roster()).await {}
    };
    let outcome: anyhow::Result<()> = tokio::select! {
        failed = serve => failed,
        () = signals.next() => Ok(()),
    };
    let removed = json_file::remove(&system.data.endpoint());
    tokio::select! {
        _ = timeout(SHUTDOWN_TIME, system.stop()) => {}
        () = signals.next() => {}
    }
    outcome.and(removed)
}

struct System {
    data: DataDir,
    config: Config,
    roster: Roster,
    nats: Option<Supervised>,
    services: BTreeMap<ServiceName, Supervised>,
}

impl System {
    /// Returns when every child is ready.
    async fn start(&mut self, listener: TcpListener, nats_at: SocketAddr, lock: File) -> anyhow::Result<Endpoint> {
        let server = nats::find_or_fetch().await?;
        let secrets = Secrets::load_or_create(&self.data)?;
        let login = secrets.client_login(&OrgId::default(), format!("nats://{nats_at}"));
        let bus = Address { urls: vec![login.url.clone()], ca_file: None };
        let config = self.data.nats().join("server.conf");
        json_file::write(&config, &nats::config(&self.data.nats(), nats_at, &secrets.keyring))?;
        self.write_what_services_read(&secrets, &bus)?;

        let nats = self.supervise(Role::Nats { server, config, login: login.clone(), lock });
        self.nats.insert(nats).ready().await?;
        self.provision(&secrets, &bus).await?;

        let mut listener = Some(listener);
        for &name in ServiceName::ALL {
            let listener = listener.take_if(|_| name == ServiceName::Gateway);
            self.services.insert(name, self.supervise(Role::Service { name, data: self.data.clone(), listener }));
        }
        try_join_all(self.services.values_mut().map(Supervised::ready)).await?;
        let http = format!("http://{}", reachable(self.config.http.listen));
        Ok(Endpoint { http, token: secrets.owner_key.expose().into(), nats: login })
    }

    fn write_what_services_read(&self, secrets: &Secrets, bus: &Address) -> anyhow::Result<()> {
        let files = self.data.files();
        if self.config.tools.roots.contains(&files) {
            std::fs::create_dir_all(&files).with_context(|| format!("cannot create {}", files.display()))?;
        }
        for &service in ServiceName::ALL {
            json_file::write(&self.data.credentials(service), &secrets.credentials(service, bus))?;
        }
        json_file::write(&self.data.config_snapshot(), &Snapshot::of(&self.config))
    }

    fn supervise(&self, role: Role) -> Supervised {
        let mut hidden = NEVER_INHERITED.map(String::from).to_vec();
        if !matches!(role, Role::Service { name: ServiceName::Llm, .. }) {
            hidden.extend(llm::secret_variables(&self.config));
        }
        Supervised::start(Program { role, hidden }, &self.roster)
    }

    /// Tries again for a while, since nats-server may die at this moment as at any other.
    async fn provision(&self, secrets: &Secrets, bus: &Address) -> anyhow::Result<()> {
        let limits = &self.config.limits;
        let (concurrent_tasks, queued_tasks) = (limits.concurrent_tasks.get(), limits.queued_tasks.get());
        let capacity = Capacity { replicas: 1, concurrent_tasks, queued_tasks };
        let deadline = Instant::now() + PROVISION_TIME;
        loop {
            match bus::provision::provision(bus, &secrets.keyring, capacity).await {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(250)).await,
                done => return done.context("cannot create the streams"),
            }
        }
    }

    /// Each stage drains while everything that it calls is still there.
    async fn stop(mut self) {
        for name in [ServiceName::Gateway, ServiceName::Session] {
            join_all(self.services.remove(&name).map(Supervised::stop)).await;
        }
        let receipts = self.services.remove(&ServiceName::Receipts);
        join_all(self.services.into_values().map(Supervised::stop)).await;
        // A tool call that drains still has its outcome to record.
        for last in [receipts, self.nats].into_iter().flatten() {
            last.stop().await;
        }
    }
}

struct Signals([Signal; 2]);

impl Signals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }
}

/// "Every interface" is an address to listen on, not one to connect to.
fn reachable(listening: SocketAddr) -> SocketAddr {
    match listening {
        SocketAddr::V4(address) if address.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(address) if address.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        address => address,
    }
}

fn print_banner(endpoint: &Endpoint, config: &Config, model: &str) {
    let roots: Vec<_> = config.tools.roots.iter().map(|root| root.display().to_string()).collect();
    println!("Chancery is up at {}", endpoint.http);
    println!("  files  {}", roots.join(", "));
    println!("  model  {model}");
}
