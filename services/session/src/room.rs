//! Refusing new tasks while there is no room, so that what is left serves those that were accepted.

use std::{path::PathBuf, time::Duration};

use schemas::{Code, Problem};
use tokio::{sync::watch, time::Instant};

/// How long a driver waits before it tries a full log again.
const PAUSE: Duration = Duration::from_secs(1);
/// Outlasts that pause, so the door stays shut for as long as any session waits.
const REMEMBERED: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Room {
    /// Where the streams and stores are. In a cluster they are on other hosts.
    disk: Option<PathBuf>,
    reserve_megabytes: u32,
    logs_full_at: watch::Sender<Option<Instant>>,
}

impl Room {
    pub(crate) fn of(service: &kit::Service) -> Self {
        Self {
            disk: (!service.is_clustered()).then(|| service.data_dir().into()),
            reserve_megabytes: service.config.limits.min_free_disk_megabytes,
            logs_full_at: watch::Sender::default(),
        }
    }

    /// Fails with `overloaded` if a new task should be refused.
    pub(crate) fn check(&self) -> Result<(), Problem> {
        let refuse = |detail: String| Err(Problem::new(Code::Overloaded, detail).retry_after(RETRY_AFTER));
        if let Some(Ok(free)) = self.disk.as_deref().map(kit::files::free_megabytes)
            && free < self.reserve_megabytes.into()
        {
            return refuse(format!(
                "the disk has {free} MiB free, and `limits.min_free_disk_megabytes` keeps {} for accepted work",
                self.reserve_megabytes
            ));
        }
        if self.are_logs_full() {
            return refuse("the session logs are full: raise `limits.log_megabytes` or the broker's storage".into());
        }
        Ok(())
    }

    /// For a driver whose append found no room. Returns when it should try again.
    pub(crate) async fn wait_for_logs(&self, refusal: &Problem) {
        if !self.are_logs_full() {
            tracing::warn!(%refusal, "the session logs are full; accepted tasks wait and new ones are refused");
        }
        self.logs_full_at.send_replace(Some(Instant::now()));
        tokio::time::sleep(PAUSE).await;
    }

    fn are_logs_full(&self) -> bool {
        self.logs_full_at.borrow().is_some_and(|at| at.elapsed() < REMEMBERED)
    }
}
