//! Answers from another service, kept briefly so that a busy path does not ask for them each time.

use std::{
    collections::HashMap,
    future::Future,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use schemas::Problem;
use tokio::{sync::OnceCell, time::Instant};

type Slot<V> = Arc<OnceCell<Arc<V>>>;

pub struct Cache<K, V> {
    lifetime: Duration,
    /// Emptied whole once a lifetime, which bounds both an entry's age and the map's size.
    slots: Mutex<(Instant, HashMap<K, Slot<V>>)>,
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, slots: Mutex::new((Instant::now(), HashMap::new())) }
    }

    /// Callers that miss together share one `load`. A failure is not kept.
    pub async fn get<F>(&self, key: &K, load: impl FnOnce() -> F) -> Result<Arc<V>, Problem>
    where
        F: Future<Output = Result<V, Problem>>,
    {
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            if slots.0.elapsed() >= self.lifetime {
                *slots = (Instant::now(), HashMap::new());
            }
            slots.1.entry(key.clone()).or_default().clone()
        };
        if let Some(known) = slot.get() {
            return Ok(known.clone());
        }
        // Boxed, so that a caller's future has no room for what it seldom needs.
        Box::pin(slot.get_or_try_init(|| async { load().await.map(Arc::new) })).await.cloned()
    }

    /// Whatever is got for `key` afterwards was loaded afterwards.
    pub fn forget(&self, key: &K) {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner).1.remove(key);
    }
}
