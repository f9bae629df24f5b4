//! The commands that use a running installation. All of them go through its HTTP API.

mod agents;
mod api;
mod approvals;
mod artifacts;
mod audit;
mod budgets;
mod chat;
mod configuration;
mod dashboard;
mod dead_letters;
mod describe;
mod effects;
mod evaluations;
mod events;
mod follow;
mod forks;
mod gateways;
mod grants;
mod graph;
mod groups;
mod inbox;
mod incidents;
pub(crate) mod invocation;
mod keyboard;
mod keys;
mod knowledge;
mod live;
mod mcp;
mod memories;
mod models;
mod need;
mod orgs;
mod outside;
mod own_secrets;
mod people;
mod place;
mod policy;
mod progress;
mod prompt;
mod questions;
mod receipts;
mod rules;
mod schedules;
pub(crate) mod screen;
mod search;
mod sessions;
mod setting;
mod skills;
mod switches;
pub(crate) mod table;
mod tasks;
mod text_file;
mod tools;
mod usage;

use std::{error::Error, process::ExitCode, str::FromStr};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemas::{
    gateways::Bot,
    groups::GroupKind,
    service::{Instance, QueueDepth},
};
use serde::Serialize;

use self::api::Api;
pub(crate) use self::{dashboard::sign_in_link, describe::count, place::base_url};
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
    /// See, add, edit, export and forget what agents remember
    #[command(alias = "memories")]
    Memory(memories::Args),
    /// Add documents to collections, and search them
    Knowledge(knowledge::Args),
    /// List and edit how people, projects and things are related
    Graph(graph::Args),
    /// List, add, review, promote and roll back skills
    Skills(skills::Args),
    /// Run an agent's or a skill's evaluation set, and keep its cases
    #[command(alias = "evaluations")]
    Eval(evaluations::Args),
    /// List the agents and the skills that the whole organisation has
    Catalogue(Format),
    /// Have prompts run by the clock or on a trigger, and read their runs
    Schedules(schedules::Args),
    /// Read your results, approvals, budget warnings and incidents
    Inbox(inbox::Args),
    /// List and pause chat bots, and link your account to one
    #[command(alias = "bots")]
    Gateways(gateways::Args),
    /// Add MCP servers and sign in to them, or be one
    Mcp(mcp::Args),
    /// Read and accept what servers and workers have changed in their tools
    ToolChanges(outside::ChangeArgs),
    /// List and remove the accounts that serve tools on the bus
    Workers(outside::WorkerArgs),
    /// Review the calls that wait for leave, and approve or deny them
    Approvals(approvals::Args),
    /// List and revoke standing leave
    Grants(grants::Args),
    /// List the configuration's rules, or revoke one that allows
    Rules(rules::Args),
    /// Save, explain and simulate policies
    #[command(alias = "policies")]
    Policy(policy::Args),
    /// Stop an organisation, an agent, a tool or a model, or let it work again
    #[command(alias = "kill-switch")]
    KillSwitches(switches::Args),
    /// Review what breakers have found, and close it
    Incidents(incidents::Args),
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
    /// Print the configuration in force, without secrets, or check a file
    Config(Actions<configuration::Action>),
    /// Check, push, stage, promote, compare and roll back agents
    Agents(agents::Args),
    /// Say whose key is in use, and what it allows
    Whoami(Format),
    /// List, add, invite, change and disable people and service accounts
    People(people::Args),
    /// List, add and change teams
    Teams(groups::Args),
    /// List, add and change workspaces
    Workspaces(groups::Args),
    /// List, make and revoke API keys
    Keys(keys::Args),
    /// List and found organisations, and set their quotas
    Orgs(orgs::Args),
    /// Store the organisation's own keys for models
    ProviderKeys(own_secrets::Args),
    /// Store your own secrets for connections
    Connections(own_secrets::Args),
    /// Search the log of administrative changes
    Audit(audit::Args),
    /// List sign-ins, and the attempts that failed
    SignIns(audit::Extent),
    /// List, export, prove and verify receipts, and keep their keys
    #[command(subcommand)]
    Receipts(receipts::Action),
}

// A command that lists something unless it is given an action. A doc comment would become its help.
#[derive(clap::Args)]
pub(crate) struct Actions<A: clap::Subcommand> {
    #[command(subcommand)]
    action: Option<A>,
    #[command(flatten)]
    format: Format,
}

// The same, where the bare noun also takes the filters of `list`.
#[derive(clap::Args)]
pub(crate) struct Filtered<A: clap::Subcommand, F: clap::Args> {
    #[command(subcommand)]
    action: Option<A>,
    #[command(flatten)]
    filter: F,
    #[command(flatten)]
    format: Format,
}

impl<A: clap::Subcommand, F: clap::Args + Default + PartialEq> Filtered<A, F> {
    /// Filters are refused before another action, which would ignore them.
    fn or_list(self, list: fn(F) -> A) -> Result<(A, Format)> {
        let Self { action, filter, format } = self;
        let Some(action) = action else { return Ok((list(filter), format)) };
        ensure!(filter == F::default(), "filters go after `list`, and no other action takes them");
        Ok((action, format))
    }
}

pub(crate) async fn run(command: Command, target: &Target) -> Result<ExitCode> {
    let api = || Api::new(target);
    match command {
        Command::Run(args) => return prompt::run(args, &api()?).await,
        Command::Chat(args) => return chat::run(args, &api()?).await,
        Command::Tasks(args) => return tasks::run(args, &api()?).await,
        Command::Receipts(action) => return receipts::run(action, target).await,
        Command::Dashboard(format) => dashboard::run(format, &api()?).await?,
        Command::Sessions(args) => return sessions::run(args, &api()?).await,
        Command::Artifacts(args) => artifacts::run(args, &api()?).await?,
        Command::Memory(args) => memories::run(args, target).await?,
        Command::Knowledge(args) => return knowledge::run(args, &api()?).await,
        Command::Graph(args) => graph::run(args, &api()?).await?,
        Command::Skills(args) => skills::run(args, &api()?).await?,
        Command::Eval(args) => return evaluations::run(args, &api()?).await,
        Command::Catalogue(format) => skills::catalogue(format, &api()?).await?,
        Command::Schedules(args) => return schedules::run(args, &api()?).await,
        Command::Inbox(args) => inbox::run(args, &api()?).await?,
        Command::Mcp(args) => mcp::run(args, &api()?).await?,
        Command::ToolChanges(args) => outside::changes(args, &api()?).await?,
        Command::Workers(args) => outside::workers(args, &api()?).await?,
        Command::Gateways(args) => gateways::run(args, target).await?,
        Command::Approvals(args) => approvals::run(args, &api()?).await?,
        Command::Grants(args) => grants::run(args, &api()?).await?,
        Command::Rules(args) => rules::run(args, &api()?).await?,
        Command::Policy(args) => policy::run(args, &api()?).await?,
        Command::KillSwitches(args) => switches::run(args, &api()?).await?,
        Command::Incidents(args) => incidents::run(args, &api()?).await?,
        Command::Config(args) => configuration::run(args, target).await?,
        Command::Questions(args) => questions::run(args, &api()?).await?,
        Command::Effects(args) => effects::run(args, &api()?).await?,
        Command::DeadLetters(args) => dead_letters::run(args, &api()?).await?,
        Command::Usage(args) => usage::run(args, &api()?).await?,
        Command::Budgets(args) => budgets::run(args, &api()?).await?,
        Command::Agents(args) => return agents::run(args, target).await,
        Command::Whoami(format) => people::whoami(format, &api()?).await?,
        Command::People(args) => people::run(args, &api()?).await?,
        Command::Teams(args) => groups::run(GroupKind::Team, args, &api()?).await?,
        Command::Workspaces(args) => groups::run(GroupKind::Workspace, args, &api()?).await?,
        Command::Keys(args) => keys::run(args, &api()?).await?,
        Command::Orgs(args) => orgs::run(args, &api()?).await?,
        Command::ProviderKeys(args) => own_secrets::run("/v1/provider-keys", args, &api()?).await?,
        Command::Connections(args) => own_secrets::run("/v1/secrets", args, &api()?).await?,
        Command::Audit(args) => audit::search(args, &api()?).await?,
        Command::SignIns(extent) => audit::sign_ins(extent, &api()?).await?,
        Command::Tools(format) => tools::list(format, &api()?).await?,
        Command::Models(format) => models::list(format, &api()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The live processes, as the gateway sees them.
pub(crate) async fn remote_status(target: &Target) -> Result<Vec<Instance>> {
    Api::new(target)?.list("/v1/status", &[], None).await
}

pub(crate) async fn all_bots(target: &Target) -> Result<Vec<Bot>> {
    Api::new(target)?.list("/v1/gateways", &[("everywhere", Some("true".into()))], None).await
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

/// Parses one of the wire's enums, and lets `--help` and errors list its names.
fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.to_lowercase().parse::<T>())
}
