//! Claiming ports before anything starts, so that a taken one is a single clear error.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    time::Duration,
};

use anyhow::anyhow;
use tokio::{
    net::TcpSocket,
    time::{Instant, sleep},
};

use crate::data_dir::HANDOVER;

/// Holds the connections that arrive while the gateway restarts.
const BACKLOG: u32 = 4096;

/// The gateway's listener, in non-blocking mode.
pub(crate) async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    Ok(claim(address, "--listen").await?.listen(BACKLOG)?.into_std()?)
}

/// A port that is kept for nats-server across its restarts.
pub(crate) struct Reservation {
    pub(crate) address: SocketAddr,
    /// Linux lets a server share the port with this socket, which never listens, but gives it to no one as a free one.
    _socket: Option<TcpSocket>,
}

pub(crate) async fn reserve_for_nats(address: SocketAddr) -> anyhow::Result<Reservation> {
    let socket =
        claim(address, if address.ip().is_loopback() { "--nats-port" } else { "--nats-port or --nats-listen" }).await?;
    Ok(Reservation { address: socket.local_addr()?, _socket: cfg!(target_os = "linux").then_some(socket) })
}

/// "Every interface" is an address to listen on, not one to connect to.
pub(crate) fn reachable(listening: SocketAddr) -> SocketAddr {
    match listening {
        SocketAddr::V4(address) if address.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(address) if address.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        address => address,
    }
}

async fn claim(address: SocketAddr, flag: &str) -> anyhow::Result<TcpSocket> {
    let deadline = Instant::now() + HANDOVER;
    loop {
        match bind(address) {
            Ok(socket) => return Ok(socket),
            Err(error) if error.kind() != ErrorKind::AddrInUse => {
                return Err(anyhow!("cannot listen on {address}: {error}; choose another with {flag}"));
            }
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(20)).await,
            Err(_) => {
                return Err(anyhow!("{address} is already in use: stop what holds it, or choose another with {flag}"));
            }
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
