//! The tool catalogue, the membrane and the built-in tools. This service knows nothing of the model.

mod arguments;
mod artifacts;
mod builtin;
mod calls;
mod cancel;
mod exec;
mod files;
mod instructions;
mod ledger;
mod membrane;
mod output;
mod outside;
mod places;
mod screening;
mod secrets;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod tool;
mod toolbox;
mod volume;
mod web;

use std::sync::Arc;

use anyhow::Context as _;
pub use documents::{READ_DOCUMENT, read_document};
use futures::StreamExt;
use guard::Guards;
use kit::{
    outbox::Outbox,
    vault::{Holder, Vault},
};
use schemas::{subject, tools::CancelCalls};

use crate::{
    artifacts::Artifacts,
    cancel::InHand,
    files::Files,
    outside::{Outside, pins, workers},
    places::Places,
    store::Store,
};
pub use crate::{
    artifacts::check_artifacts,
    files::{TENANTS_FOLDER, check_roots},
    outside::{check_remote_agents, remote_agent_variables},
    store::MIGRATIONS,
    web::{check_web, web_variables},
};

struct Tools {
    service: kit::Service,
    places: Places,
    outside: Arc<Outside>,
    artifacts: Artifacts,
    vault: Vault,
    in_hand: InHand,
    guards: Arc<Guards>,
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let files = Files::open(&service.config, service.data_dir())?;
    let store = Store(service.database(MIGRATIONS).await?);
    if service.is_clustered() {
        volume::join(&store, files.roots(), service.config.tools.replaces_volume.as_deref()).await?;
    }
    if let Some(path) = service.config.agent.persona_file.clone() {
        let unusable = format!("cannot read `agent.persona_file`, {}", path.display());
        files.look(move |visit| visit.read_configured(&path).map(drop)).await.context(unusable)?;
    }
    let bus = service.bus.clone();
    let artifacts = Artifacts::open(&service, store.clone())?;
    let guards = Arc::new(Guards::new(bus.clone()));
    let outbox = Outbox::start(store.0.clone(), bus.clone());
    let vault = Vault::new(&service, store.0.clone(), outbox.clone(), Holder::Person);
    let outside = Arc::new(Outside::new(&service, store, outbox, vault.clone(), artifacts.clone())?);
    let places = Places::new(&service, files, artifacts.clone(), &vault)?;
    let tools = Arc::new(Tools { service, places, outside, artifacts, vault, in_hand: InHand::default(), guards });

    let mut cancels = bus.listen::<CancelCalls>(subject::CANCEL_CALLS.into()).await?;
    bus.serve(&tools, calls::get_catalogue).await?;
    bus.serve(&tools, calls::preview).await?;
    bus.serve(&tools, calls::execute).await?;
    bus.serve(&tools, instructions::get).await?;
    bus.serve(&tools, survey::folder).await?;
    bus.serve(&tools, secrets::list).await?;
    bus.serve(&tools, secrets::set).await?;
    bus.serve(&tools, artifacts::endpoints::upload).await?;
    bus.serve(&tools, artifacts::endpoints::attach).await?;
    bus.serve(&tools, artifacts::endpoints::inherit).await?;
    bus.serve(&tools, artifacts::endpoints::list).await?;
    bus.serve(&tools, artifacts::endpoints::get).await?;
    bus.serve(&tools, artifacts::endpoints::read).await?;
    bus.serve(&tools, artifacts::endpoints::delete).await?;
    bus.serve(&tools, artifacts::endpoints::erase).await?;
    bus.serve(&tools.outside, outside::get).await?;
    bus.serve(&tools.outside, pins::offer).await?;
    bus.serve(&tools.outside, pins::list_changes).await?;
    bus.serve(&tools.outside, pins::accept).await?;
    bus.serve(&tools.outside, workers::register).await?;
    bus.serve(&tools.outside, workers::list).await?;
    bus.serve(&tools.outside, workers::remove).await?;
    tokio::spawn(tools.artifacts.clone().sweep_now_and_then(tools.guards.clone()));
    tokio::spawn(async move {
        while let Some((_, cancel)) = cancels.next().await {
            tools.in_hand.cancel(&cancel.calls);
        }
    });
    Ok(())
}
