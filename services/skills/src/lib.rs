//! Skills, their staged versions, and evaluations. It knows nothing of the turn loop.

mod archive;
mod evaluations;
mod folders;
mod index;
mod lesson;
mod library;
mod manifest;
mod package;
mod scanner;
mod store;
mod versions;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use guard::Guards;
use kit::{chore::Chore, clearance::Clearances, outbox::Outbox};
pub use package::is_litter;
use schemas::Problem;

pub use crate::store::MIGRATIONS;
use crate::{
    evaluations::{sets, trials},
    folders::Folders,
    store::Store,
};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

struct Skills {
    bus: Bus,
    store: Store,
    outbox: Outbox,
    folders: Folders,
    guards: Guards,
    clearances: Clearances,
    trials: Chore,
    index_tokens: u64,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, database) = (&service.bus, service.database(MIGRATIONS).await?);
    let skills = Arc::new(Skills {
        bus: bus.clone(),
        outbox: Outbox::start(database.clone(), bus.clone()),
        store: Store(database),
        folders: Folders::new(&service),
        guards: Guards::new(bus.clone()),
        clearances: Clearances::new(bus.clone()),
        trials: Chore::default(),
        index_tokens: service.config.skills.index_tokens.into(),
    });
    bus.serve(&skills, library::list).await?;
    bus.serve(&skills, library::open).await?;
    bus.serve(&skills, index::get).await?;
    bus.serve(&skills, versions::stage).await?;
    bus.serve(&skills, versions::list).await?;
    bus.serve(&skills, versions::review).await?;
    bus.serve(&skills, versions::promote).await?;
    bus.serve(&skills, versions::roll_back).await?;
    bus.serve(&skills, versions::retire).await?;
    bus.serve(&skills, sets::get).await?;
    bus.serve(&skills, sets::save).await?;
    bus.serve(&skills, sets::add_case).await?;
    bus.serve(&skills, evaluations::start).await?;
    bus.serve(&skills, evaluations::get).await?;
    bus.serve(&skills, evaluations::list).await?;
    bus.serve(&skills, evaluations::find_recording).await?;
    bus.serve(&skills, evaluations::has_passed).await?;
    skills.trials.start("an evaluation", bus, &skills, trials::advance);
    Ok(())
}

/// For work that would hold up the thread which answers the bus.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}
