//! Keeping one child alive until it is told to stop.

use std::{fmt, io, process::ExitStatus, time::Duration};

use anyhow::anyhow;
use futures::StreamExt;
use kit::boot::DRAIN_TIME;
use nix::sys::signal::{SIGCONT, SIGTERM};
use schemas::{InstanceId, Timestamp, service::Instance};
use tokio::{
    process::Child,
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    patience::{Backoff, Silence, TICK},
    program::{Program, Pulse},
    roster::Roster,
};
use crate::process::{self, Condition};

/// Dropping one stops its child too, but does not wait.
pub(super) struct Supervised {
    started: oneshot::Receiver<anyhow::Result<()>>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Supervised {
    pub(super) fn start(program: Program, roster: &Roster) -> Self {
        let ((report, started), (stop, told_to_stop)) = (oneshot::channel(), oneshot::channel());
        let keeper = Keeper { program, roster: roster.clone(), first_start: Some(report), child: None };
        Self { started, stop, task: tokio::spawn(keeper.run(told_to_stop)) }
    }

    /// Returns when the child is ready for the first time, or has refused to start.
    pub(super) async fn ready(&mut self) -> anyhow::Result<()> {
        (&mut self.started).await?
    }

    /// Lets the child drain, and returns when it has ended.
    pub(super) async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

enum End {
    Exited(ExitStatus),
    Silent,
    Failed(io::Error),
}

impl End {
    /// As opposed to a fault that befell it, after which another try may do better.
    fn is_refusal(&self) -> bool {
        match self {
            Self::Exited(status) => status.code().is_some(),
            Self::Silent => false,
            Self::Failed(_) => true,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::Silent => f.write_str("it stopped answering"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

struct Keeper {
    program: Program,
    roster: Roster,
    first_start: Option<oneshot::Sender<anyhow::Result<()>>>,
    /// The pulse is kept while the child drains: a service ends at once when no one reads its heartbeat.
    child: Option<(Child, Pulse)>,
}

impl Keeper {
    async fn run(mut self, told_to_stop: oneshot::Receiver<()>) {
        tokio::select! {
            () = self.keep_alive() => {}
            _ = told_to_stop => {}
        }
        if let Some((child, _)) = &mut self.child {
            drain(child).await;
        }
        self.roster.remove(self.program.name());
    }

    /// Returns only if the child refuses its first start, which no restart would mend.
    async fn keep_alive(&mut self) {
        let (service, mut backoff) = (self.program.name(), Backoff::default());
        loop {
            let began = Instant::now();
            let end = self.live_once().await.unwrap_or_else(End::Failed);
            self.roster.remove(service);
            if let Some((mut child, _)) = self.child.take() {
                let _ = child.kill().await;
            }
            if let Some(report) = self.first_start.take_if(|_| end.is_refusal()) {
                let _ = report.send(Err(anyhow!("{service} could not start ({end}): see {}", self.program.log())));
                return;
            }
            let delay = backoff.after(began.elapsed());
            tracing::warn!(service, cause = %end, ?delay, "restarting");
            sleep(delay).await;
        }
    }

    async fn live_once(&mut self) -> io::Result<End> {
        let (instance, started_at) = (InstanceId::generate(), Timestamp::now());
        let (child, pulse) = self.child.insert(self.program.spawn(&instance)?);
        let pid = child.id().ok_or_else(|| io::Error::other("it has no process id"))?;
        let listen = async {
            if !next_beat(pulse, pid, false).await {
                return;
            }
            let (service, version) = (self.program.name().into(), self.program.version());
            self.roster.add(Instance { service, instance, host: kit::roll::host(), pid, version, started_at });
            if let Some(report) = self.first_start.take() {
                let _ = report.send(Ok(()));
            }
            while next_beat(pulse, pid, true).await {}
        };
        tokio::select! {
            status = child.wait() => status.map(End::Exited),
            () = listen => Ok(End::Silent),
        }
    }
}

/// Whether a sign of life came before patience ran out.
async fn next_beat(pulse: &mut Pulse, pid: u32, ready: bool) -> bool {
    let mut silence = Silence::default();
    while timeout(TICK, pulse.next()).await.is_err() {
        if silence.is_too_long_after(Condition::of(pid), ready) {
            return false;
        }
    }
    true
}

async fn drain(child: &mut Child) {
    if let Some(pid) = child.id() {
        process::send(pid, Some(SIGTERM));
        process::send(pid, Some(SIGCONT));
    }
    if timeout(DRAIN_TIME + Duration::from_secs(1), child.wait()).await.is_err() {
        let _ = child.kill().await;
    }
}
