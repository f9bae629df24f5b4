//! Firing what is due. A run is stored in the transaction that moves its schedule on, so a firing is made once.

use std::sync::Arc;

use schemas::{Problem, Timestamp};

use crate::Scheduler;

pub(crate) async fn tick(scheduler: Arc<Scheduler>) -> Result<Option<Timestamp>, Problem> {
    // A batch for each organisation in turn, so that one's crowd does not make another late.
    for org in scheduler.store.orgs_with_due(Timestamp::now()).await? {
        let mut change = scheduler.store.change(&org).await?;
        let (mut plans, now) = (change.due(Timestamp::now()).await?, Timestamp::now());
        let firings: Vec<_> = plans.iter_mut().map(|plan| plan.strike(now)).collect();
        change.save_plans(&plans).await?;
        change.save_runs(plans.iter().zip(&firings)).await?;
        scheduler.commit(change).await?;
    }
    scheduler.store.next_due().await
}
