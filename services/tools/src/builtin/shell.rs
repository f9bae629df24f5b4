//! Runs a command in the sandbox, with the roots writable.

use std::time::Duration;

use anyhow::ensure;
use sandbox::Mount;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::{FileReach, Outlet},
    tools::Escalation,
};
use serde::Deserialize;

use crate::{
    exec::{Runner, destructive},
    files::Files,
    membrane::AdmittedCall,
    tool::{Plan, Tool},
};

/// Linux refuses an argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;

pub(super) struct Shell {
    pub(super) runner: Runner,
    pub(super) files: Files,
    pub(super) bus: Option<bus::Bus>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    command: String,
    /// Ask for network access
    #[serde(default)]
    network: bool,
    /// Puts its files in /tmp/skill
    skill: Option<String>,
}

impl Arguments {
    fn check(&self) -> anyhow::Result<()> {
        let command = &self.command;
        ensure!(!command.trim().is_empty(), "`command` is empty");
        ensure!(!command.contains('\0'), "`command` cannot hold a NUL character");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "`command` is longer than {} KiB; write it to a file, and run that",
            MAX_COMMAND_BYTES >> 10
        );
        Ok(())
    }
}

impl Tool for Shell {
    type Arguments = Arguments;
    const NAME: &str = "shell";
    const DESCRIPTION: &str = "Run a shell command in the workspace, offline. Only changes to the workspace last.";
    const TIER: Tier = Tier::Exec;
    const IDEMPOTENT: bool = false;
    const READS: FileReach = FileReach::Roots;

    fn sends(&self) -> Outlet {
        Outlet::Network
    }

    fn escalations(&self) -> Vec<Escalation> {
        let online = Escalation {
            argument: "network".into(),
            pattern: "true".into(),
            tier: Tier::Destructive,
            reason: "can reach the network, and send the workspace's files anywhere".into(),
        };
        [online].into_iter().chain(destructive::escalations(&self.files)).collect()
    }

    fn withheld_argument(&self) -> Option<&str> {
        self.runner.network_agents().is_empty().then_some("network")
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(self.runner.call_time())
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        arguments.check()?;
        let how = if arguments.network { " with network access" } else { "" };
        let skill =
            arguments.skill.as_ref().map(|name| format!(", with the files of the skill {name}")).unwrap_or_default();
        Ok(format!("Run{how}{skill}: {}", arguments.command).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        arguments.check()?;
        for agent in call.agents() {
            ensure!(
                !arguments.network || self.runner.network_agents().contains(agent),
                "the agent {agent:?} may not use the network, since `sandbox.network_agents` does not list it"
            );
        }
        let mut job = self.runner.job(&[self.runner.shell(), "-c", "--", &arguments.command]);
        job.mounts.extend(self.files.roots().iter().map(Mount::writable));
        job.mounts.extend(self.files.skill_folders()?.into_iter().map(Mount::read_only));
        job.network = arguments.network;
        if let Some(name) = arguments.skill {
            super::skills::equip(self.bus.as_ref(), call, name, &mut job).await?;
        }
        job.directory = self.files.roots()[0].clone();
        Ok(self.runner.run(call, job).await?.0)
    }
}
