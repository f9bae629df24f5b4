//! What was changed in an organisation, and who came in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, PageRequest, Timestamp};

/// A note on the organisation's system chain.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// Its receipt's place on that chain.
    pub seq: u64,
    pub at: Timestamp,
    pub actor: ActorId,
    /// Such as `person_added`.
    pub action: String,
    pub facts: BTreeMap<String, String>,
}

/// Newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SearchAudit {
    pub actor: Option<ActorId>,
    pub action: Option<String>,
    /// Words that the actor, the action and the facts must hold between them, whatever their case.
    pub search: Option<String>,
    pub page: PageRequest,
}

named! {
    /// How someone tried to come in.
    pub enum Entrance {
        /// Only a refused key is logged.
        Key,
        Link,
        Invitation,
        Oidc,
        /// A provider's bearer token. Only a refused one is logged.
        Token,
        Bus,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignInRecord {
    pub id: String,
    pub at: Timestamp,
    pub entrance: Entrance,
    /// Null if the credential is no one's.
    pub actor: Option<ActorId>,
    /// The client's address.
    pub client: String,
    /// Why it failed, if it did.
    pub refusal: Option<String>,
}

/// The caller's own, or everyone's for those who oversee. Newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListSignIns {
    pub page: PageRequest,
}
