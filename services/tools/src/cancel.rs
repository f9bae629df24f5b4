//! The calls that this replica has in hand, so that a cancel can reach them.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use schemas::CallId;
use tokio_util::sync::CancellationToken;

/// Keyed by request, because a repeated request puts one call in hand twice.
#[derive(Default)]
pub(crate) struct InHand {
    next: AtomicU64,
    requests: Mutex<HashMap<u64, (CallId, CancellationToken)>>,
}

/// Keeps a call in hand until it is dropped.
pub(crate) struct Held<'a> {
    in_hand: &'a InHand,
    request: u64,
    pub(crate) cancelled: CancellationToken,
}

impl InHand {
    pub(crate) fn hold(&self, call: &CallId) -> Held<'_> {
        let (request, cancelled) = (self.next.fetch_add(1, Ordering::Relaxed), CancellationToken::new());
        self.requests().insert(request, (call.clone(), cancelled.clone()));
        Held { in_hand: self, request, cancelled }
    }

    pub(crate) fn cancel(&self, calls: &[CallId]) {
        self.requests().values().filter(|(call, _)| calls.contains(call)).for_each(|(_, token)| token.cancel());
    }

    fn requests(&self) -> MutexGuard<'_, HashMap<u64, (CallId, CancellationToken)>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.in_hand.requests().remove(&self.request);
    }
}
