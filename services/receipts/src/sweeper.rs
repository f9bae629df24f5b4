//! The work that time makes due: checkpoints, leases that have lapsed and questions that have expired. It is found in
//! the store, so any replica does it, after a restart too.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bus::Bus;
use futures::future::try_join_all;
use schemas::{Context, Problem, Timestamp, receipts::LEASE};
use tokio::time::Instant;

use crate::{Receipts, clerk::Job};

const PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct Sweeper {
    pub(crate) receipts: Arc<Receipts>,
    bus: Bus,
    presence: Mutex<Presence>,
}

impl Sweeper {
    pub(crate) fn start(receipts: Arc<Receipts>, bus: Bus) -> Arc<Self> {
        let presence = Mutex::new(Presence::begin(bus.connection_number(), Instant::now()));
        let sweeper = Arc::new(Self { receipts, bus, presence });
        tokio::spawn(sweeper.clone().run());
        sweeper
    }

    /// A worker could not renew while this service or the bus was away, so it gets a whole lease in which to do so.
    pub(crate) fn may_lapse_leases(&self) -> bool {
        self.presence().has_lasted_a_lease(self.bus.connection_number(), Instant::now())
    }

    fn presence(&self) -> MutexGuard<'_, Presence> {
        self.presence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(self: Arc<Self>) {
        loop {
            self.presence().note(self.bus.connection_number(), Instant::now());
            if let Err(problem) = self.receipts.sweep(Timestamp::now(), self.may_lapse_leases()).await {
                tracing::warn!(%problem, "checkpoints and lapsed leases are held up");
                *self.presence() = Presence::begin(None, Instant::now());
            }
            tokio::time::sleep(PERIOD).await;
        }
    }
}

/// An unbroken stretch of time in which a renewal could have been taken.
struct Presence {
    connection: Option<u64>,
    since: Instant,
    noted_at: Instant,
}

impl Presence {
    fn begin(connection: Option<u64>, now: Instant) -> Self {
        Self { connection, since: now, noted_at: now }
    }

    fn note(&mut self, connection: Option<u64>, now: Instant) {
        let since = if self.is_unbroken(connection, now) { self.since } else { now };
        *self = Self { connection, since, noted_at: now };
    }

    fn is_unbroken(&self, connection: Option<u64>, now: Instant) -> bool {
        connection.is_some() && connection == self.connection && now - self.noted_at <= LEASE / 2
    }

    fn has_lasted_a_lease(&self, connection: Option<u64>, now: Instant) -> bool {
        self.is_unbroken(connection, now) && now - self.since > LEASE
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_lapses_only_after_a_whole_one_with_no_break() {
        let start = Instant::now();
        let mut presence = Presence::begin(Some(1), start);
        for round in 1..=7 {
            presence.note(Some(1), start + PERIOD * round);
            assert_eq!(presence.has_lasted_a_lease(Some(1), start + PERIOD * round), round == 7);
        }
        let now = start + PERIOD * 7;
        for (connection, now) in [(None, now), (Some(2), now), (Some(1), now + LEASE)] {
            assert!(!presence.has_lasted_a_lease(connection, now), "before the break is noted");
            let mut noted = Presence { ..presence };
            noted.note(connection, now);
            assert!(!noted.has_lasted_a_lease(connection, now + PERIOD), "after it is noted");
        }
    }
}
