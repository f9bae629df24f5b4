//! Stopping work: kill switches, breakers and their incidents.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, IncidentId, PageRequest, SessionId, SwitchId, TaskId, Timestamp,
    call::ToolCall,
    dlp::{DlpHit, DlpStage},
    money::Money,
    policy::{PolicyRow, Setting},
};

named! {
    pub enum SwitchScope {
        Installation,
        Org,
        Agent,
        Tool,
        Model,
    }
}

/// Nothing new starts in its scope once this has returned. If a like switch is on already, that is the reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThrowSwitch {
    pub scope: SwitchScope,
    /// An agent's handle, or a name or glob of tools or models.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// For a tool or a model: stop it in every organisation. Only the installation's owner may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KillSwitch {
    pub id: SwitchId,
    pub scope: SwitchScope,
    pub target: Option<String>,
    /// It holds in every organisation.
    pub everywhere: bool,
    pub reason: String,
    pub thrown_by: ActorId,
    pub created_at: Timestamp,
}

impl KillSwitch {
    /// Such as `the tool shell`.
    pub fn subject(&self) -> String {
        match (self.scope, &self.target) {
            (scope, Some(target)) if self.everywhere => format!("the {scope} {target} in every organisation"),
            (scope, Some(target)) => format!("the {scope} {target}"),
            (SwitchScope::Installation, None) => "the installation".into(),
            (_, None) => "the organisation".into(),
        }
    }
}

/// Those that are on, newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListSwitches {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LiftSwitch {
    pub id: SwitchId,
}

/// Counts for each agent apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    pub signal: Signal,
    /// It trips at this much: a share from 0 to 1 for `error_rate`, dollars for `spend`, and otherwise a count.
    pub limit: f64,
    /// At most a week.
    pub window_seconds: NonZeroU32,
    /// For `error_rate`, how many calls it takes to judge. By default, 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_calls: Option<NonZeroU32>,
    pub containment: Containment,
}

named! {
    pub enum Signal {
        /// Of tool calls and model calls.
        ErrorRate,
        Denials,
        DlpHits,
        Spend,
    }
}

named! {
    /// Ordered by strictness.
    pub enum Containment {
        Notify,
        RequireApproval,
        Suspend,
    }
}

named! {
    pub enum IncidentStatus {
        Open,
        Closed,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub id: IncidentId,
    pub agent: String,
    pub signal: Signal,
    pub status: IncidentStatus,
    /// The strictest of its trips'. It holds while the incident is open.
    pub containment: Containment,
    pub trip_count: u64,
    /// The latest 50, oldest first.
    pub trips: Vec<Trip>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub closed_by: Option<ActorId>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trip {
    pub at: Timestamp,
    /// Names the breaker.
    pub basis: String,
    /// Such as `3 denials in 60 s`.
    pub measured: String,
    /// The task that tripped it.
    pub task_id: Option<TaskId>,
}

/// Newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListIncidents {
    pub status: Option<IncidentStatus>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetIncident {
    pub id: IncidentId,
}

/// Ends its containment, and its breakers count afresh. A repeat changes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CloseIncident {
    pub id: IncidentId,
    pub note: Option<String>,
}

/// Something that breakers count. Any containment that it brings holds once this has returned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportSignal {
    /// A second report with this key counts for nothing.
    pub key: String,
    pub setting: Setting,
    /// Null for a prompt, which may be refused before it has one.
    pub session_id: Option<SessionId>,
    /// Null for embeddings.
    pub task_id: Option<TaskId>,
    pub observation: Observation,
}

impl ReportSignal {
    /// `about` tells it from the call's other reports.
    pub fn of_call(call: &ToolCall, setting: &Setting, about: &str, observation: Observation) -> Self {
        let (session_id, task_id) = (Some(call.session_id.clone()), Some(call.task_id.clone()));
        Self { key: format!("{}:{about}", call.id), setting: setting.clone(), session_id, task_id, observation }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Observation {
    Call { is_error: bool, cost: Option<Money> },
    Denial,
    Dlp { stage: DlpStage, hits: Vec<DlpHit> },
}

/// Replies with nothing if the caller's are current.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetSafeguards {
    pub known_epoch: Option<u64>,
}

/// All that binds one organisation, as of an epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Safeguards {
    /// Rises with each change.
    pub epoch: u64,
    pub policies: Vec<PolicyRow>,
    pub switches: Vec<KillSwitch>,
    /// Those that are open.
    pub incidents: Vec<Incident>,
}

/// Once this has returned, the ledger takes no decision from an earlier epoch, and admits no call on one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RaiseEpoch {
    pub epoch: u64,
    /// For every organisation.
    pub everywhere: bool,
}
