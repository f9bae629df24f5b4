//! The commands that use a running installation. All of them go through its HTTP API.

mod api;
mod approvals;
mod artifacts;
mod audit;
mod budgets;
mod catalogue;
mod chat;
mod configuration;
mod dashboard;
mod dead_letters;
mod describe;
mod effects;
mod events;
mod follow;
mod forks;
mod grants;
pub(crate) mod invocation;
mod keyboard;
mod live;
mod models;
mod need;
mod place;
mod progress;
mod prompt;
mod questions;
mod rules;
mod screen;
mod sessions;
mod table;
mod tasks;
mod usage;

use std::{error::Error, process::ExitCode, str::FromStr};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemas::service::{Instance, QueueDepth};
use serde::Serialize;

use self::api::Api;
pub(crate) use self::{dashboard::sign_in_link, place::base_url};
use crate::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run one task and print its answer
    Run(prompt::Args),
    /// Hold a conversation
    Chat(chat::Args),
    /// Print a link that signs one browser in to the dashboard
    Dashboard(Format),
    /// List, show and cancel tasks
    Tasks(tasks::Args),
    /// List, read, fork, retry and export conversations
    Sessions(sessions::Args),
    /// List, download and erase the files that tasks hold
    Artifacts(artifacts::Args),
    /// Review the calls that wait for leave, and approve or deny them
    Approvals(approvals::Args),
    /// List and revoke standing leave
    Grants(grants::Args),
    /// List the configuration's rules, or revoke one that allows
    Rules(rules::Args),
    /// Read and answer what agents have asked
    Questions(questions::Args),
    /// Review the calls whose outcome is unknown, and resolve them
    Effects(effects::Args),
    /// Read, replay and discard the messages that kept failing
    DeadLetters(dead_letters::Args),
    /// Show what model calls used and cost, by day, model, agent and person
    Usage(usage::Args),
    /// List, set and remove limits on what model calls may spend
    Budgets(budgets::Args),
    /// List the tools that agents can call
    Tools(Format),
    /// List the models, with their tiers and health
    Models(Format),
    /// Print the configuration in force, without secrets
    Config(Format),
    /// List, export and verify receipts
    #[command(subcommand)]
    Receipts(audit::Action),
}

pub(crate) async fn run(command: Command, target: &Target) -> Result<ExitCode> {
    let api = || Api::new(target);
    match command {
        Command::Run(args) => return prompt::run(args, &api()?).await,
        Command::Chat(args) => return chat::run(args, &api()?).await,
        Command::Tasks(args) => return tasks::run(args, &api()?).await,
        Command::Receipts(action) => return audit::run(action, target).await,
        Command::Dashboard(format) => dashboard::run(format, &api()?).await?,
        Command::Sessions(args) => return sessions::run(args, &api()?).await,
        Command::Artifacts(args) => artifacts::run(args, &api()?).await?,
        Command::Approvals(args) => approvals::run(args, &api()?).await?,
        Command::Grants(args) => grants::run(args, &api()?).await?,
        Command::Rules(args) => rules::run(args, &api()?).await?,
        Command::Config(format) => configuration::show(format, &api()?).await?,
        Command::Questions(args) => questions::run(args, &api()?).await?,
        Command::Effects(args) => effects::run(args, &api()?).await?,
        Command::DeadLetters(args) => dead_letters::run(args, &api()?).await?,
        Command::Usage(args) => usage::run(args, &api()?).await?,
        Command::Budgets(args) => budgets::run(args, &api()?).await?,
        Command::Tools(format) => catalogue::list(format, &api()?).await?,
        Command::Models(format) => models::list(format, &api()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The live processes, as the gateway sees them.
pub(crate) async fn remote_status(target: &Target) -> Result<Vec<Instance>> {
    Api::new(target)?.list("/v1/status", &[], None).await
}

pub(crate) async fn queue_depths(target: &Target) -> Result<Vec<QueueDepth>> {
    Api::new(target)?.list("/v1/queues", &[], None).await
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Format {
    fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { screen::print_json(value) } else { Ok(screen::print(&text())?) }
    }
}

/// A bare noun lists. Its filters are refused before another action, which would ignore them.
fn or_list<A, F: Default + PartialEq>(action: Option<A>, filter: F, list: fn(F) -> A) -> Result<A> {
    let Some(action) = action else { return Ok(list(filter)) };
    ensure!(filter == F::default(), "filters go after `list`, and no other action takes them");
    Ok(action)
}

/// Parses one of the wire's enums, and lets `--help` and errors list its names.
fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.to_lowercase().parse::<T>())
}
