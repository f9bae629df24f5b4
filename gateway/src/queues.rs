//! The depths of the broker's queues.

use bus::{Bus, depth::Depth};
use futures::future::try_join_all;
use kit::config::Config;
use schemas::{OrgId, Problem, service::QueueDepth, subject};

use crate::Caller;

/// The queues that the caller's organisation may see.
pub async fn queue_depths(caller: &Caller) -> Result<Vec<QueueDepth>, Problem> {
    of_org(&caller.gateway.bus, &caller.gateway.config, &caller.context.org).await
}

pub(crate) async fn of_org(bus: &Bus, config: &Config, org: &OrgId) -> Result<Vec<QueueDepth>, Problem> {
    let tasks = ("tasks", subject::tasks_stream(org), Some(config.limits.queued_tasks.get().into()));
    let inputs = runs_installation(org).then(|| ("inputs", subject::INPUTS_STREAM.into(), None));
    try_join_all(std::iter::once(tasks).chain(inputs).map(|(name, stream, capacity)| async move {
        let Depth { waiting, in_hand } = bus.depth(&stream).await?;
        Ok(QueueDepth { name: name.into(), waiting, in_hand, capacity })
    }))
    .await
}

/// Whether an organisation may see figures that cover the others' work too.
pub(crate) fn runs_installation(org: &OrgId) -> bool {
    *org == OrgId::default()
}
