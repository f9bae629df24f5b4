//! The life of a reservation: waiting for room, keeping it, and charging for one whose replica has gone.

use std::{
    collections::HashSet,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::try_join_all;
use kit::metrics;
use schemas::{MessageId, Problem, Timestamp, catalogue::metrics::BUDGET_REFUSALS};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Budgets, Verdict, Worst};
use crate::store::{Claim, Entry, LEASE};

const RENEWAL: Duration = Duration::from_secs(2);
const FIRST_WAIT: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_millis(800);

/// Keeps a reservation's lease alive. If it is dropped unsettled, the lease runs out and the call is charged in full.
pub(crate) struct Hold {
    budgets: Arc<Budgets>,
    id: MessageId,
    pub room: Worst,
}

impl Hold {
    pub(crate) async fn settle(self, entry: Entry, patience: Duration) -> Result<(), Problem> {
        bus::retry(patience, || self.budgets.store.settle(entry.clone())).await?;
        tokio::spawn(self.budgets.clone().warn(entry.payer));
        Ok(())
    }

    /// For a call that was never sent.
    pub(crate) async fn release(self, patience: Duration) {
        if let Err(problem) = bus::retry(patience, || self.budgets.store.release(self.id.clone())).await {
            tracing::error!(%problem, message_id = %self.id, "an unused reservation will be charged in full");
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.budgets.held().remove(&self.id);
        self.budgets.freed.notify_one();
    }
}

impl Budgets {
    /// Reserves room for `entry`, and waits for it until `patience` has passed. `None` if no budget applies.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        entry: &Entry,
        worst: Worst,
        patience: Duration,
        abandoned: &CancellationToken,
    ) -> Result<Option<Hold>, Problem> {
        let (began, mut wait) = (Instant::now(), FIRST_WAIT);
        while !abandoned.is_cancelled() && began.elapsed() < patience {
            let caps = self.caps(&entry.payer).await?;
            if caps.is_empty() {
                return Ok(None);
            }
            let claim = Claim { entry: Entry { started_at: Timestamp::now(), ..entry.clone() }, worst, caps };
            match self.store.reserve(claim).await {
                Ok(Verdict::Granted(room)) => return Ok(Some(self.hold(&entry.message_id, room))),
                Ok(Verdict::Crowded) => {}
                Ok(Verdict::Refused(scope, problem)) => {
                    metrics::count(BUDGET_REFUSALS, [scope.into()]);
                    self.clone().warn(entry.payer.clone()).await;
                    // Whoever waits next is likely to be refused too.
                    self.freed.notify_one();
                    return Err(problem);
                }
                Err(problem) => {
                    tokio::spawn(self.hold(&entry.message_id, worst).release(patience));
                    return Err(problem);
                }
            }
            abandoned.run_until_cancelled(timeout(wait, self.freed.notified())).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
        // A caller that is still there asks again.
        Err(Problem::unavailable("the model call was given up while it waited for room in a budget"))
    }

    fn hold(self: &Arc<Self>, id: &MessageId, room: Worst) -> Hold {
        self.held().insert(id.clone());
        Hold { budgets: self.clone(), id: id.clone(), room }
    }

    fn held(&self) -> MutexGuard<'_, HashSet<MessageId>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While the store is down every lease runs out. So after a fault, the living have a whole lease to renew theirs.
    pub(super) async fn keep_leases(self: Arc<Self>) {
        let mut last_fault = None::<Instant>;
        loop {
            sleep(RENEWAL).await;
            let may_charge = last_fault.is_none_or(|fault| fault.elapsed() > LEASE);
            if let Err(problem) = self.tend(Timestamp::now(), may_charge).await {
                tracing::debug!(%problem, "reservations could not be looked after");
                last_fault = Some(Instant::now());
            }
        }
    }

    pub(super) async fn tend(self: &Arc<Self>, now: Timestamp, may_charge: bool) -> Result<(), Problem> {
        let held: Vec<_> = self.held().iter().cloned().collect();
        try_join_all(held.into_iter().map(|id| self.store.renew(id))).await?;
        // Read in any case, since that is how an idle replica learns of a fault.
        let mut lapsed = self.store.lapsed(now).await?;
        lapsed.retain(|worst| may_charge && !self.held().contains(&worst.message_id));
        try_join_all(lapsed.into_iter().map(|worst| self.charge_lost(Entry { ended_at: now, ..worst }))).await.map(drop)
    }

    async fn charge_lost(self: &Arc<Self>, entry: Entry) -> Result<(), Problem> {
        if self.store.settle(entry.clone()).await? {
            let (message_id, tokens) = (&entry.message_id, entry.usage.tokens());
            tracing::warn!(%message_id, tokens, "a model call was lost with its replica, and is charged in full");
            entry.measure();
            self.freed.notify_one();
            tokio::spawn(self.clone().warn(entry.payer));
        }
        Ok(())
    }
}
