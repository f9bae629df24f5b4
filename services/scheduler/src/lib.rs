//! Schedules, their triggers and runs, and the inbox. It knows nothing of the turn loop: a run is a task like any other.

mod clock;
mod crew;
mod deliveries;
mod inbox;
mod mail;
mod plan;
mod preview;
mod restored;
mod runs;
mod schedules;
mod signatures;
mod store;
mod timing;
mod triggers;
mod upkeep;
mod watches;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use bus::Bus;
use guard::Guards;
use kit::{
    chore::Chore,
    clearance::Clearances,
    config::Config,
    outbox::Outbox,
    vault::{Holder, Vault},
};
use outbound::{AllowList, Client, Limits};
use schemas::{OrgId, Problem, Timestamp};

pub use crate::store::MIGRATIONS;
use crate::{
    crew::Crew,
    mail::Mail,
    store::{Change, Store},
};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);
const WEB: Limits = Limits { bytes: 8 << 20, time: Duration::from_secs(20) };

struct Scheduler {
    bus: Bus,
    store: Store,
    outbox: Outbox,
    vault: Vault,
    guards: Guards,
    clearances: Clearances,
    mail: Mail,
    web: Client,
    reader: documents::Reader,
    max_schedules: u64,
    restored_since: Option<Timestamp>,
    clock: Chore,
    runs: Chore,
    watchers: Crew,
    couriers: Crew,
}

/// Finds what would stop the service from starting.
pub fn check_settings(config: &Config) -> anyhow::Result<()> {
    Mail::new(config).map(drop)
}

/// The variables that hold its secrets, which no other service is given.
pub fn secret_variables(config: &Config) -> Vec<String> {
    let smtp = config.smtp.iter().map(|smtp| &smtp.password_env);
    smtp.chain(config.mailboxes.values().map(|mailbox| &mailbox.password_env)).flatten().cloned().collect()
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, config, database) = (&service.bus, &service.config, service.database(MIGRATIONS).await?);
    let outbox = Outbox::start(database.clone(), bus.clone());
    let store = Store(database.clone());
    let scheduler = Arc::new(Scheduler {
        bus: bus.clone(),
        vault: Vault::new(&service, database, outbox.clone(), Holder::Organisation),
        restored_since: restored::since(&store).await?,
        store,
        outbox,
        guards: Guards::new(bus.clone()),
        clearances: Clearances::new(bus.clone()),
        mail: Mail::new(config)?,
        web: Client::new(AllowList::parse(&config.web.allow).context("`web.allow`")?, WEB),
        reader: documents::Reader::new(WEB),
        max_schedules: config.scheduler.max_schedules.get().into(),
        clock: Chore::default(),
        runs: Chore::default(),
        watchers: Crew::default(),
        couriers: Crew::default(),
    });
    bus.serve(&scheduler, schedules::add).await?;
    bus.serve(&scheduler, schedules::list).await?;
    bus.serve(&scheduler, schedules::get).await?;
    bus.serve(&scheduler, schedules::change).await?;
    bus.serve(&scheduler, schedules::set_status).await?;
    bus.serve(&scheduler, schedules::grant).await?;
    bus.serve(&scheduler, signatures::set_secrets).await?;
    bus.serve(&scheduler, preview::preview).await?;
    bus.serve(&scheduler, runs::run_now).await?;
    bus.serve(&scheduler, runs::retry).await?;
    bus.serve(&scheduler, runs::list).await?;
    bus.serve(&scheduler, runs::get).await?;
    bus.serve(&scheduler, triggers::receive_hook).await?;
    bus.serve(&scheduler, triggers::receive_event).await?;
    bus.serve(&scheduler, inbox::list).await?;
    bus.serve(&scheduler, inbox::mark_read).await?;
    bus.serve(&scheduler, upkeep::erase).await?;
    scheduler.clock.start("the clock", bus, &scheduler, clock::tick);
    scheduler.runs.start("following runs", bus, &scheduler, runs::advance);
    scheduler.watchers.chore.start("watching", bus, &scheduler, watches::look);
    scheduler.couriers.chore.start("delivering", bus, &scheduler, deliveries::send);
    bus.spawn(upkeep::keep(scheduler));
    Ok(())
}

impl Scheduler {
    /// Commits, and wakes whatever the change has made work for.
    async fn commit(&self, change: Change) -> Result<(), Problem> {
        let made = change.commit().await?;
        let chores = [
            (made.firings, &self.clock),
            (made.runs, &self.runs),
            (made.looks, &self.watchers.chore),
            (made.parcels, &self.couriers.chore),
        ];
        chores.into_iter().filter(|(is_made, _)| *is_made).for_each(|(_, chore)| chore.nudge());
        if made.notes {
            self.outbox.flush();
        }
        Ok(())
    }

    /// `web.allow` opens the host's own network to the host alone.
    fn web(&self, org: &OrgId) -> Client {
        if *org == OrgId::default() { self.web.clone() } else { self.web.allowing(AllowList::default()) }
    }
}
