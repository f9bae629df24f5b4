//! What the person behind a task may do now.

use std::{sync::Arc, time::Duration};

use bus::Bus;
use schemas::{
    ActorId, Audience, Context, Problem,
    context::Place,
    groups::GroupKind,
    identity::KEY_LIFETIME,
    people::{Clearance, GetClearance},
};

use crate::cache::Cache;

/// Covers a restart of `identity`.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Clearances {
    bus: Bus,
    known: Cache<(Place, ActorId), Clearance>,
}

impl Clearances {
    pub fn new(bus: Bus) -> Self {
        Self { bus, known: Cache::new(KEY_LIFETIME) }
    }

    /// Fails as [`GetClearance`] does.
    pub async fn of(&self, context: &Context) -> Result<Arc<Clearance>, Problem> {
        if let Some(fixed) = Clearance::built_in(&context.actor).filter(|_| context.workspace.is_none()) {
            return Ok(Arc::new(fixed));
        }
        self.with_groups(context).await
    }

    /// The context with the rights that its actor has now, teams included.
    pub async fn cleared(&self, context: &Context) -> Result<Context, Problem> {
        Ok(context.clone().with(self.with_groups(context).await?.access.clone()))
    }

    /// The rings that a request draws on, or none for all. An admin oversees everything in person, but their agents read
    /// only the rings that they stand in. What a task is given can end up in its session, so a shared one gets less.
    pub async fn circles(&self, context: &Context) -> Result<Option<Vec<Audience>>, Problem> {
        if context.access.is_some() {
            return Ok(context.circles());
        }
        let mut circles = vec![context.ring(), Audience::organisation()];
        if context.ring() == Audience::private(&context.actor) {
            circles.extend(self.with_groups(context).await?.access.groups.iter().cloned());
            circles.extend(context.workspace.iter().map(|id| Audience::group(GroupKind::Workspace, id)));
        }
        Ok(Some(circles))
    }

    /// Asks `identity` even about a built-in account, since a team can list one.
    pub async fn with_groups(&self, context: &Context) -> Result<Arc<Clearance>, Problem> {
        let (key, asker) = ((context.place(), context.actor.clone()), context.without_access());
        bus::retry(PATIENCE, || self.known.get(&key, || self.bus.call(&asker, &GetClearance {}, Duration::ZERO))).await
    }
}
