//! The limits of one provider's account, and the wait under them.

mod queue;
mod replicas;
#[cfg(test)]
mod tests;

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

pub(crate) use replicas::share_among_replicas;
use schemas::OrgId;
use tokio::{sync::Notify, time::timeout_at};

use self::queue::{Queue, Verdict};
use crate::failure::Failure;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub calls: Option<NonZeroU32>,
    /// In any minute, as are the tokens.
    pub requests: Option<NonZeroU32>,
    pub tokens: Option<NonZeroU32>,
}

impl Limits {
    pub(crate) fn of(model: &kit::config::Model) -> Self {
        Self { calls: model.concurrent_calls, requests: model.requests_per_minute, tokens: model.tokens_per_minute }
    }

    pub(crate) fn stricter(self, other: Self) -> Self {
        let least = |one: Option<NonZeroU32>, other| one.into_iter().chain(other).min();
        Self {
            calls: least(self.calls, other.calls),
            requests: least(self.requests, other.requests),
            tokens: least(self.tokens, other.tokens),
        }
    }

    /// Never nothing, or a replica could make no call at all.
    fn share(self, replicas: NonZeroU32) -> Self {
        let part = |whole: NonZeroU32| NonZeroU32::new(whole.get() / replicas).unwrap_or(NonZeroU32::MIN);
        Self { calls: self.calls.map(part), requests: self.requests.map(part), tokens: self.tokens.map(part) }
    }
}

pub(crate) struct Gate {
    limits: Limits,
    queue: Mutex<Queue<Arc<Notify>>>,
}

/// A call's place: in the queue, and then at the provider.
pub(crate) struct Slot<'a> {
    gate: &'a Gate,
    org: OrgId,
    ticket: u64,
    tokens: u64,
}

impl Gate {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, queue: Mutex::new(Queue::new(limits)) }
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.limits != Limits::default()
    }

    /// Waits for the organisation's turn and for room. Hold the slot for one attempt.
    pub(crate) async fn enter(&self, org: &OrgId, tokens: u64) -> Result<Option<Slot<'_>>, Failure> {
        if !self.is_limited() {
            return Ok(None);
        }
        let woken = Arc::new(Notify::new());
        let ticket = self.queue().join(org, tokens, woken.clone());
        let slot = Slot { gate: self, org: org.clone(), ticket, tokens };
        loop {
            let verdict = self.queue().admit(ticket, Instant::now());
            match verdict {
                Verdict::Go => break,
                Verdict::Wait => woken.notified().await,
                Verdict::WaitUntil(then) => drop(timeout_at(then.into(), woken.notified()).await),
            }
        }
        self.change(|_| {});
        Ok(Some(slot))
    }

    pub(crate) fn waiting(&self) -> usize {
        self.queue().waiting()
    }

    /// Only the head of the queue watches the clock, so each change wakes whoever that is now.
    fn change(&self, change: impl FnOnce(&mut Queue<Arc<Notify>>)) {
        let mut queue = self.queue();
        change(&mut queue);
        if let Some(head) = queue.head() {
            head.notify_one();
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue<Arc<Notify>>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Counts what the call used beyond the tokens that it entered with.
    pub(crate) fn count(&self, used: u64) {
        self.gate.queue().charge(used.saturating_sub(self.tokens), Instant::now());
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.gate.change(|queue| queue.leave(&self.org, self.ticket));
    }
}
