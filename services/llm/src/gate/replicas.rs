//! Each replica takes an equal part of every limit, so no call waits on a store or on another replica.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bus::Bus;
use schemas::ServiceName;

use super::Gate;

const INTERVAL: Duration = Duration::from_secs(3);
const ANSWER_TIME: Duration = Duration::from_millis(500);
/// A replica that misses one roll call is more often busy than gone.
const COUNTS_KEPT: usize = 3;

/// Returns once the first count is in. Does nothing where nothing is limited.
pub(crate) async fn share_among_replicas(bus: &Bus, mut gates: Vec<Arc<Gate>>) {
    gates.retain(|gate| gate.is_limited());
    if gates.is_empty() {
        return;
    }
    let mut census = Census { bus: bus.clone(), gates, others: [0; COUNTS_KEPT], replicas: NonZeroU32::MIN };
    census.take().await;
    bus.spawn(async move {
        while census.bus.stopping().run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            census.take().await;
        }
    });
}

struct Census {
    bus: Bus,
    gates: Vec<Arc<Gate>>,
    others: [u32; COUNTS_KEPT],
    replicas: NonZeroU32,
}

impl Census {
    async fn take(&mut self) {
        // With the bus down, the last count is the best there is.
        let Ok(present) = kit::roll::call(&self.bus, ANSWER_TIME, ANSWER_TIME).await else { return };
        let replicas = present.iter().filter(|process| process.service == ServiceName::Llm.to_string());
        self.others.rotate_right(1);
        self.others[0] = replicas.map(|replica| u32::from(replica.instance != *self.bus.instance())).sum();
        let replicas = NonZeroU32::MIN.saturating_add(self.others.into_iter().max().unwrap_or_default());
        if std::mem::replace(&mut self.replicas, replicas) == replicas {
            return;
        }
        tracing::info!(replicas, "providers' limits are shared out anew");
        for gate in &self.gates {
            gate.change(|queue| queue.limits = gate.limits.share(replicas));
        }
    }
}
