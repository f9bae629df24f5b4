//! Organisations, people, groups, keys and sign-ins. Only the digest of a key, link or cookie is ever stored.

mod authenticate;
mod callout;
mod groups;
mod keys;
mod names;
mod oidc;
mod orgs;
mod owner;
mod people;
mod sign_in;
mod store;

use std::sync::Arc;

use anyhow::Context as _;
use bus::Bus;
use kit::{config::Config, outbox::Outbox};
use schemas::{Problem, Timestamp};

pub use crate::store::MIGRATIONS;
use crate::{
    callout::Ushers,
    oidc::Providers,
    store::{Change, Store},
};

struct Identity {
    bus: Bus,
    config: Arc<Config>,
    store: Store,
    outbox: Outbox,
    providers: Providers,
    ushers: Ushers,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let providers = Providers::new(&service.config)?;
    let database = service.database(MIGRATIONS).await?;
    let (bus, store) = (&service.bus, Store::new(database.clone()));
    if let Some(digest) = &service.credentials.owner_key_digest {
        store.seed(digest, Timestamp::now()).await.context("cannot store the owner's key")?;
    }
    let (outbox, config) = (Outbox::start(database, bus.clone()), service.config.clone());
    let identity = Arc::new(Identity { bus: bus.clone(), config, store, outbox, providers, ushers: Ushers::default() });
    bus.serve(&identity, authenticate::by_digest).await?;
    bus.serve(&identity, authenticate::list_sign_ins).await?;
    bus.serve(&identity, owner::reset).await?;
    bus.serve(&identity, sign_in::issue_link).await?;
    bus.serve(&identity, sign_in::invite).await?;
    bus.serve(&identity, sign_in::sign_in).await?;
    bus.serve(&identity, sign_in::sign_out).await?;
    bus.serve(&identity, oidc::begin).await?;
    bus.serve(&identity, oidc::finish).await?;
    bus.serve(&identity, oidc::authenticate).await?;
    bus.serve(&identity, oidc::authenticate_for_mcp).await?;
    bus.serve(&identity, callout::list_seats).await?;
    bus.serve(&identity, orgs::list).await?;
    bus.serve(&identity, orgs::add).await?;
    bus.serve(&identity, orgs::set_quotas).await?;
    bus.serve(&identity, orgs::reset_key).await?;
    bus.serve(&identity, people::list).await?;
    bus.serve(&identity, people::get).await?;
    bus.serve(&identity, people::add).await?;
    bus.serve(&identity, people::enrol_chat_member).await?;
    bus.serve(&identity, people::change).await?;
    bus.serve(&identity, people::remove).await?;
    bus.serve(&identity, people::clearance).await?;
    bus.serve(&identity, groups::list).await?;
    bus.serve(&identity, groups::get).await?;
    bus.serve(&identity, groups::add).await?;
    bus.serve(&identity, groups::change).await?;
    bus.serve(&identity, groups::remove).await?;
    bus.serve(&identity, keys::list).await?;
    bus.serve(&identity, keys::add).await?;
    bus.serve(&identity, keys::revoke).await?;
    if let Some(key) = &service.credentials.callout_key {
        callout::start(&identity, key.expose()).await?;
    }
    tokio::spawn(orgs::restore_queues(identity));
    Ok(())
}

/// Lets `up` refuse a bad `[oidc]` table before it starts anything.
pub fn check_providers(config: &Config) -> anyhow::Result<()> {
    Providers::new(config).map(drop)
}

/// The environment variables that no process but `identity` may inherit.
pub fn secret_variables(config: &Config) -> Vec<String> {
    config.oidc.values().filter_map(|provider| provider.client_secret_env.clone()).collect()
}

impl Identity {
    /// Commits a change, and sends the notes that receipt it.
    async fn commit(&self, change: Change<'_>) -> Result<(), Problem> {
        change.commit().await?;
        self.outbox.flush();
        Ok(())
    }
}
