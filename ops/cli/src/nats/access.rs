//! Who can reach the bus of `chancery up`: this machine alone or, over TLS, other hosts too.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bus::{Address, server_config::Tls};

use crate::{
    data_dir::DataDir,
    ports,
    tls::{self, Authority, Host, OwnCertificates},
};

#[derive(Default, clap::Args)]
#[command(mut_arg("tls_ca", |arg| arg.requires("nats_host")))]
pub(crate) struct Exposure {
    /// Open NATS to other hosts, over TLS. They reach it by this name or IP address
    #[arg(long, value_name = "HOST")]
    nats_host: Option<Host>,
    /// Where NATS then listens [default: HOST if it is an IP address, else 0.0.0.0]
    #[arg(long, value_name = "IP", requires = "nats_host")]
    nats_listen: Option<IpAddr>,
    /// Take NATS leaf nodes on this port, each with an API key
    #[arg(long, value_name = "PORT")]
    nats_leaf_port: Option<u16>,
    #[command(flatten)]
    certificates: OwnCertificates,
}

pub(crate) struct Access {
    pub(super) listen: SocketAddr,
    pub(super) leaf_port: Option<u16>,
    /// The server has one port for clients, so the services use TLS too when anyone does.
    pub(super) tls: Option<Tls>,
    /// The name by which the services know the server.
    pub(super) local_host: Host,
    pub(crate) for_services: Address,
    pub(crate) for_clients: Address,
}

impl Exposure {
    pub(crate) fn listen_address(&self) -> IpAddr {
        self.nats_listen.or(self.nats_host.as_ref().map(Host::listen_address)).unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    pub(crate) fn prepare(&self, data: &DataDir, listen: SocketAddr) -> anyhow::Result<Access> {
        let own_address = Host::from(ports::reachable(listen).ip());
        let host = self.nats_host.as_ref();
        let (tls, local_host) = match (host, self.certificates.files()) {
            (None, _) => (None, own_address),
            (Some(host), Some(files)) => {
                tls::check(&files, host)?;
                (Some(files), host.clone())
            }
            // The public name need not lead here from this machine, as behind address translation.
            (Some(host), None) => {
                (Some(Authority::load_or_create(data.root())?.issue("nats", &[host, &own_address])?), own_address)
            }
        };
        let scheme = if tls.is_some() { "tls" } else { "nats" };
        let address = |host: &Host| Address {
            urls: vec![format!("{scheme}://{}", host.with_port(listen.port()))],
            ca_file: tls.as_ref().map(|tls| tls.ca_file.clone()),
        };
        let (for_services, for_clients) = (address(&local_host), address(host.unwrap_or(&local_host)));
        Ok(Access { listen, leaf_port: self.nats_leaf_port, tls, local_host, for_services, for_clients })
    }
}
