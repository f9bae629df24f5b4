//! The tool catalogue, the membrane and the built-in tools. This service knows nothing of the model.

mod arguments;
mod artifacts;
mod builtin;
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
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod tool;
mod toolbox;
mod volume;
mod web;

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Context as _;
use bus::Request;
pub use documents::{READ_DOCUMENT, read_document};
use futures::StreamExt;
use guard::{Guards, Subject};
use kit::{
    outbox::Outbox,
    vault::{Holder, Vault},
};
use schemas::{
    Page, Problem,
    containment::Signal,
    policy::Setting,
    schedules::{FolderSurvey, SurveyFolder},
    secrets::{ListSecrets, SecretSlot, SetSecret},
    subject,
    tools::{
        CancelCalls, Catalogue, Execute, Execution, GetCatalogue, GetInstructions, Instructions, Preview, PreviewCall,
    },
};

pub use crate::artifacts::check_artifacts;
pub use crate::outside::{check_remote_agents, remote_agent_variables};
pub use crate::web::{check_web, web_variables};
use crate::{
    artifacts::Artifacts,
    cancel::InHand,
    files::Files,
    ledger::Receipts,
    membrane::{Membrane, Perimeter},
    outside::Outside,
    places::Places,
    store::Store,
};
pub use crate::{files::TENANTS_FOLDER, store::MIGRATIONS};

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
    let outside = Outside::start(&service, store.0, outbox, vault.clone(), artifacts.clone()).await?;
    let places = Places::new(&service, files, artifacts.clone(), &vault)?;
    let tools = Arc::new(Tools { service, places, outside, artifacts, vault, in_hand: InHand::default(), guards });

    let mut cancels = bus.listen::<CancelCalls>(subject::CANCEL_CALLS.into()).await?;
    bus.serve(&tools, Tools::get_catalogue).await?;
    bus.serve(&tools, Tools::get_instructions).await?;
    bus.serve(&tools, Tools::preview_call).await?;
    bus.serve(&tools, Tools::survey_folder).await?;
    bus.serve(&tools, Tools::execute).await?;
    bus.serve(&tools, Tools::list_secrets).await?;
    bus.serve(&tools, Tools::set_secret).await?;
    tools.artifacts.serve(&bus, tools.guards.clone()).await?;
    tokio::spawn(async move {
        while let Some((_, cancel)) = cancels.next().await {
            tools.in_hand.cancel(&cancel.calls);
        }
    });
    Ok(())
}

impl Tools {
    async fn get_catalogue(self: Arc<Self>, request: Request<GetCatalogue>) -> Result<Catalogue, Problem> {
        let mut catalogue = self.places.at(request.context.place()).await?.toolbox.catalogue();
        catalogue.tools.extend_from_slice(&self.outside.catalogue(&request.context.org).await?);
        Ok(catalogue)
    }

    async fn get_instructions(self: Arc<Self>, request: Request<GetInstructions>) -> Result<Instructions, Problem> {
        let there = self.places.at(request.context.place()).await?;
        instructions::load(&there.files, there.persona_file.as_deref()).await.map_err(Problem::internal)
    }

    async fn preview_call(self: Arc<Self>, request: Request<PreviewCall>) -> Result<Preview, Problem> {
        let PreviewCall { tool, arguments } = &request.body;
        let own = &self.places.at(request.context.place()).await?.toolbox;
        let outside = self.outside.toolbox(&request.context.org, tool, own.directory()).await?;
        Ok(outside.as_ref().unwrap_or(own).preview(tool, arguments, self.time_limit()).await)
    }

    async fn survey_folder(self: Arc<Self>, request: Request<SurveyFolder>) -> Result<FolderSurvey, Problem> {
        let (there, guard) =
            (self.places.at(request.context.place()).await?, self.guards.of(&request.context.org).await?);
        let SurveyFolder { path, setting } = request.body;
        let reached = guard.folders(&setting).filter(|(folder, _)| there.files.reaches(Some(&path), folder));
        let labels = reached.map(|(_, label)| label.clone()).collect();
        let stamps =
            survey::stamps(&there.files, path).await.map_err(|error| Problem::invalid(format!("{error:#}")))?;
        Ok(FolderSurvey { stamps, labels })
    }

    async fn execute(self: Arc<Self>, request: Request<Execute>) -> Result<Execution, Problem> {
        let Request { context, body: Execute { call }, abandoned, .. } = request;
        let (bus, held) = (&self.service.bus, self.in_hand.hold(&call.id));
        let there = self.places.at(context.place()).await?;
        let (guard, setting, tool) =
            (self.guards.of(&context.org).await?, Setting::of_call(&context, &call), call.tool.clone());
        let outside = self.outside.toolbox(&context.org, &tool, there.toolbox.directory()).await?;
        let reads = there.toolbox.find(&tool).map(|tool| tool.spec.reads).unwrap_or_default();
        let watches_errors = guard.watches(&setting, Signal::ErrorRate);
        let membrane = Membrane {
            ledger: &Receipts { bus, context: &context, guards: &self.guards, watches_errors },
            perimeter: &Perimeter::new(guard, setting.clone(), &call, reads, &there.files),
            screen: &screening::Patterns,
            toolbox: outside.as_ref().unwrap_or(&there.toolbox),
            artifacts: &self.artifacts,
            context: &context,
            instance: bus.instance(),
            time_limit: self.time_limit(),
            cancelled: &held.cancelled,
            abandoned: &abandoned,
        };
        let mut execution = pin!(membrane.execute(call));
        tokio::select! {
            biased;
            done = &mut execution => return done,
            _ = self.guards.halted(&context.org, &setting, Subject::Tool(&tool)) => held.cancelled.cancel(),
        }
        execution.await
    }

    async fn list_secrets(self: Arc<Self>, request: Request<ListSecrets>) -> Result<Page<SecretSlot>, Problem> {
        self.vault.of(&request.context).slots(self.personal_connections()).await.map(Page::whole)
    }

    async fn set_secret(self: Arc<Self>, request: Request<SetSecret>) -> Result<SecretSlot, Problem> {
        let SetSecret { name, secret } = &request.body;
        self.vault.of(&request.context).set("personal_secret", self.personal_connections(), name, secret.as_ref()).await
    }

    fn personal_connections(&self) -> Vec<&String> {
        self.service
            .config
            .connections
            .iter()
            .filter(|(_, connection)| connection.personal)
            .map(|(name, _)| name)
            .collect()
    }

    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.service.config.tools.timeout_seconds.get())
    }
}
