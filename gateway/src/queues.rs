//! The depths of the broker's queues.

use bus::{Bus, depth::Depth};
use futures::future::try_join_all;
use kit::config::Config;
use schemas::{OrgId, Problem, access::Right, orgs::ListOrgs, service::QueueDepth, subject};

use crate::Caller;

const QUOTA_PATIENCE: std::time::Duration = std::time::Duration::from_millis(250);

/// The queues that the caller's organisation may see.
pub async fn queue_depths(caller: &Caller) -> Result<Vec<QueueDepth>, Problem> {
    let Caller { gateway, context } = caller;
    context.require(Right::Audit)?;
    let mut depths = of_org(&gateway.bus, &gateway.config, &context.org).await?;
    // The depths matter most in an outage, so they do not wait for `identity`.
    let orgs = tokio::time::timeout(QUOTA_PATIENCE, caller.ask(&ListOrgs {})).await.ok().and_then(Result::ok);
    let own = orgs.into_iter().flat_map(|orgs| orgs.items).find(|org| org.id == context.org);
    if let Some(quota) = own.and_then(|org| org.quotas.queued_tasks) {
        depths[0].capacity = Some(quota.get().into());
    }
    Ok(depths)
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
fn runs_installation(org: &OrgId) -> bool {
    *org == OrgId::default()
}
