//! The turn loop and the session logs. It knows no provider's wire format, and not how a tool runs.
//!
//! [`turn`] is the pure core. The rest is its shell: commit the events, perform the actions, acknowledge the input.

mod actions;
mod bus_task;
mod door;
mod driver;
mod drivers;
mod intake;
mod queries;
mod rebuild;
mod report;
mod store;
mod transcript;
pub mod turn;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use kit::cache::Cache;
use schemas::{OrgId, Problem, tools::Instructions};

use crate::{actions::Toolbox, door::RateLimit, drivers::Drivers, store::Store, turn::Limits};

const CACHE_LIFETIME: Duration = Duration::from_secs(1);

struct Sessions {
    bus: Bus,
    store: Store,
    limits: Limits,
    rate: RateLimit,
    drivers: Drivers,
    toolboxes: Cache<OrgId, Toolbox>,
    instructions: Cache<OrgId, Instructions>,
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let (bus, limits) = (&service.bus, &service.config.limits);
    let sessions = Arc::new(Sessions {
        bus: bus.clone(),
        store: Store::open(&service).await?,
        limits: Limits {
            model_calls: limits.model_calls_per_task.get(),
            tokens: limits.tokens_per_task.get(),
            work: Duration::from_secs(limits.work_seconds_per_task.get()),
        },
        rate: RateLimit::per_minute(limits.tasks_per_minute),
        drivers: Drivers::default(),
        toolboxes: Cache::new(CACHE_LIFETIME),
        instructions: Cache::new(CACHE_LIFETIME),
    });
    bus.serve(&sessions, door::submit_task).await?;
    bus.serve(&sessions, door::cancel_task).await?;
    bus.serve(&sessions, queries::get_task).await?;
    bus.serve(&sessions, queries::list_tasks).await?;
    bus.serve(&sessions, queries::get_session).await?;
    bus.serve(&sessions, queries::get_transcript).await?;
    bus.serve(&sessions, queries::list_sessions).await?;
    drivers::hear_nudges(&sessions).await?;
    tokio::spawn(async move {
        rebuild::if_needed(&sessions).await;
        intake::start(&sessions, OrgId::default());
    });
    Ok(())
}

/// Repeats `attempt` through any outage, and until a full stream has room. Accepted work has no one to give up to.
async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    loop {
        match bus::retry(Duration::MAX, &mut attempt).await {
            Err(full) if full.code == schemas::Code::Overloaded => tokio::time::sleep(Duration::from_secs(1)).await,
            done => return done,
        }
    }
}
