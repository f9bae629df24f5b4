//! Runs Lua, which can compute and do nothing else.

use anyhow::Context as _;
use sandbox::lua::{Interpreter, Ran};
use schemars::JsonSchema;
use schemas::call::{Tier, ToolOutput};
use serde::Deserialize;

use crate::{
    membrane::AdmittedCall,
    output::add_note,
    tool::{Plan, Tool},
};

#[derive(Default)]
pub(super) struct RunLua(Interpreter);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    code: String,
}

impl Tool for RunLua {
    type Arguments = Arguments;
    const NAME: &str = "run_lua";
    const DESCRIPTION: &str = "Calculate with Lua 5.4 (no os or io). Gives what it prints or returns.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        Ok(format!("Calculate in Lua: {}", arguments.code).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let ran = call.stop().run_until_cancelled(self.0.run(&arguments.code)).await;
        let Ran { printed: mut text, failure, layers } = ran.context("the script was stopped")??;
        match &failure {
            Some(failure) => text.insert_str(0, &format!("[{failure}]\n")),
            None if text.is_empty() => add_note(&mut text, "It printed and returned nothing."),
            None => {}
        }
        let confinement = layers.iter().map(ToString::to_string).collect();
        Ok(ToolOutput { is_error: failure.is_some(), confinement, ..ToolOutput::untrusted(text) })
    }
}
