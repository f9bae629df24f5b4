//! A real cluster from the files of `chancery cluster init`: three NATS nodes, PostgreSQL, and two replicas of each
//! service, all over TLS. Nothing restarts a member but the test.

use std::{
    collections::BTreeMap,
    fs,
    net::{SocketAddr, TcpListener},
    ops::Deref,
    path::PathBuf,
    process::Command,
};

use schemas::ServiceName;

use crate::{Builder, Daemon, Endpoint, Host, Installation, Postgres, builder::Inheritance, nats_server, run, until};

/// The names of the NATS nodes. A replica's is like `session-1`, and the database's is `postgres`.
pub const NODES: [&str; 3] = ["nats-1", "nats-2", "nats-3"];
/// Each member has an address of its own, so these never collide. They lie below the ports that clients are given.
const NATS_PORTS: &str = "24222:26222";
const HTTP_PORT: u16 = 27_700;

/// Has every method of an [`Installation`] that goes through the gateway, which is `gateway-1` at first.
pub struct Cluster {
    members: BTreeMap<String, Daemon>,
    pub postgres: Postgres,
    hosts: BTreeMap<String, Host>,
    installation: Installation,
    _reservations: Vec<TcpListener>,
}

impl Builder {
    /// A cluster on loopback. Returns once every replica is ready.
    pub async fn cluster(self) -> Cluster {
        let mut reservations = Vec::new();
        let on_loopback = |_: &str| {
            let (host, reservation) = Host::reserve();
            reservations.push(reservation);
            host
        };
        let cluster = self.cluster_on(on_loopback).await;
        Cluster { _reservations: reservations, ..cluster }
    }

    /// `place` is asked once for each member's host, by name. `cluster provision` runs on that of `nats-1`.
    /// The test must be able to reach the gateways, and `llm` the model.
    pub async fn cluster_on(mut self, mut place: impl FnMut(&str) -> Host) -> Cluster {
        let inheritance = self.inheritance.take();
        let installation = self.sqlite().prepare().await;
        let names = NODES.into_iter().chain(["postgres"]).map(String::from).chain(replicas().map(|(_, name)| name));
        let hosts: BTreeMap<_, _> = names.map(|name| (name.clone(), place(&name))).collect();
        let (data, database) = (installation.data(), &hosts["postgres"]);

        let mut init = installation.command(&["cluster", "init", "--postgres", &Postgres::url_on(database)]);
        init.args(NODES.map(|node| format!("--node={}:{NATS_PORTS}", hosts[node].ip)));
        init.args(inheritance.iter().map(|(source, _)| format!("--secrets-from={}", source.display())));
        run(init.args(["--gateway", &gateway_url(&hosts["gateway-1"])]), b"").await.ok();
        let postgres =
            Postgres::start_on(database, Some(["pem", "key"].map(|end| data.join(format!("tls/postgres.{end}")))))
                .await;
        postgres.administer(&fs::read_to_string(data.join("postgres.sql")).expect("init writes it")).await;

        let nodes = NODES.map(|node| {
            let mut command = Command::new(nats_server());
            command.arg("--config").arg(data.join(format!("nats/{node}.conf")));
            (node.to_owned(), command)
        });
        let services = replicas().map(|(service, name)| {
            let listen = SocketAddr::new(hosts[&name].ip, HTTP_PORT).to_string();
            let mut command = installation.command(&["serve", service.into(), "--listen", &listen]).into_std();
            command.arg("--config").arg(installation.config_file());
            command.arg("--health-file").arg(health_file(&installation, &name));
            (name, command)
        });
        let member = |(name, command): (String, Command)| {
            (name.clone(), Daemon::new(&name, hosts[&name].place(&command), installation.home()))
        };
        let members = nodes.into_iter().chain(services).map(member).collect();
        let mut cluster = Cluster { members, postgres, hosts, installation, _reservations: Vec::new() };
        cluster.launch(inheritance).await;
        cluster
    }
}

impl Cluster {
    /// The NATS nodes and the replicas.
    pub fn members(&self) -> impl Iterator<Item = &Daemon> {
        self.members.values()
    }

    pub fn member(&self, name: &str) -> &Daemon {
        self.members.get(name).unwrap_or_else(|| panic!("the cluster has no member {name}"))
    }

    pub fn host(&self, member: &str) -> &Host {
        &self.hosts[member]
    }

    /// The URL of `gateway-1` or `gateway-2`.
    pub fn gateway_url(&self, gateway: &str) -> String {
        gateway_url(self.host(gateway))
    }

    /// Sends the requests and commands that follow to this gateway, as a load balancer would.
    pub fn use_gateway(&mut self, gateway: &str) {
        let file = fs::read(self.data().join("endpoint.json")).expect("init writes it");
        let endpoint = serde_json::from_slice(&file).expect("endpoint.json follows the contract");
        self.installation.attach(Endpoint { http: self.gateway_url(gateway), ..endpoint });
    }

    /// Starts a member unless it is running, and waits until it is ready.
    pub async fn revive(&self, name: &str) {
        let (member, mark) = (self.member(name), self.member(name).log().len());
        if member.process().is_some() {
            return;
        }
        let _ = fs::remove_file(health_file(self, name));
        member.start();
        self.ready(member, mark).await;
    }

    /// The replicas all start at once, on an empty database.
    async fn launch(&mut self, inheritance: Option<Inheritance>) {
        NODES.into_iter().for_each(|node| self.member(node).start());
        if let Some((source, settle)) = inheritance {
            run(self.command(&[if source.is_dir() { "migrate" } else { "restore" }]).arg(source), b"").await.ok();
            settle(self);
        }
        let mut provision = self.command(&["cluster", "provision", "--config"]).into_std();
        run(&mut self.host(NODES[0]).place(provision.arg(self.config_file())).into(), b"").await.ok();
        self.members().for_each(Daemon::start);
        for member in self.members() {
            self.ready(member, 0).await;
        }
        self.use_gateway("gateway-1");
    }

    /// A node says so in its log, after `mark`.
    async fn ready(&self, member: &Daemon, mark: usize) {
        let is_ready = || {
            assert_eq!(member.exit(), None, "{} ended while starting", member.name);
            let said_so = || member.log().get(mark..).is_some_and(|log| log.contains("Server is ready"));
            health_file(self, &member.name).exists() || said_so()
        };
        until(&format!("{} to be ready", member.name), is_ready).await;
    }
}

impl Deref for Cluster {
    type Target = Installation;

    fn deref(&self) -> &Installation {
        &self.installation
    }
}

fn replicas() -> impl Iterator<Item = (ServiceName, String)> {
    ServiceName::ALL.iter().flat_map(|&service| [1, 2].map(|number| (service, format!("{service}-{number}"))))
}

fn gateway_url(host: &Host) -> String {
    format!("http://{}", SocketAddr::new(host.ip, HTTP_PORT))
}

fn health_file(installation: &Installation, member: &str) -> PathBuf {
    installation.home().join(format!("{member}.health"))
}
