//! Tools that others provide. Their definitions are kept here, so the catalogue waits for no server.

mod a2a;
mod mcp;
pub(crate) mod pins;
pub(crate) mod workers;

use std::{future::ready, sync::Arc, time::Duration};

use anyhow::anyhow;
use bus::{Bus, Request};
use jsonschema::Validator;
use kit::{cache::Cache, outbox::Outbox, vault::Vault};
use schemas::{
    Context, Digest, Problem,
    call::ToolOutput,
    outside::{GetOutsideTool, MCP, WORKER, is_outside},
    tools::ToolSpec,
};
use serde_json::Value;

pub use self::a2a::{check_remote_agents, remote_agent_variables};
use crate::{
    arguments,
    artifacts::Artifacts,
    membrane::AdmittedCall,
    store::Store,
    tool::{Doubt, Park, Plan},
    toolbox::{AnyTool, Toolbox, Work},
};

/// After this, the schema of a tool that is no longer called takes no memory.
const SCHEMA_LIFETIME: Duration = Duration::from_mins(10);
/// Covers a restart of another service.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Outside {
    bus: Bus,
    store: Store,
    outbox: Outbox,
    vault: Vault,
    artifacts: Artifacts,
    agents: Vec<a2a::RemoteAgent>,
    question_seconds: u64,
    /// Compiled, each under the digest of its text.
    schemas: Cache<Digest, Validator>,
}

impl Outside {
    pub(crate) fn new(
        service: &kit::Service,
        store: Store,
        outbox: Outbox,
        vault: Vault,
        artifacts: Artifacts,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            bus: service.bus.clone(),
            store,
            outbox,
            vault,
            artifacts,
            agents: a2a::remote_agents(&service.config)?,
            question_seconds: service.config.questions.expire_seconds.get(),
            schemas: Cache::new(SCHEMA_LIFETIME),
        })
    }

    pub(crate) async fn catalogue(&self, context: &Context) -> Result<Vec<ToolSpec>, Problem> {
        let agents = self.agents.iter().filter(|agent| agent.org == context.org).map(|agent| agent.spec.clone());
        Ok(agents.chain(self.store.pins(context).accepted(None).await?).collect())
    }

    /// With its place among the remote agents, if it is one.
    async fn find(&self, context: &Context, name: &str) -> Result<Option<(ToolSpec, Option<usize>)>, Problem> {
        match self.agents.iter().position(|agent| agent.org == context.org && agent.spec.name == name) {
            Some(at) => Ok(Some((self.agents[at].spec.clone(), Some(at)))),
            // No tool has such a name, and PostgreSQL refuses to look for one.
            None if name.contains('\0') => Ok(None),
            None => Ok(self.store.pins(context).accepted(Some(name)).await?.pop().map(|spec| (spec, None))),
        }
    }

    /// A toolbox with that tool alone, if it is an outside one that the organisation has.
    pub(crate) async fn toolbox(
        self: &Arc<Self>,
        context: &Context,
        name: &str,
        directory: &str,
    ) -> Result<Option<Toolbox>, Problem> {
        if !is_outside(name) {
            return Ok(None);
        }
        let Some((spec, agent)) = self.find(context, name).await? else { return Ok(None) };
        let time_limit = agent.map(|at| self.agents[at].time_limit);
        let compile = || ready(pins::compile(&spec));
        let schema = self.schemas.get(&Digest::of(spec.parameters.to_string()), compile).await?;
        let mut toolbox = Toolbox::new(directory.into());
        let tool = Provided { outside: self.clone(), spec: spec.clone(), agent };
        toolbox.add(spec, schema, time_limit, Box::new(tool));
        Ok(Some(toolbox))
    }
}

pub(crate) async fn get(outside: Arc<Outside>, request: Request<GetOutsideTool>) -> Result<Option<ToolSpec>, Problem> {
    Ok(outside.find(&request.context, &request.body.name).await?.map(|(spec, _)| spec))
}

struct Provided {
    outside: Arc<Outside>,
    spec: ToolSpec,
    /// Its place among the remote agents, if it is one.
    agent: Option<usize>,
}

impl AnyTool for Provided {
    fn preview<'a>(&'a self, schema: &'a Validator, arguments: &'a Value) -> Work<'a, Plan> {
        let checked = arguments::parse::<Value>(schema, arguments);
        Box::pin(async move { Ok(format!("Call {} with {}", self.spec.name, checked?).into()) })
    }

    fn run<'a>(&'a self, schema: &'a Validator, call: &'a AdmittedCall, arguments: &'a Value) -> Work<'a, ToolOutput> {
        Box::pin(async move {
            let (Self { outside, spec, agent }, arguments) = (self, arguments::parse(schema, arguments)?);
            let outcome = match agent {
                Some(at) => outside.ask_agent(&outside.agents[*at], call, arguments).await,
                None if spec.name.starts_with(MCP) => {
                    unless_stopped(call, outside.call_server(spec, call, arguments)).await
                }
                None if spec.name.starts_with(WORKER) => {
                    unless_stopped(call, outside.call_worker(spec, call, arguments)).await
                }
                None => Err(anyhow!("this release cannot call {}", spec.name)),
            };
            outcome.map_err(|error| match error.downcast_ref::<Doubt>() {
                // It would be made again, and run out of time again.
                Some(doubt) if spec.idempotent && call.stop().is_cancelled() => anyhow!("{doubt}"),
                None if call.attempt() > 1 && !error.is::<Park>() => {
                    error.context("an earlier attempt may have taken effect")
                }
                _ => error,
            })
        })
    }
}

async fn unless_stopped<T>(call: &AdmittedCall, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    call.stop().run_until_cancelled(work).await.unwrap_or_else(|| Err(Doubt("no result had come".into()).into()))
}

impl Outside {
    /// The result of another's tool, with its files as artifacts.
    async fn output(
        &self,
        call: &AdmittedCall,
        text: String,
        is_error: bool,
        files: Vec<schemas::mcp::NamedBytes>,
    ) -> ToolOutput {
        let mut output = ToolOutput { is_error, ..ToolOutput::untrusted(text) };
        for file in files {
            match self.artifacts.save(call, &file.name, file.content).await {
                Ok(artifact) => output.artifacts.push(artifact),
                Err(problem) => crate::output::add_note(&mut output.text, &format!("a file was not kept: {problem}")),
            }
        }
        output
    }
}
