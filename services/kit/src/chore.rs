//! Work that falls due by the rows of a store. Every replica does it, so each round must be safe beside another's.

use std::{sync::Arc, time::Duration};

use bus::Bus;
use schemas::{Problem, Timestamp};
use tokio::{sync::Notify, time::timeout};

/// How soon a replica finds what another has stored or left behind.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Chore(Arc<Notify>);

impl Chore {
    /// Repeats `round` until the process stops. A round says when it next has work, if it knows.
    pub fn start<S, F>(&self, name: &'static str, bus: &Bus, state: &Arc<S>, round: fn(Arc<S>) -> F)
    where
        S: Send + Sync + 'static,
        F: Future<Output = Result<Option<Timestamp>, Problem>> + Send + 'static,
    {
        let (nudged, state, stopping) = (self.0.clone(), state.clone(), bus.stopping().clone());
        bus.spawn(async move {
            while !stopping.is_cancelled() {
                let due = round(state.clone()).await.unwrap_or_else(|problem| {
                    tracing::warn!(%problem, "{name} is held up");
                    None
                });
                let pause = due.map_or(POLL, |due| due.since(Timestamp::now()).min(POLL));
                stopping.run_until_cancelled(timeout(pause, nudged.notified())).await;
            }
        });
    }

    /// Has the next round begin now.
    pub fn nudge(&self) {
        self.0.notify_one();
    }
}
