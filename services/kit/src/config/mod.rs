//! The configuration file. Every key has a default, and an unknown key is an error.

macro_rules! positive {
    ($number:literal) => {
        const { std::num::NonZero::new($number).unwrap() }
    };
}

mod artifacts;
mod automation;
mod budgets;
mod gateways;
mod governance;
mod http;
mod interop;
mod load;
mod memory;
mod model;
mod oidc;
mod sandbox;
mod secret;
mod stored;
mod telemetry;
mod web;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
};

pub use artifacts::{ArtifactStore, Artifacts};
pub use automation::{MailSecurity, Mailbox, Scheduler, Skills, Smtp};
pub use budgets::Budget;
pub use gateways::{ChatGateway, ChatSettings};
pub use governance::{Authority, Receipts};
pub use http::{Http, PublicUrl};
pub use interop::{A2aAgent, McpExport, McpServer};
pub use memory::{GraphStore, Memory, MemoryStore, VectorStore, WatchedFolder};
pub use model::{Effort, Model, Price, Provider, Routing};
pub use oidc::Oidc;
pub use sandbox::{Layer, Sandbox};
use schemas::{BudgetId, call::Tier, context::Place, partition::Partitions, permissions::Approver, receipts::Decision};
pub use secret::{checked_key, read_secret};
use serde::{Deserialize, Serialize};
pub use stored::{SecretPlace, StoredSecrets, variable};
pub use telemetry::Telemetry;
pub use web::{Auth, Connection, Search, SearchProvider, Web};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub models: BTreeMap<String, Model>,
    pub routing: Routing,
    pub agent: Agent,
    pub tools: Tools,
    pub sandbox: Sandbox,
    pub web: Web,
    pub connections: BTreeMap<String, Connection>,
    pub artifacts: Artifacts,
    pub rules: Vec<Rule>,
    pub authority: Option<Authority>,
    pub receipts: Receipts,
    pub approvals: Approvals,
    pub questions: Questions,
    pub limits: Limits,
    pub budgets: BTreeMap<BudgetId, Budget>,
    pub memory: Memory,
    pub skills: Skills,
    pub scheduler: Scheduler,
    pub smtp: Option<Smtp>,
    pub mailboxes: BTreeMap<String, Mailbox>,
    pub gateways: Vec<ChatGateway>,
    pub mcp_servers: Vec<McpServer>,
    pub mcp_export: McpExport,
    pub a2a_agents: Vec<A2aAgent>,
    pub http: Http,
    pub oidc: BTreeMap<String, Oidc>,
    pub telemetry: Telemetry,
    /// The file that this was read from.
    #[serde(skip)]
    pub source: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// Read in place of the first root's `SOUL.md`.
    pub persona_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    /// Absolute and not empty, once loaded.
    pub roots: Vec<PathBuf>,
    /// In a cluster, the id of the volume whose place these roots take.
    pub replaces_volume: Option<String>,
    pub timeout_seconds: NonZeroU64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A tool's name, or a glob over names.
    pub tool: String,
    pub decision: Decision,
    /// The highest tier that an `allow` covers. By default, anything short of `destructive`.
    pub up_to: Option<Tier>,
    /// Whom an `ask` puts the call to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approver>,
    /// How many different people must approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_than_requester: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    pub expire_seconds: NonZeroU64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Questions {
    pub expire_seconds: NonZeroU64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub tasks_per_minute: NonZeroU32,
    pub concurrent_tasks: NonZeroU32,
    pub queued_tasks: NonZeroU32,
    pub queued_megabytes: NonZeroU32,
    /// Requests of one organisation that one gateway holds open for their tasks.
    pub waiting_requests: NonZeroU32,
    pub log_megabytes: Option<NonZeroU32>,
    pub log_partitions: Partitions,
    pub min_free_disk_megabytes: u32,
    pub model_calls_per_task: NonZeroU32,
    pub tokens_per_task: NonZeroU64,
    /// Time spent parked does not count.
    pub work_seconds_per_task: NonZeroU64,
    /// How often a call may fail alike, or a cycle of calls come round unchanged, before its task is stopped.
    pub repeats_per_task: NonZeroU32,
    /// How many levels of subagents there may be beneath a task. With 0, `delegate` is not offered.
    pub subagent_depth: u8,
    /// How many accounts may connect to the bus with an API key.
    pub bus_seats: u16,
}

impl Tools {
    /// The one root of a workspace, or of an organisation other than `default`, beneath the folder that holds them all.
    pub fn tenant_root((org, workspace): &Place) -> PathBuf {
        let within = workspace.as_ref().map_or_else(|| "shared".into(), |id| format!("workspaces/{id}"));
        [org.as_str(), &within].iter().collect()
    }

    /// That folder on one machine, in the data directory.
    pub const TENANTS: &str = "roots";
}

impl Default for Tools {
    fn default() -> Self {
        Self { roots: Vec::new(), replaces_volume: None, timeout_seconds: positive!(30) }
    }
}

impl Default for Approvals {
    fn default() -> Self {
        Self { expire_seconds: positive!(600) }
    }
}

impl Default for Questions {
    fn default() -> Self {
        Self { expire_seconds: positive!(86_400) }
    }
}

impl Limits {
    /// What an organisation's queue holds, under its own quotas.
    pub fn capacity(&self, replicas: usize, quotas: schemas::orgs::Quotas) -> bus::provision::Capacity {
        bus::provision::Capacity {
            replicas,
            concurrent_tasks: quotas.concurrent_tasks.unwrap_or(self.concurrent_tasks).get(),
            queued_tasks: quotas.queued_tasks.unwrap_or(self.queued_tasks).get(),
            queued_megabytes: self.queued_megabytes.get(),
            log_megabytes: self.log_megabytes.map(Into::into),
            log_partitions: self.log_partitions,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tasks_per_minute: positive!(6000),
            concurrent_tasks: positive!(1000),
            queued_tasks: positive!(100_000),
            queued_megabytes: positive!(1024),
            waiting_requests: positive!(2000),
            log_megabytes: None,
            log_partitions: Partitions::default(),
            min_free_disk_megabytes: 256,
            model_calls_per_task: positive!(25),
            tokens_per_task: positive!(200_000),
            work_seconds_per_task: positive!(600),
            repeats_per_task: positive!(5),
            subagent_depth: 2,
            bus_seats: schemas::seat::DEFAULT_SEATS,
        }
    }
}
