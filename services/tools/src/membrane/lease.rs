//! Keeping an admission alive.

use std::time::Duration;

use schemas::receipts::{LEASE, RenewLease};
use tokio::time::Instant;

use crate::ledger::Ledger;

const RENEW_AFTER: Duration = Duration::from_millis(LEASE.as_millis() as u64 / 4);
/// Leaves a call that starts on an old lease the time to renew it.
const TRUSTED_FOR: Duration = Duration::from_millis(LEASE.as_millis() as u64 / 2);
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

pub(super) struct Lease<'a, L> {
    ledger: &'a L,
    renewal: RenewLease,
    /// When the request that last won it was sent. The ledger's own count cannot have begun earlier.
    since: Instant,
}

impl<'a, L: Ledger> Lease<'a, L> {
    pub(super) fn new(ledger: &'a L, renewal: RenewLease, asked_at: Instant) -> Self {
        Self { ledger, renewal, since: asked_at }
    }

    pub(super) fn surely_holds(&self) -> bool {
        self.since.elapsed() < TRUSTED_FOR
    }

    /// Whether it holds. The ledger is asked only after a delay, such as a pause of this process.
    pub(super) async fn confirm(&mut self) -> bool {
        while !self.surely_holds() {
            if self.renew().await.is_err() {
                return false;
            }
        }
        true
    }

    /// Renews it for as long as this is polled. Returns only if it has been lost.
    pub(super) async fn keep(&mut self) {
        loop {
            tokio::time::sleep_until(self.since + RENEW_AFTER).await;
            // A renewal that dies with a replica of the ledger would be sent again only after the lease had lapsed.
            if let Ok(Err(Lost)) = tokio::time::timeout(TRUSTED_FOR, self.renew()).await {
                return;
            }
        }
    }

    async fn renew(&mut self) -> Result<(), Lost> {
        let asked_at = Instant::now();
        match self.ledger.renew(&self.renewal).await {
            Ok(true) => self.since = asked_at,
            Err(problem) if problem.status >= 500 => tokio::time::sleep(PAUSE_AFTER_FAULT).await,
            Ok(false) | Err(_) => return Err(Lost),
        }
        Ok(())
    }
}

struct Lost;
