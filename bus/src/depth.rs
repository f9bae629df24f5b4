//! How much a queue holds. The broker says, so the answer does not depend on the workers.

use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use schemas::Problem;

use crate::{Bus, queue::CONSUMER, unavailable};

const PATIENCE: Duration = Duration::from_millis(750);

#[derive(Debug, Clone, Copy)]
pub struct Depth {
    pub waiting: u64,
    pub in_hand: u64,
}

impl Bus {
    pub async fn depth(&self, stream: &str) -> Result<Depth, Problem> {
        if !self.is_connected() {
            return Err(unavailable("not connected"));
        }
        let found = tokio::time::timeout(PATIENCE, self.jetstream.get_consumer_from_stream(CONSUMER, stream));
        let consumer: PullConsumer = found.await.map_err(unavailable)?.map_err(unavailable)?;
        let info = consumer.cached_info();
        Ok(Depth { waiting: info.num_pending, in_hand: info.num_ack_pending as u64 })
    }
}
