//! Obtains leave to start subagents. `session` starts them, and their answers take the place of this result.

use schemas::{
    call::{Tier, ToolOutput},
    delegation::{self, TaskRef},
};

use crate::{
    membrane::AdmittedCall,
    tool::{Plan, Tool},
};

pub(super) struct Delegate;

impl Tool for Delegate {
    type Arguments = delegation::Delegate;
    const NAME: &str = delegation::TOOL;
    const DESCRIPTION: &str = "Give separable work to subagents that run side by side, and wait for their answers. \
                               They share what is left of your limits.";
    // Each call that a subagent makes passes the gate for itself.
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, arguments: Self::Arguments) -> anyhow::Result<Plan> {
        arguments.validate()?;
        Ok(format!("Delegate: {}", arguments.briefs.join(" | ")).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Self::Arguments) -> anyhow::Result<ToolOutput> {
        arguments.validate()?;
        let child = |at| TaskRef::of_child(&call.context().org, call.id(), at).task_id.to_string();
        let children: Vec<_> = (0..arguments.briefs.len()).map(child).collect();
        Ok(ToolOutput::report(format!("These subagents may start: {}", children.join(", "))))
    }
}
