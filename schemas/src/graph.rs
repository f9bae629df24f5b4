//! People, projects and things, and how they are related. A node is known by its name, and lasts while it has an edge.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Audience, EdgeId, GroupId, MemoryId, NodeId, PageRequest, Timestamp,
    memory::{MemorySource, MemoryStatus},
    perimeter::Labels,
};

named! {
    pub enum NodeKind {
        Person,
        Project,
        Thing,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "GraphNode")]
pub struct Node {
    /// The same for every spelling of the name, whatever its case and accents.
    pub id: NodeId,
    pub name: String,
    pub kind: NodeKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "GraphEdge")]
pub struct Edge {
    pub id: EdgeId,
    pub from: Node,
    /// Such as `works_on`.
    pub relation: String,
    pub to: Node,
    /// That of its memory, if it has one.
    pub status: MemoryStatus,
    pub visibility: Audience,
    pub source: MemorySource,
    /// The fact that it was drawn with.
    pub memory_id: Option<MemoryId>,
    pub labels: Labels,
    pub created_at: Timestamp,
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} —{}→ {}", self.from.name, self.relation, self.to.name)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeFields {
    pub name: String,
    /// By default, what it has been called before, or `thing`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<NodeKind>,
}

/// One that is there already adds nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEdge {
    pub from: NodeFields,
    pub relation: String,
    pub to: NodeFields,
    /// Shares it with a workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
}

/// The caller's own and their workspaces', newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListEdges {
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangeEdge {
    pub id: EdgeId,
    pub relation: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoveEdge {
    pub id: EdgeId,
}

/// Changes a node in all the edges that the caller sees. Giving it another's name merges the two.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangeNode {
    pub id: NodeId,
    pub fields: NodeFields,
}
