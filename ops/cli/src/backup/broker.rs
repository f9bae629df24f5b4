//! A nats-server on a stopped installation's streams, with no service to act on them.

use std::{fs::File, net::Ipv4Addr, pin::pin, process::Stdio};

use anyhow::bail;
use bus::Address;
use futures::StreamExt;
use nix::sys::signal::Signal;
use schemas::{OrgId, seat::DEFAULT_SEATS};
use tokio::process::{Child, Command};

use crate::{data_dir::DataDir, json_file, nats, ports, process, secrets::Secrets};

pub(super) struct Broker {
    pub(super) address: Address,
    child: Child,
}

impl Broker {
    /// The server keeps the data directory's lock for as long as it lives.
    pub(super) async fn start(data: &DataDir, secrets: &Secrets, lock: File) -> anyhow::Result<Self> {
        let (server, port) =
            (nats::find_or_fetch().await?, ports::reserve_for_nats((Ipv4Addr::LOCALHOST, 0).into()).await?);
        let (access, config) =
            (nats::Exposure::default().prepare(data, port.address)?, data.nats().join("server.conf"));
        json_file::write(&config, &nats::config(&data.nats(), &access, &secrets.keyring, DEFAULT_SEATS))?;
        let mut command = Command::new(&server.path);
        process::tether(command.arg("--config").arg(config).stdin(lock).stdout(Stdio::null()));
        let mut child = command.spawn()?;
        let probe = nats::Probe::new(&access, secrets.client_login(&OrgId::default(), &access.for_services))?;
        let mut pongs = pin!(probe.pongs());
        tokio::select! {
            _ = pongs.next() => Ok(Self { address: access.for_services, child }),
            _ = child.wait() => bail!("nats-server did not start: see {}", data.nats().join(nats::LOG_FILE).display()),
        }
    }

    pub(super) async fn stop(mut self) {
        if self.child.id().is_some_and(|pid| process::send(pid, Some(Signal::SIGTERM))) {
            let _ = self.child.wait().await;
        }
    }
}
