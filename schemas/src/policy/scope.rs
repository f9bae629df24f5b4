//! Where a policy holds.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Context, GroupId, Problem, TaskId, agents, call::ToolCall, text};

/// `installation`, `org`, `workspace:ID` or `agent:NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum PolicyScope {
    Installation,
    Org,
    Workspace(GroupId),
    Agent(String),
}

/// Where in an organisation a task works.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// Those that delegated to its agent, and last that agent.
    pub agents: Vec<String>,
}

impl Setting {
    pub fn new<'a>(context: &Context, agents: impl IntoIterator<Item = &'a String>) -> Self {
        Self { workspace: context.workspace.clone(), agents: agents.into_iter().cloned().collect() }
    }

    pub fn of_call(context: &Context, call: &ToolCall) -> Self {
        Self::new(context, call.mandate.iter().flat_map(|mandate| &mandate.agents).chain([&call.agent]))
    }

    pub fn agent(&self) -> &str {
        self.agents.last().map_or(crate::task::DEFAULT_AGENT, String::as_str)
    }
}

impl PolicyScope {
    /// Whether its limits hold there. An agent's also hold for those that it delegates to.
    pub fn binds(&self, setting: &Setting) -> bool {
        match self {
            Self::Installation | Self::Org => true,
            Self::Workspace(id) => setting.workspace.as_ref() == Some(id),
            Self::Agent(name) => setting.agents.contains(name),
        }
    }

    /// Whether its leave holds there. An agent's is neither lent by delegating nor borrowed by it.
    pub fn frees(&self, setting: &Setting) -> bool {
        match self {
            Self::Agent(name) => self.binds(setting) && setting.agents.iter().all(|agent| agent == name),
            _ => self.binds(setting),
        }
    }

    pub fn contains(&self, inner: &Self) -> bool {
        self == inner || *self == Self::Installation || (*self == Self::Org && *inner != Self::Installation)
    }
}

impl FromStr for PolicyScope {
    type Err = Problem;

    fn from_str(typed: &str) -> Result<Self, Problem> {
        let (kind, name) = typed.split_once(':').unwrap_or((typed, ""));
        match (kind.trim().to_lowercase().as_str(), name.trim()) {
            ("installation", "") => Ok(Self::Installation),
            ("org" | "organisation" | "organization", "") => Ok(Self::Org),
            ("workspace", id) if !id.is_empty() => Ok(Self::Workspace(id.parse()?)),
            ("agent", name) if agents::handle(name).parse::<TaskId>().is_ok() => Ok(Self::Agent(agents::handle(name))),
            _ => Err(Problem::invalid(format!(
                "a scope is `installation`, `org`, `workspace:ID` or `agent:NAME`, and not {:?}",
                text::preview(typed, 60)
            ))),
        }
    }
}

impl TryFrom<String> for PolicyScope {
    type Error = Problem;

    fn try_from(typed: String) -> Result<Self, Problem> {
        typed.parse()
    }
}

impl From<PolicyScope> for String {
    fn from(scope: PolicyScope) -> Self {
        scope.to_string()
    }
}

impl fmt::Display for PolicyScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Installation => f.write_str("installation"),
            Self::Org => f.write_str("org"),
            Self::Workspace(id) => write!(f, "workspace:{id}"),
            Self::Agent(name) => write!(f, "agent:{name}"),
        }
    }
}
