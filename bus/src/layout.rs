//! The record of how the session logs are partitioned. It is kept with the first partition, so a backup has it too.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_nats::jetstream::{self, ErrorCode, context::GetStreamErrorKind};
use schemas::{
    Problem,
    partition::{Layout, Partitions},
    subject,
};
use tokio::{sync::Mutex, time::Instant};

use crate::{Bus, queue::CONSUMER, unavailable};

const KEY: &str = "chancery.partitions";
/// Even `session` reads it again, since a replica that was paused or cut off may have been taken for stopped.
const LIFETIME: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) type Known = Mutex<Option<(Instant, Arc<Layout>)>>;

impl Bus {
    pub(crate) async fn layout(&self) -> Result<Arc<Layout>, Problem> {
        let reading = async {
            let mut known = self.layout.lock().await;
            if let Some((_, layout)) = known.as_ref().filter(|(at, _)| at.elapsed() < LIFETIME) {
                return Ok(layout.clone());
            }
            let layout = Box::pin(read(&self.jetstream)).await?;
            let layout = layout.ok_or_else(|| unavailable("it has no session logs yet"))?;
            Ok(known.insert((Instant::now(), Arc::new(layout))).1.clone())
        };
        tokio::time::timeout(PATIENCE, reading).await.map_err(unavailable)?
    }
}

/// What the record should say, for new logs to be spread over `wanted` streams.
pub(crate) async fn plan(jetstream: &jetstream::Context, wanted: Partitions) -> Result<Layout, Problem> {
    let Some(present) = read(jetstream).await? else { return Ok(Layout::new(wanted)) };
    let planned = present.changed_to(wanted);
    // Two replicas that disagreed on a session's home could each begin its log.
    if planned != present && is_session_running(jetstream).await? {
        return Err(Problem::invalid("stop every replica of `session` before changing `limits.log_partitions`"));
    }
    Ok(planned)
}

pub(crate) fn metadata(layout: &Layout) -> Result<HashMap<String, String>, Problem> {
    Ok([(KEY.into(), serde_json::to_string(layout).map_err(Problem::internal)?)].into())
}

/// `None` before the streams exist.
async fn read(jetstream: &jetstream::Context) -> Result<Option<Layout>, Problem> {
    let stream = match jetstream.get_stream(subject::SESSIONS_STREAM).await {
        Ok(stream) => stream,
        Err(error) => match error.kind() {
            GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                return Ok(None);
            }
            _ => return Err(unavailable(error)),
        },
    };
    match stream.cached_info().config.metadata.get(KEY) {
        Some(text) => serde_json::from_str(text).map(Some).map_err(Problem::internal),
        None => Ok(Some(Layout::new(Partitions::default()))),
    }
}

/// Each replica keeps a request open for wake-ups.
async fn is_session_running(jetstream: &jetstream::Context) -> Result<bool, Problem> {
    let inputs = jetstream.get_stream_no_info(subject::INPUTS_STREAM).await.map_err(unavailable)?;
    Ok(inputs.consumer_info(CONSUMER).await.map_err(unavailable)?.num_waiting > 0)
}
