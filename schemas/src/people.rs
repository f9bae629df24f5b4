//! People and service accounts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    ActorId, Audience, Digest, Timestamp,
    access::{Access, Role},
    page::Window,
};

/// The pattern of every tool.
pub const ALL_TOOLS: &str = "*";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Person {
    /// Made from the name, and never given to anyone else. Receipts carry it.
    pub id: ActorId,
    pub name: String,
    /// A program's account. It has keys, and cannot be invited.
    pub is_service: bool,
    pub role: Role,
    pub email: Option<String>,
    pub manager: Option<ActorId>,
    /// Names or globs of the tools that agents may call for them.
    pub tools: Vec<String>,
    pub disabled: bool,
    /// Those of their teams and workspaces that the caller sees.
    pub groups: Vec<Audience>,
    /// What a directory calls them.
    pub user_name: Option<String>,
    pub external_id: Option<String>,
    /// The parts of their name, as a directory gave them.
    pub name_parts: Map<String, Value>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Person {
    /// Their name in a directory, which no one else in the organisation has.
    pub fn login(&self) -> &str {
        self.user_name.as_deref().or(self.email.as_deref()).unwrap_or(self.id.as_str())
    }
}

/// What to set. A field that is left out stays as it is, and empty text clears one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = []))]
pub struct PersonFields {
    /// Needed for a new account.
    pub name: Option<String>,
    /// Only for a new account. By default it is made from the name.
    pub id: Option<ActorId>,
    /// Only for a new account.
    pub is_service: Option<bool>,
    /// By default, `member`.
    pub role: Option<Role>,
    pub email: Option<String>,
    pub manager: Option<String>,
    /// By default, `["*"]`.
    pub tools: Option<Vec<String>>,
    /// Disabling ends their keys, links and sign-ins for good.
    pub disabled: Option<bool>,
    pub user_name: Option<String>,
    pub external_id: Option<String>,
    pub name_parts: Option<Map<String, Value>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddPerson {
    /// The same on each retry of one request.
    pub ticket: String,
    pub fields: PersonFields,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangePerson {
    pub id: ActorId,
    pub fields: PersonFields,
}

/// Disables them, and takes them off every list. What they made stays.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemovePerson {
    pub id: ActorId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetPerson {
    pub id: ActorId,
}

/// In the order of their ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListPeople {
    /// Only those that a directory manages: neither service accounts nor the built-in owner.
    pub only_people: bool,
    pub matching: Option<Match>,
    pub window: Window,
}

/// An exact value. Names and addresses match whatever their case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DirectoryMatch")]
pub enum Match {
    Id(String),
    Name(String),
    Email(String),
    ExternalId(String),
}

/// Stores a one-time link that signs the person in, in place of any earlier one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    pub id: ActorId,
    pub link_digest: Digest,
}

/// What the context's actor may do now, in the context's workspace. It fails with `forbidden` if they are disabled,
/// and with `not_found` if the workspace is not one of theirs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetClearance {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Clearance {
    pub access: Access,
    pub tools: Vec<String>,
    pub manager: Option<ActorId>,
    /// The workspace's.
    pub instructions: String,
}

impl Clearance {
    /// Nothing about the built-in accounts can change, so their work does not wait for `identity`.
    pub fn built_in(actor: &ActorId) -> Option<Self> {
        let is_person = *actor == ActorId::owner();
        let access = Access { is_person, ..Access::of(if is_person { Role::Owner } else { Role::Member }) };
        let tools = vec![ALL_TOOLS.into()];
        actor.is_built_in().then(|| Self { access, tools, manager: None, instructions: String::new() })
    }
}
