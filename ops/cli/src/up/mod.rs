//! `chancery up`: NATS and every service, as children of one foreground process.

mod banner;
mod patience;
mod program;
mod revive;
mod roster;
pub(crate) mod stores;
mod supervise;
mod variables;

use std::{
    collections::BTreeMap,
    fs::File,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    time::Duration,
};

use anyhow::Context as _;
use bus::Address;
use futures::future::{join_all, try_join_all};
use kit::config::Config;
use schemas::{OrgId, ServiceName};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use self::{
    program::{Program, Role},
    roster::Roster,
    supervise::Supervised,
};
use crate::{data_dir::DataDir, endpoint::Endpoint, json_file, nats, ports, secrets::Secrets, snapshot::Snapshot};

const NATS_PORT: u16 = 4222;
/// Short of the 30 s that init systems commonly allow. Whatever is left is killed, and resumes at the next start.
const SHUTDOWN_TIME: Duration = Duration::from_secs(27);
const PROVISION_TIME: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file [default: config.toml in the data directory, if it exists]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where HTTP listens; port 0 picks a free one [default: 127.0.0.1:7700]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// NATS's port [default: 4222, or a free one when HTTP's is 0]
    #[arg(long, value_name = "PORT")]
    nats_port: Option<u16>,
    /// Print no link to the dashboard: whoever opens it first is signed in as the owner
    #[arg(long)]
    no_sign_in_link: bool,
    /// Upgrade the stores without copying the installation first
    #[arg(long)]
    no_backup: bool,
    #[command(flatten)]
    exposure: nats::Exposure,
}

pub(crate) async fn run(args: Args, data: DataDir) -> anyhow::Result<()> {
    anyhow::ensure!(
        !data.is_cluster(),
        "{} holds a cluster: run its services with `chancery serve`, or name another directory with --data",
        data.root().display()
    );
    data.require_usable()?;
    let mut config = Config::load(args.config.as_deref(), data.root())?;
    config.http.listen = args.listen.unwrap_or(config.http.listen);
    let model = crate::settings::check(&config, &data)?;

    let lock = data.lock().await?;
    let mut signals = Signals::listen()?;
    json_file::remove(&data.endpoint())?;
    let roster = Roster::default();
    json_file::write(&data.roster(), &roster.instances())?;
    let nats_port = args.nats_port.unwrap_or(if config.http.listen.port() == 0 { 0 } else { NATS_PORT });
    let listener = ports::listen(config.http.listen).await?;
    let nats_port = ports::reserve_for_nats((args.exposure.listen_address(), nats_port).into()).await?;
    let access = args.exposure.prepare(&data, nats_port.address)?;
    config.http.listen = listener.local_addr()?;

    let mut system = System {
        data,
        config,
        backs_up: !args.no_backup,
        roster,
        nats: None,
        reviver: None,
        services: BTreeMap::new(),
    };
    let serve = async {
        let endpoint = system.start(listener, &access, lock.try_clone()?).await?;
        json_file::write(&system.data.roster(), &system.roster.instances())?;
        json_file::write(&system.data.endpoint(), &endpoint)?;
        let banner = banner::print(&endpoint, &system.config, &system.data, &model, !args.no_sign_in_link);
        match tokio::join!(banner, system.roster.mirror(system.data.roster())).1 {}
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
    backs_up: bool,
    roster: Roster,
    nats: Option<Supervised>,
    reviver: Option<AbortOnDropHandle<()>>,
    services: BTreeMap<ServiceName, Supervised>,
}

impl System {
    /// Returns when every child is ready.
    async fn start(&mut self, listener: TcpListener, access: &nats::Access, lock: File) -> anyhow::Result<Endpoint> {
        let server = nats::find_or_fetch().await?;
        let secrets = Secrets::load_or_create(&self.data)?;
        let bus = &access.for_services;
        let probe = Box::new(nats::Probe::new(access, secrets.client_login(&OrgId::default(), bus))?);
        let config = self.data.nats().join("server.conf");
        json_file::write(
            &config,
            &nats::config(&self.data.nats(), access, &secrets.keyring, self.config.limits.bus_seats),
        )?;
        self.write_what_services_read(&secrets, bus).await?;

        let nats = self.supervise(Role::Nats { server, config, probe, lock });
        self.nats.insert(nats).ready().await?;
        if self.backs_up {
            crate::backup::upgrade::back_up_if_due(&self.data, &self.config).await?;
        }
        nats::provision(bus, &secrets.keyring, &self.config, 1, PROVISION_TIME).await?;
        let reviver = revive::watch(bus.clone(), secrets.keyring.clone(), self.data.nats(), self.roster.clone());
        self.reviver = Some(AbortOnDropHandle::new(tokio::spawn(reviver)));

        let mut listener = Some(listener);
        for &name in ServiceName::ALL {
            let listener = listener.take_if(|_| name == ServiceName::Gateway);
            self.services.insert(name, self.supervise(Role::Service { name, data: self.data.clone(), listener }));
        }
        try_join_all(self.services.values_mut().map(Supervised::ready)).await?;
        let http = format!("http://{}", ports::reachable(self.config.http.listen));
        Ok(Endpoint::new(http, &secrets, &access.for_clients))
    }

    async fn write_what_services_read(&self, secrets: &Secrets, bus: &Address) -> anyhow::Result<()> {
        let files = self.data.files();
        if self.config.tools.roots.contains(&files) {
            std::fs::create_dir_all(&files).with_context(|| format!("cannot create {}", files.display()))?;
        }
        let mut database_urls = stores::prepare(&self.data, &secrets.keyring).await?;
        for &service in ServiceName::ALL {
            let mut credentials = secrets.credentials(service, bus);
            credentials.database_url = database_urls.remove(&service);
            json_file::write(&self.data.credentials(service), &credentials)?;
        }
        json_file::write(&self.data.config_snapshot(), &Snapshot::of(&self.config))
    }

    fn supervise(&self, role: Role) -> Supervised {
        let service = if let Role::Service { name, .. } = role { Some(name) } else { None };
        let hidden = variables::hidden_from(service, &self.config);
        Supervised::start(Program { role, hidden }, &self.roster)
    }

    /// Each stage drains while everything that it calls is still there.
    async fn stop(mut self) {
        // It would report the end of nats-server as an outage.
        drop(self.reviver);
        for name in [ServiceName::Gateway, ServiceName::Scheduler, ServiceName::Gateways, ServiceName::Session] {
            join_all(self.services.remove(&name).map(Supervised::stop)).await;
        }
        let [mcp, receipts] = [ServiceName::Mcp, ServiceName::Receipts].map(|name| self.services.remove(&name));
        join_all(self.services.into_values().map(Supervised::stop)).await;
        // A tool call that drains still needs its server, and has its outcome to record.
        for last in [mcp, receipts, self.nats].into_iter().flatten() {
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
