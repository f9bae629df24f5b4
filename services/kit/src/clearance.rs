//! What the person behind a task may do now.

use std::{sync::Arc, time::Duration};

use bus::Bus;
use schemas::{
    ActorId, Context, Problem,
    context::Place,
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

    /// Asks `identity` even about a built-in account, since a team can list one.
    pub async fn with_groups(&self, context: &Context) -> Result<Arc<Clearance>, Problem> {
        let (key, asker) = ((context.place(), context.actor.clone()), context.without_access());
        bus::retry(PATIENCE, || self.known.get(&key, || self.bus.call(&asker, &GetClearance {}, Duration::ZERO))).await
    }
}
