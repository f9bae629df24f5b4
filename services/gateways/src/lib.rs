//! Chat platform bots. One router stands between every platform and the sessions, and knows nothing of how a task runs.
//!
//! A bot has three durable queues: what has arrived, the tasks whose answers are owed, and what is to be sent. Any replica
//! can add to them. The one that holds the bot's lease keeps its connection and works them off.

mod approvers;
mod bot;
mod cards;
mod ceilings;
mod connection;
mod courier;
mod holder;
mod lanes;
mod links;
mod notices;
mod operators;
mod pace;
mod platforms;
mod prose;
mod router;
mod store;
mod turns;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use bus::Bus;
use futures::StreamExt;
use guard::Guards;
use kit::{clearance::Clearances, config::Config, outbox::Outbox};
use schemas::{BotName, OrgId, Problem, subject};

#[cfg(any(test, feature = "fuzz"))]
pub use crate::prose::fuzz::split_answer;
pub use crate::store::MIGRATIONS;
use crate::{bot::Bot, platforms::Setup, store::Store};

/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

/// What all bots share.
struct Common {
    bus: Bus,
    store: Store,
    outbox: Outbox,
    guards: Guards,
    clearances: Clearances,
    /// The dashboard's address, with a slash at its end.
    site: String,
}

struct Gateways {
    common: Arc<Common>,
    bots: Vec<Arc<Bot>>,
}

/// Finds what would stop the service from starting.
pub fn check_settings(config: &Config, data_dir: &std::path::Path) -> anyhow::Result<()> {
    adapters(config, data_dir).map(drop)
}

/// The variables that hold its secrets, which no other service is given.
pub fn secret_variables(config: &Config) -> Vec<String> {
    let named = config.gateways.iter().flat_map(|bot| [&bot.token_env, &bot.app_token_env, &bot.secret_env]);
    named.flatten().cloned().collect()
}

fn adapters(config: &Config, data_dir: &std::path::Path) -> anyhow::Result<Vec<platforms::Adapter>> {
    let mut adapters = Vec::new();
    for (place, settings) in config.gateways.iter().enumerate() {
        let name = settings.name();
        ensure!(
            config.gateways[..place].iter().all(|earlier| earlier.name() != name),
            "two of `[[gateways]]` are called {name}: give each a `name` of its own"
        );
        let setup = Setup::new(settings, config.http.public_url.as_ref(), data_dir);
        adapters.push(platforms::open(setup).with_context(|| format!("`[[gateways]]` {name}"))?);
    }
    Ok(adapters)
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let (bus, config) = (&service.bus, &service.config);
    let (adapters, database) = (adapters(config, service.data_dir())?, service.database(MIGRATIONS).await?);
    let scheme = if config.http.certificate_file.is_some() { "https" } else { "http" };
    let public = config.http.public_url.as_ref().map(|public| public.url().to_string());
    let common = Arc::new(Common {
        bus: bus.clone(),
        outbox: Outbox::start(database.clone(), bus.clone()),
        store: Store(database),
        guards: Guards::new(bus.clone()),
        clearances: Clearances::new(bus.clone()),
        site: public.unwrap_or_else(|| format!("{scheme}://{}/", config.http.listen)),
    });
    let mut bots = Vec::new();
    for (settings, adapter) in config.gateways.iter().zip(adapters) {
        let bot = Arc::new(Bot::new(common.clone(), settings.clone(), adapter));
        bot.rows().register().await?;
        bots.push(bot);
    }
    let gateways = Arc::new(Gateways { common, bots });
    bus.serve(&gateways, operators::list).await?;
    bus.serve(&gateways, operators::set_paused).await?;
    bus.serve(&gateways, links::issue_code).await?;
    bus.serve(&gateways, links::list).await?;
    bus.serve(&gateways, links::forward_inbox).await?;
    bus.serve(&gateways, links::remove).await?;
    bus.serve(&gateways, links::erase).await?;
    bus.serve(&gateways, connection::receive_hook).await?;
    bus.serve(&gateways, notices::check_place).await?;
    bus.serve(&gateways, notices::deliver).await?;
    gateways.bots.iter().for_each(|bot| bus.spawn(holder::contend(bot.clone())));
    let mut changes = bus.listen::<BotName>(subject::BOT_CHANGED.into()).await?;
    tokio::spawn(async move {
        while let Some((_, name)) = changes.next().await {
            gateways.bots.iter().filter(|bot| *bot.name() == name).for_each(|bot| bot.wake());
        }
    });
    Ok(())
}

impl Gateways {
    fn bot(&self, org: &OrgId, name: &BotName) -> Result<&Arc<Bot>, Problem> {
        let found = self.bots.iter().find(|bot| bot.name() == name && bot.org() == org);
        found.ok_or_else(|| Problem::not_found("bot", name))
    }
}
