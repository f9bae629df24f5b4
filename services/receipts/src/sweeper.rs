//! The work that time makes due: checkpoints, and leases that have lapsed. It is found in the store, so any replica
//! does it, after a restart too.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use schemas::{Context, Problem, Timestamp, receipts::LEASE};
use tokio::time::Instant;

use crate::{Receipts, clerk::Job};

const PERIOD: Duration = Duration::from_millis(500);

pub(crate) async fn run(receipts: Arc<Receipts>, is_connected: impl Fn() -> bool) {
    let (mut reachable_since, mut last_round) = (Instant::now(), Instant::now());
    loop {
        let was_stalled = last_round.elapsed() > LEASE / 2;
        last_round = Instant::now();
        if was_stalled || !is_connected() {
            reachable_since = last_round;
        }
        // A worker could not renew while this service was away, so it gets a whole lease in which to do so.
        let with_leases = reachable_since.elapsed() > LEASE;
        if let Err(problem) = receipts.sweep(Timestamp::now(), with_leases).await {
            tracing::warn!(%problem, "checkpoints and lapsed leases are held up");
            reachable_since = Instant::now();
        }
        tokio::time::sleep(PERIOD).await;
    }
}

impl Receipts {
    pub(crate) async fn sweep(&self, now: Timestamp, with_leases: bool) -> Result<(), Problem> {
        let mut jobs: Vec<_> =
            self.store.checkpoints_due(now).await?.into_iter().map(|org| (org, Job::Checkpoint)).collect();
        if with_leases {
            jobs.extend(self.store.lapsed_by(now).await?.into_iter().map(|(org, id)| (org, Job::Sweep(id))));
        }
        let submitted: Vec<_> = jobs.into_iter().map(|(org, job)| self.submit(Context::system(org), job)).collect();
        try_join_all(submitted).await.map(drop)
    }
}
