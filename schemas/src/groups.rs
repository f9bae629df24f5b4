//! Teams and workspaces. Both are rings of people; a workspace also has instructions and a file root.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, GroupId, Timestamp, page::Window, people::Match};

named! {
    #[derive(strum::IntoStaticStr)]
    pub enum GroupKind {
        Team,
        Workspace,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// Made from the name, and never given to another of its kind.
    pub id: GroupId,
    pub kind: GroupKind,
    pub name: String,
    pub members: Vec<ActorId>,
    /// Every task in a workspace is given them.
    pub instructions: String,
    pub external_id: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// What to set. A field that is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = []))]
pub struct GroupFields {
    /// Needed for a new one.
    pub name: Option<String>,
    /// Only for a workspace. At most 16 KiB.
    pub instructions: Option<String>,
    pub external_id: Option<String>,
    /// All of its members, before `add` and `remove`.
    pub members: Option<Vec<ActorId>>,
    pub add: Vec<ActorId>,
    pub remove: Vec<ActorId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddGroup {
    /// The same on each retry of one request.
    pub ticket: String,
    pub kind: GroupKind,
    pub fields: GroupFields,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangeGroup {
    pub kind: GroupKind,
    pub id: GroupId,
    pub fields: GroupFields,
}

/// What was shared with it stays, for admins and auditors. So do a workspace's files.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoveGroup {
    pub kind: GroupKind,
    pub id: GroupId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetGroup {
    pub kind: GroupKind,
    pub id: GroupId,
}

/// Those that the caller sees, in the order of their ids.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListGroups {
    pub kind: GroupKind,
    pub matching: Option<Match>,
    pub window: Window,
}
