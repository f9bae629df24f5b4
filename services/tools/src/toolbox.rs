//! The tools that one organisation or workspace is offered.

use std::{future::Future, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use futures::{FutureExt, future::BoxFuture};
use jsonschema::Validator;
use schemas::{
    call::ToolOutput,
    text,
    tools::{Catalogue, Preview, ToolSpec},
};
use serde_json::Value;

use crate::{
    arguments,
    membrane::AdmittedCall,
    output,
    tool::{Ending, Park, Plan, Tool},
};

const MAX_SUMMARY_BYTES: usize = 1000;

pub(crate) struct Toolbox {
    /// Where relative paths start.
    directory: String,
    tools: Vec<Registered>,
}

pub(crate) struct Registered {
    pub(crate) spec: ToolSpec,
    pub(crate) time_limit: Option<Duration>,
    schema: Arc<Validator>,
    tool: Box<dyn AnyTool>,
}

impl Toolbox {
    pub(crate) fn new(directory: String) -> Self {
        Self { directory, tools: Vec::new() }
    }

    pub(crate) fn register<T: Tool>(&mut self, tool: T) -> anyhow::Result<()> {
        ensure!(self.find(T::NAME).is_err(), "two tools are named {}", T::NAME);
        let mut parameters = arguments::schema_of::<T::Arguments>();
        if let Some((name, offered)) = tool.withheld_argument().zip(parameters.get_mut("properties")) {
            offered.as_object_mut().map(|offered| offered.remove(name));
        }
        let spec = ToolSpec {
            name: T::NAME.into(),
            version: T::VERSION,
            description: tool.description(),
            tier: T::TIER,
            parameters,
            idempotent: T::IDEMPOTENT,
            escalations: tool.escalations(),
            reads: T::READS,
            sends: tool.sends(),
        };
        let schema = jsonschema::validator_for(&spec.parameters)?;
        self.add(spec, Arc::new(schema), tool.time_limit(), Box::new(tool));
        Ok(())
    }

    pub(crate) fn add(
        &mut self,
        spec: ToolSpec,
        schema: Arc<Validator>,
        time_limit: Option<Duration>,
        tool: Box<dyn AnyTool>,
    ) {
        self.tools.push(Registered { spec, time_limit, schema, tool });
    }

    pub(crate) fn directory(&self) -> &str {
        &self.directory
    }

    pub(crate) fn catalogue(&self) -> Catalogue {
        let tools = self.tools.iter().map(|tool| tool.spec.clone()).collect();
        Catalogue { tools, directory: self.directory.clone() }
    }

    pub(crate) fn find(&self, name: &str) -> anyhow::Result<&Registered> {
        self.tools.iter().find(|tool| tool.spec.name == name).ok_or_else(|| {
            let known: Vec<_> = self.tools.iter().map(|tool| tool.spec.name.as_str()).collect();
            anyhow!("there is no tool named {:?}; the tools are [{}]", text::preview(name, 100), known.join(", "))
        })
    }

    pub(crate) async fn preview(&self, name: &str, arguments: &Value, limit: Duration) -> Preview {
        let plan = async {
            let Registered { schema, tool, .. } = self.find(name)?;
            let planned = tokio::time::timeout(limit, surviving_panics(tool.preview(schema, arguments))).await;
            planned.map_err(|_| anyhow!("checking the call took more than {limit:?}"))?
        };
        match plan.await {
            Ok(Plan { summary, diff }) => {
                Preview::Valid { summary: output::one_line(&text::preview(&summary, MAX_SUMMARY_BYTES)), diff }
            }
            Err(error) => Preview::Invalid { reason: failure(&error).text },
        }
    }
}

impl Registered {
    pub(crate) async fn run(&self, call: &AdmittedCall, arguments: &Value) -> Ending {
        let ran = surviving_panics(self.tool.run(&self.schema, call, arguments)).await;
        let ending = ran.map(Ending::Output).or_else(|error| error.downcast().map(Ending::Doubt));
        let ending = ending.or_else(|error| -> anyhow::Result<_> {
            let Park(inquiry) = error.downcast()?;
            inquiry.validate()?;
            Ok(Ending::Question(inquiry))
        });
        ending.unwrap_or_else(|error| Ending::Output(ToolOutput::error(format!("{error:#}"))))
    }
}

pub(crate) fn failure(error: &anyhow::Error) -> ToolOutput {
    output::bounded(ToolOutput::error(format!("{error:#}")))
}

async fn surviving_panics<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(anyhow!("the tool panicked, and may have done part of its work")))
}

pub(crate) type Work<'a, T> = BoxFuture<'a, anyhow::Result<T>>;

/// A [`Tool`] with its argument type erased.
pub(crate) trait AnyTool: Send + Sync {
    fn preview<'a>(&'a self, schema: &'a Validator, arguments: &'a Value) -> Work<'a, Plan>;
    fn run<'a>(&'a self, schema: &'a Validator, call: &'a AdmittedCall, arguments: &'a Value) -> Work<'a, ToolOutput>;
}

impl<T: Tool> AnyTool for T {
    fn preview<'a>(&'a self, schema: &'a Validator, arguments: &'a Value) -> Work<'a, Plan> {
        Box::pin(async move { Tool::preview(self, arguments::parse(schema, arguments)?).await })
    }

    fn run<'a>(&'a self, schema: &'a Validator, call: &'a AdmittedCall, arguments: &'a Value) -> Work<'a, ToolOutput> {
        Box::pin(async move { Tool::run(self, call, arguments::parse(schema, arguments)?).await })
    }
}
