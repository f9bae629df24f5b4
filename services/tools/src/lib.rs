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
mod store;
#[cfg(test)]
mod tests;
mod tool;
mod toolbox;
mod volume;
mod web;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use bus::Request;
use futures::StreamExt;
use schemas::{
    OrgId, Problem, subject,
    tools::{
        CancelCalls, Catalogue, Execute, Execution, GetCatalogue, GetInstructions, Instructions, Preview, PreviewCall,
    },
};

pub use crate::artifacts::check_artifacts;
pub use crate::web::{
    check_web,
    reader::{READ_DOCUMENT, read_document},
    web_variables,
};
use crate::{
    artifacts::Artifacts, builtin::Dependencies, cancel::InHand, files::Files, ledger::Receipts, membrane::Membrane,
    store::Store, toolbox::Toolbox,
};

struct Tools {
    service: kit::Service,
    /// The `default` organisation's. No other has roots.
    files: Files,
    artifacts: Artifacts,
    with_files: Toolbox,
    without_files: Toolbox,
    in_hand: InHand,
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let files = Files::open(&service.config, service.data_dir())?;
    let store = Store(service.database(store::MIGRATIONS).await?);
    if service.is_clustered() {
        volume::join(&store, files.roots(), service.config.tools.replaces_volume.as_deref()).await?;
    }
    if let Some(path) = service.config.agent.persona_file.clone() {
        let unusable = format!("cannot read `agent.persona_file`, {}", path.display());
        files.look(move |visit| visit.read_configured(&path).map(drop)).await.context(unusable)?;
    }
    let bus = service.bus.clone();
    let artifacts = Artifacts::open(&service, store.clone())?;
    let runner = exec::Runner::new(&service.config, service.data_dir(), &files);
    let web = web::Web::new(&service.config)?;
    let dependencies = Dependencies {
        runner,
        web,
        files: files.clone(),
        artifacts: artifacts.clone(),
        questions: service.config.questions,
        has_subagents: service.config.limits.subagent_depth > 0,
    };
    let with_files = builtin::toolbox(&dependencies)?;
    let tools = Arc::new(Tools {
        service,
        files,
        artifacts,
        with_files,
        without_files: Toolbox::default(),
        in_hand: InHand::default(),
    });

    let mut cancels = bus.listen::<CancelCalls>(subject::CANCEL_CALLS.into()).await?;
    bus.serve(&tools, Tools::get_catalogue).await?;
    bus.serve(&tools, Tools::get_instructions).await?;
    bus.serve(&tools, Tools::preview_call).await?;
    bus.serve(&tools, Tools::execute).await?;
    tools.artifacts.serve(&bus).await?;
    tokio::spawn(async move {
        while let Some((_, cancel)) = cancels.next().await {
            tools.in_hand.cancel(&cancel.calls);
        }
    });
    Ok(())
}

impl Tools {
    async fn get_catalogue(self: Arc<Self>, request: Request<GetCatalogue>) -> Result<Catalogue, Problem> {
        Ok(self.toolbox(&request.context.org).catalogue())
    }

    async fn get_instructions(self: Arc<Self>, request: Request<GetInstructions>) -> Result<Instructions, Problem> {
        if !has_roots(&request.context.org) {
            return Ok(Instructions::default());
        }
        let persona_file = self.service.config.agent.persona_file.as_deref();
        instructions::load(&self.files, persona_file).await.map_err(Problem::internal)
    }

    async fn preview_call(self: Arc<Self>, request: Request<PreviewCall>) -> Result<Preview, Problem> {
        let PreviewCall { tool, arguments } = &request.body;
        Ok(self.toolbox(&request.context.org).preview(tool, arguments, self.time_limit()).await)
    }

    async fn execute(self: Arc<Self>, request: Request<Execute>) -> Result<Execution, Problem> {
        let Request { context, body: Execute { call }, abandoned, .. } = request;
        let (bus, held) = (&self.service.bus, self.in_hand.hold(&call.id));
        let membrane = Membrane {
            ledger: &Receipts { bus, context: &context },
            toolbox: self.toolbox(&context.org),
            artifacts: &self.artifacts,
            context: &context,
            instance: bus.instance(),
            time_limit: self.time_limit(),
            cancelled: &held.cancelled,
            abandoned: &abandoned,
        };
        membrane.execute(call).await
    }

    fn toolbox(&self, org: &OrgId) -> &Toolbox {
        if has_roots(org) { &self.with_files } else { &self.without_files }
    }

    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.service.config.tools.timeout_seconds.get())
    }
}

fn has_roots(org: &OrgId) -> bool {
    *org == OrgId::default()
}
