//! The data perimeter: labels, what a session has read, and where a call can send it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::ToolOutput;

/// Begins the name of the call by which a session asks leave to use a model. No tool runs for it.
pub const MODEL_LEAVE: &str = "model:";
const MAX_SUSPICIONS: usize = 5;

/// Content keeps the names of all its labels, since their order can be edited.
pub type Labels = BTreeSet<String>;

/// What a session has read. It only grows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exposure {
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
    /// What screening has found in tools' results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspicions: Vec<String>,
}

impl Exposure {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_result(tool: &str, output: &ToolOutput) -> Self {
        let suspicions = output.suspicion.iter().map(|found| format!("a result of {tool} {found}")).collect();
        Self { labels: output.labels.clone(), untrusted: output.tainted, suspicions }
    }

    pub fn absorb(&mut self, more: Self) {
        self.labels.extend(more.labels);
        self.untrusted |= more.untrusted;
        for suspicion in more.suspicions {
            if self.suspicions.len() < MAX_SUSPICIONS && !self.suspicions.contains(&suspicion) {
                self.suspicions.push(suspicion);
            }
        }
    }
}

/// The labels that there are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ladder {
    /// Lowest first.
    pub order: Vec<String>,
    /// Of prompts, and of whatever else has none. By default, `internal`.
    #[serde(default = "internal")]
    #[schemars(!default)]
    pub default: String,
    /// Past this one, a session that has read untrusted content sends nothing out unasked. By default, `internal`.
    #[serde(default = "internal")]
    #[schemars(!default)]
    pub sensitive_above: String,
}

fn internal() -> String {
    "internal".into()
}

impl Default for Ladder {
    fn default() -> Self {
        let order = ["public", "internal", "confidential", "restricted"].map(String::from).into();
        Self { order, default: internal(), sensitive_above: internal() }
    }
}

impl Ladder {
    /// A label that has been taken off the ladder ranks above all that are on it.
    pub fn rank(&self, label: &str) -> usize {
        self.order.iter().position(|known| known == label).unwrap_or(self.order.len())
    }

    /// Whether it keeps the outer labels in their order, and treats nothing more freely.
    pub fn tightens(&self, outer: &Self) -> bool {
        self.order.iter().filter(|label| outer.order.contains(label)).eq(&outer.order)
            && self.rank(&self.default) >= self.rank(&outer.default)
            && self.rank(&self.sensitive_above) <= self.rank(&outer.sensitive_above)
    }

    pub fn highest<'a>(&'a self, labels: &'a Labels) -> &'a str {
        labels.iter().chain([&self.default]).max_by_key(|label| self.rank(label)).unwrap_or(&self.default)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Perimeter {
    /// The label of all that is in a root or a folder. A relative path starts in the first root, which is `.`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,
    /// The label of the results of the tools that a name or a glob matches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceilings: Vec<Ceiling>,
}

/// The highest label that goes to a destination freely. It has one of `tool`, `host`, `model` and `chat`, as a name or a glob.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ceiling {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// A bot's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat: Option<String>,
    pub label: String,
    pub above: Excess,
}

named! {
    /// What becomes of a call from a session with a higher label.
    pub enum Excess {
        Ask,
        Deny,
    }
}

/// Which of the agent's files a tool can read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileReach {
    #[default]
    Nothing,
    /// What is at or beneath its `path`.
    Path,
    Roots,
}

/// Where a tool can send what it is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Outlet {
    #[default]
    Nowhere,
    /// To the host in its `url`.
    Url,
    Host {
        host: String,
    },
    /// To the host of its `connection`.
    Connections {
        hosts: BTreeMap<String, String>,
    },
    /// Anywhere, if its `network` is true.
    Network,
    #[serde(other)]
    Anywhere,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
