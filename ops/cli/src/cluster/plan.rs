//! What a cluster looks like: the options of `cluster init`, as they are saved and once they are checked.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use bus::{
    Address, Keyring,
    server_config::{Peers, Server, Tls},
};
use kit::credentials::Secret;
use schemas::ServiceName;
use serde::{Deserialize, Serialize};

use super::{node::Node, postgres::Postgres};
use crate::{
    client,
    data_dir::DataDir,
    json_file,
    tls::{self, OwnCertificates},
};

const GATEWAY: &str = "http://127.0.0.1:7700";

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    /// A NATS node, as the others reach it; three times [default ports: 4222, 6222 and no monitor]
    #[arg(long = "node", value_name = "HOST[:CLIENT[:ROUTE[:MONITOR]]]", value_delimiter = ',')]
    nodes: Vec<String>,
    /// The database, as postgres://HOST[:PORT]/DATABASE, without a user
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// Where the nodes listen [default: HOST if it is an IP address, else 0.0.0.0]
    #[arg(long, value_name = "IP")]
    nats_listen: Option<IpAddr>,
    /// Each node keeps its streams in DIR/nats-N [default: `store` in the data directory]
    #[arg(long, value_name = "DIR", value_parser = tls::absolute)]
    store_dir: Option<PathBuf>,
    /// Where the hosts will find these files [default: the data directory]
    #[arg(long, value_name = "DIR", value_parser = tls::absolute)]
    installed_at: Option<PathBuf>,
    /// The gateway's address, for endpoint.json [default: http://127.0.0.1:7700]
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
    /// How many accounts may connect to the bus with an API key [default: 64]
    #[arg(long, value_name = "COUNT")]
    bus_seats: Option<u16>,
    /// Each node takes NATS leaf nodes on this port, each with an API key
    #[arg(long, value_name = "PORT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) nats_leaf_port: Option<u16>,
    #[command(flatten)]
    #[serde(flatten)]
    certificates: OwnCertificates,
    /// Use plain connections, on a network that you trust
    #[arg(long, conflicts_with = "tls_ca")]
    no_tls: bool,
}

pub(crate) struct Plan {
    pub(super) options: Options,
    pub(crate) nodes: Vec<Node>,
    pub(super) postgres: Postgres,
    pub(super) gateway: String,
}

impl Plan {
    pub(super) fn new(options: Options) -> anyhow::Result<Self> {
        let nodes = Node::parse_all(&options.nodes)?;
        let postgres = options.postgres.as_deref().context("name the database with --postgres")?.parse()?;
        let gateway = client::base_url(options.gateway.as_deref().unwrap_or(GATEWAY), "--gateway")?;
        Ok(Self { options, nodes, postgres, gateway })
    }

    pub(crate) fn load(data: &DataDir) -> anyhow::Result<Self> {
        let folder = data.root().display();
        ensure!(data.is_cluster(), "{folder} holds no cluster: run `chancery cluster init`, or name it with --data");
        let file = data.cluster();
        Self::new(json_file::read(&file)?).with_context(|| format!("cannot use {}", file.display()))
    }

    /// The folder as the hosts will see it.
    pub(super) fn installed_at<'a>(&'a self, data: &'a DataDir) -> &'a Path {
        self.options.installed_at.as_deref().unwrap_or(data.root())
    }

    pub(super) fn generates_certificates(&self) -> bool {
        !self.options.no_tls && self.options.certificates.files().is_none()
    }

    /// The bus, for a process that sees the folder at `root`.
    pub(crate) fn bus(&self, root: &Path) -> Address {
        let scheme = if self.options.no_tls { "nats" } else { "tls" };
        let urls = self.nodes.iter().map(|node| format!("{scheme}://{}", node.host.with_port(node.client_port)));
        Address { urls: urls.collect(), ca_file: self.tls(root, "ca").map(|tls| tls.ca_file) }
    }

    /// The same, of a service's store.
    pub(crate) fn database_url(&self, service: ServiceName, keyring: &Keyring, root: &Path) -> Option<Secret> {
        self.postgres.url(service, keyring, self.bus(root).ca_file.as_deref())
    }

    pub(super) fn server(&self, node: &Node, root: &Path) -> Server {
        let listen = self.options.nats_listen.unwrap_or_else(|| node.host.listen_address());
        let routes = self.nodes.iter().map(Node::route).collect();
        Server {
            name: node.name.clone(),
            listen: SocketAddr::new(listen, node.client_port),
            store_dir: self.options.store_dir.clone().unwrap_or_else(|| root.join("store")).join(&node.name),
            tls: self.tls(root, &node.name),
            peers: Some(Peers { port: node.route_port, advertise: node.route(), routes }),
            monitor_port: node.monitor_port,
            seats: self.options.bus_seats.unwrap_or(schemas::seat::DEFAULT_SEATS),
        }
    }

    fn tls(&self, root: &Path, server: &str) -> Option<Tls> {
        let files = || self.options.certificates.files().unwrap_or_else(|| tls::generated(root, server));
        (!self.options.no_tls).then(files)
    }
}
