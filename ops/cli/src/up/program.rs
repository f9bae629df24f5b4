//! The two kinds of child: how each is started, and how it shows that it is alive.

use std::{fs::File, io, net::TcpListener, num::NonZero, os::fd::OwnedFd, path::PathBuf, process::Stdio};

use futures::stream::{self, BoxStream, StreamExt};
use schemas::{InstanceId, ServiceName};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use crate::{data_dir::DataDir, nats, process};

/// Yields at each sign of life. The first means that the child is ready.
pub(super) type Pulse = BoxStream<'static, ()>;

pub(super) struct Program {
    pub(super) role: Role,
    /// Variables that this child must not inherit.
    pub(super) hidden: Vec<String>,
}

pub(super) enum Role {
    Nats {
        server: nats::Server,
        config: PathBuf,
        probe: Box<nats::Probe>,
        /// The server holds the data directory's lock too, so no second one can open its store before it has died.
        lock: File,
    },
    Service {
        name: ServiceName,
        data: DataDir,
        /// The gateway's. It stays open here, so connections wait out a restart.
        listener: Option<TcpListener>,
    },
}

impl Program {
    pub(super) fn name(&self) -> &'static str {
        match &self.role {
            Role::Nats { .. } => "nats",
            Role::Service { name, .. } => name.into(),
        }
    }

    pub(super) fn version(&self) -> String {
        match &self.role {
            Role::Nats { server, .. } => server.version.clone(),
            Role::Service { .. } => env!("CARGO_PKG_VERSION").into(),
        }
    }

    /// Where the child says why it failed.
    pub(super) fn log(&self) -> String {
        match &self.role {
            Role::Nats { config, .. } => config.with_file_name(nats::LOG_FILE).display().to_string(),
            Role::Service { .. } => "its message above".into(),
        }
    }

    pub(super) fn spawn(&self, instance: &InstanceId) -> io::Result<(Child, Pulse)> {
        let mut command = self.command(instance)?;
        for variable in &self.hidden {
            command.env_remove(variable);
        }
        process::tether(&mut command);
        let mut child = command.spawn()?;
        let pulse = match &self.role {
            Role::Nats { probe, .. } => probe.clone().pongs().boxed(),
            Role::Service { .. } => heartbeats(&mut child),
        };
        Ok((child, pulse))
    }

    fn command(&self, instance: &InstanceId) -> io::Result<Command> {
        match &self.role {
            Role::Nats { server, config, lock, .. } => {
                let mut command = Command::new(&server.path);
                command.arg("--config").arg(config).stdin(lock.try_clone()?).stdout(Stdio::null());
                command.envs(go_slots());
                Ok(command)
            }
            Role::Service { name, data, listener } => {
                let listener = listener.as_ref().map(TcpListener::try_clone).transpose()?;
                let mut command = kit::process::this_program()?;
                command.args(["serve", name.into(), "--supervised", instance.as_str(), "--data"]).arg(data.root());
                command.stdin(listener.map_or_else(Stdio::null, |listener| OwnedFd::from(listener).into()));
                command.stdout(Stdio::piped());
                Ok(command)
            }
        }
    }
}

/// Unless the operator has set it. A thread that waits for a sync keeps its slot in Go's scheduler for a while, so
/// there are slots to spare.
fn go_slots() -> Option<(&'static str, String)> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::env::var_os("GOMAXPROCS").is_none().then(|| ("GOMAXPROCS", (cores + 4).to_string()))
}

fn heartbeats(child: &mut Child) -> Pulse {
    let beats = stream::unfold(child.stdout.take(), async |mut stdout| {
        let count = stdout.as_mut()?.read(&mut [0; 256]).await.ok()?;
        (count > 0).then_some(((), stdout))
    });
    // A closed pipe is silence.
    beats.chain(stream::pending()).boxed()
}
