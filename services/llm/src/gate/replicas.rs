//! Each replica takes an equal part of every limit, so no call waits on a store or on another replica.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use bus::Bus;
use futures::StreamExt;
use schemas::{InstanceId, Problem, subject::LLM_PEERS};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::Gate;

const INTERVAL: Duration = Duration::from_secs(3);
const ANSWER_TIME: Duration = Duration::from_millis(500);
/// A replica that misses one turn is more often busy than gone.
const SILENCE: Duration = Duration::from_secs(10);

/// Returns once the others have had time to answer. Does nothing where nothing is limited.
pub(crate) async fn share_among_replicas(bus: &Bus, mut gates: Vec<Arc<Gate>>) -> Result<(), Problem> {
    gates.retain(|gate| gate.is_limited());
    if gates.is_empty() {
        return Ok(());
    }
    let mut heard = bus.listen::<InstanceId>(LLM_PEERS.into()).await?;
    let (peer, mut census) = (bus.clone(), Census { gates, others: HashMap::new(), replicas: NonZeroU32::MIN });
    bus.spawn(async move {
        let mut turns = interval(INTERVAL);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let speaks = tokio::select! {
                () = peer.stopping().cancelled() => return,
                _ = turns.tick() => true,
                // A newcomer is greeted at once, so that it starts with its own part.
                Some((_, id)) = heard.next() => id != *peer.instance() && census.others.insert(id, Instant::now()).is_none(),
            };
            // With the bus down, the last count is the best there is.
            if peer.is_connected() {
                census.share();
                if speaks {
                    peer.announce(LLM_PEERS, peer.instance()).await;
                }
            }
        }
    });
    sleep(ANSWER_TIME).await;
    Ok(())
}

struct Census {
    gates: Vec<Arc<Gate>>,
    /// When each was last heard.
    others: HashMap<InstanceId, Instant>,
    replicas: NonZeroU32,
}

impl Census {
    fn share(&mut self) {
        self.others.retain(|_, heard| heard.elapsed() < SILENCE);
        let replicas = NonZeroU32::MIN.saturating_add(self.others.len().try_into().unwrap_or(u32::MAX));
        if std::mem::replace(&mut self.replicas, replicas) == replicas {
            return;
        }
        tracing::info!(replicas, "providers' limits are shared out anew");
        for gate in &self.gates {
            gate.change(|queue| queue.limits = gate.limits.share(replicas));
        }
    }
}
