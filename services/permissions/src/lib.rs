//! The gate that every tool call passes: policy, approvals, grants and containment. It knows nothing of the conversation.

mod approvals;
mod authority;
mod chats;
mod gate;
mod grants;
mod incidents;
mod policies;
pub mod policy;
mod requests;
mod revocations;
mod store;
mod switches;
mod trials;

use std::sync::Arc;

pub use crate::store::MIGRATIONS;
use crate::{authority::Authority, gate::Gate, policy::Rules};

/// Lets `up` refuse a bad rule, or a bad authority, before it starts anything.
pub fn check_rules(config: &kit::config::Config) -> anyhow::Result<()> {
    Rules::new(&config.rules).and(Authority::of(config)).map(drop)
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let database = service.database(MIGRATIONS).await?;
    store::watch(&database);
    let bus = service.bus;
    let gate = Arc::new(Gate::new(bus.clone(), database, &service.config).await?);
    bus.serve(&gate, requests::get_offer).await?;
    bus.serve(&gate, requests::decide).await?;
    bus.serve(&gate, requests::withdraw).await?;
    bus.serve(&gate, requests::get_approval).await?;
    bus.serve(&gate, requests::list_approvals).await?;
    bus.serve(&gate, requests::resolve_approval).await?;
    bus.serve(&gate, chats::resolve).await?;
    bus.serve(&gate, requests::preview_edit).await?;
    bus.serve(&gate, requests::list_grants).await?;
    bus.serve(&gate, requests::revoke_grant).await?;
    bus.serve(&gate, grants::give_to_schedule).await?;
    bus.serve(&gate, grants::of_schedule).await?;
    bus.serve(&gate, requests::list_rules).await?;
    bus.serve(&gate, requests::revoke_rule).await?;
    bus.serve(&gate, requests::restore_rule).await?;
    bus.serve(&gate, requests::erase_approvals).await?;
    bus.serve(&gate, policies::get_safeguards).await?;
    bus.serve(&gate, policies::list).await?;
    bus.serve(&gate, policies::get).await?;
    bus.serve(&gate, policies::list_versions).await?;
    bus.serve(&gate, policies::save).await?;
    bus.serve(&gate, policies::remove).await?;
    bus.serve(&gate, trials::explain).await?;
    bus.serve(&gate, trials::simulate).await?;
    bus.serve(&gate, trials::suggest).await?;
    bus.serve(&gate, trials::simulate_dlp).await?;
    bus.serve(&gate, switches::list).await?;
    bus.serve(&gate, switches::throw).await?;
    bus.serve(&gate, switches::lift).await?;
    bus.serve(&gate, incidents::list).await?;
    bus.serve(&gate, incidents::get).await?;
    bus.serve(&gate, incidents::close).await?;
    bus.serve(&gate, incidents::report).await?;
    Ok(())
}
