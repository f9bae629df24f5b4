//! Which tools a task has, and finding the one that a call names, to preview it or to take it through the membrane.

use std::{pin::pin, sync::Arc, time::Duration};

use bus::Request;
use guard::Subject;
use schemas::{
    Problem,
    containment::Signal,
    policy::Setting,
    tools::{Catalogue, Execute, Execution, GetCatalogue, Preview, PreviewCall},
};

use crate::{
    Tools,
    ledger::Receipts,
    membrane::{Membrane, Perimeter},
    screening,
};

pub(crate) async fn get_catalogue(tools: Arc<Tools>, request: Request<GetCatalogue>) -> Result<Catalogue, Problem> {
    let mut catalogue = tools.places.at(request.context.place()).await?.toolbox.catalogue();
    catalogue.tools.extend(tools.outside.catalogue(&request.context).await?);
    Ok(catalogue)
}

pub(crate) async fn preview(tools: Arc<Tools>, request: Request<PreviewCall>) -> Result<Preview, Problem> {
    let PreviewCall { tool, arguments } = &request.body;
    let own = &tools.places.at(request.context.place()).await?.toolbox;
    let outside = tools.outside.toolbox(&request.context, tool, own.directory()).await?;
    Ok(outside.as_ref().unwrap_or(own).preview(tool, arguments, tools.time_limit()).await)
}

pub(crate) async fn execute(tools: Arc<Tools>, request: Request<Execute>) -> Result<Execution, Problem> {
    let Request { context, body: Execute { call }, abandoned, .. } = request;
    let (bus, held) = (&tools.service.bus, tools.in_hand.hold(&call.id));
    let there = tools.places.at(context.place()).await?;
    let guard = tools.guards.of(&context.org).await?;
    let (setting, tool) = (Setting::of_call(&context, &call), call.tool.clone());
    let outside = tools.outside.toolbox(&context, &tool, there.toolbox.directory()).await?;
    let toolbox = outside.as_ref().unwrap_or(&there.toolbox);
    let reads = toolbox.find(&tool).map(|tool| tool.spec.reads).unwrap_or_default();
    let watches_errors = guard.watches(&setting, Signal::ErrorRate);
    let membrane = Membrane {
        ledger: &Receipts { bus, context: &context, guards: &tools.guards, watches_errors },
        perimeter: &Perimeter::new(guard, setting.clone(), &call, reads, &there.files),
        screen: &screening::Patterns,
        toolbox,
        artifacts: &tools.artifacts,
        context: &context,
        instance: bus.instance(),
        time_limit: tools.time_limit(),
        cancelled: &held.cancelled,
        abandoned: &abandoned,
    };
    let mut execution = pin!(membrane.execute(call));
    tokio::select! {
        biased;
        done = &mut execution => return done,
        _ = tools.guards.halted(&context.org, &setting, Subject::Tool(&tool)) => held.cancelled.cancel(),
    }
    execution.await
}

impl Tools {
    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.service.config.tools.timeout_seconds.get())
    }
}
