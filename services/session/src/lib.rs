//! The turn loop and the session logs. It knows no provider's wire format, and not how a tool runs.
//!
//! [`turn`] is the pure core. The rest is its shell: commit the events, perform the actions, acknowledge the input.

mod actions;
mod arrival;
mod bus_task;
mod client_tasks;
mod direct;
mod door;
mod driver;
mod drivers;
mod erasure;
mod errands;
mod files;
mod forks;
mod intake;
mod letters;
mod measure;
mod memory;
mod orgs;
mod patience;
mod queries;
mod rate;
mod rebuild;
mod record;
mod report;
mod review;
mod room;
mod search;
mod skills;
mod store;
mod subagents;
mod timeline;
mod tool_search;
mod toolbox;
mod transcript;
pub mod turn;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use kit::{cache::Cache, clearance::Clearances};
use schemas::{
    ActorId, Problem, Timestamp,
    context::Place,
    models::{GetTraits, Traits},
    permissions::GetOffer,
    tools::Instructions,
};

use crate::{
    drivers::Drivers, letters::Witness, patience::persist, rate::RateLimit, room::Room, store::Store, toolbox::Toolbox,
    turn::Limits,
};
pub use crate::{review::note_woken, store::MIGRATIONS};

const CACHE_LIFETIME: Duration = Duration::from_secs(1);
/// A model changes only when `llm` is restarted with another configuration.
const TRAITS_LIFETIME: Duration = Duration::from_secs(60);

struct Sessions {
    bus: Bus,
    store: Store,
    limits: Limits,
    rate: RateLimit,
    room: Room,
    drivers: Drivers,
    witness: Witness,
    /// When it was restored from copies whose originals may have gone on.
    restores: Vec<Timestamp>,
    clearances: Clearances,
    guards: guard::Guards,
    memory_outage: memory::Outage,
    toolboxes: Cache<(Place, ActorId, GetOffer), Toolbox>,
    instructions: Cache<Place, Instructions>,
    skill_indexes: Cache<skills::IndexKey, String>,
    traits: Cache<GetTraits, Traits>,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, limits) = (&service.bus, &service.config.limits);
    let (witness, fatal) = Witness::open(&service.data_dir().join("run/in-hand"), bus.instance())
        .inspect_err(|error| tracing::warn!(%error, "a message that crashes this process will not be set aside"))
        .unwrap_or_default();
    let store = Store::open(&service).await?;
    let restores = store.restores().await?;
    let sessions = Arc::new(Sessions {
        bus: bus.clone(),
        store,
        limits: Limits {
            model_calls: limits.model_calls_per_task.get(),
            tokens: limits.tokens_per_task.get(),
            work: Duration::from_secs(limits.work_seconds_per_task.get()),
            repeats: limits.repeats_per_task.get(),
            depth: limits.subagent_depth,
        },
        rate: RateLimit::per_minute(limits.tasks_per_minute),
        room: Room::of(&service),
        drivers: Drivers::default(),
        witness,
        restores: restores.iter().map(|restore| restore.at).collect(),
        clearances: Clearances::new(bus.clone()),
        guards: guard::Guards::new(bus.clone()),
        memory_outage: memory::Outage::default(),
        toolboxes: Cache::new(CACHE_LIFETIME),
        instructions: Cache::new(CACHE_LIFETIME),
        skill_indexes: Cache::new(CACHE_LIFETIME),
        traits: Cache::new(TRAITS_LIFETIME),
    });
    for restore in restores.iter().filter(|restore| restore.settled_at.is_none()) {
        persist(|| sessions.settle(restore)).await?;
    }
    bus.serve(&sessions, door::submit_task).await?;
    bus.serve(&sessions, door::cancel_task).await?;
    bus.serve(&sessions, errands::submit).await?;
    bus.serve(&sessions, errands::submit_call).await?;
    bus.serve(&sessions, errands::get_tasks).await?;
    bus.serve(&sessions, record::get).await?;
    bus.serve(&sessions, forks::fork_session).await?;
    bus.serve(&sessions, forks::retry_answer).await?;
    bus.serve(&sessions, queries::get_task).await?;
    bus.serve(&sessions, queries::list_tasks).await?;
    bus.serve(&sessions, queries::browse_tasks).await?;
    bus.serve(&sessions, queries::get_timeline).await?;
    bus.serve(&sessions, subagents::get_branches).await?;
    bus.serve(&sessions, queries::get_activity).await?;
    bus.serve(&sessions, queries::get_session).await?;
    bus.serve(&sessions, queries::get_transcript).await?;
    bus.serve(&sessions, queries::list_sessions).await?;
    bus.serve(&sessions, erasure::erase_person).await?;
    bus.serve(&sessions, letters::desk::list).await?;
    bus.serve(&sessions, letters::desk::get).await?;
    bus.serve(&sessions, letters::desk::replay).await?;
    bus.serve(&sessions, letters::desk::discard).await?;
    bus.serve(&sessions, letters::desk::report_unsent).await?;
    drivers::hear_nudges(&sessions).await?;
    let changes = bus.listen::<()>(schemas::subject::ORGS_CHANGED.into()).await?;
    tokio::spawn(async move {
        for input in fatal {
            letters::strike(&sessions, &input, &Problem::internal(letters::CRASH)).await;
        }
        rebuild::if_needed(&sessions).await;
        intake::start(&sessions, schemas::subject::INPUTS_STREAM.into());
        tokio::spawn(orgs::follow(sessions.clone(), changes));
        tokio::spawn(erasure::sweep_now_and_then(sessions.clone()));
        tokio::spawn(memory::tell_of_turns(sessions.clone()));
        rebuild::backfill(&sessions).await;
    });
    Ok(())
}
