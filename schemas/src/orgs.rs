//! Organisations, and how much of the installation each may use.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, OrgId, Timestamp};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Org {
    /// Made from the name.
    pub id: OrgId,
    pub name: String,
    pub quotas: Quotas,
    pub created_at: Timestamp,
}

/// One that is not set is that of `[limits]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = []))]
pub struct Quotas {
    pub tasks_per_minute: Option<NonZeroU32>,
    pub concurrent_tasks: Option<NonZeroU32>,
    pub queued_tasks: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub struct NewOrg {
    pub name: String,
    #[serde(default)]
    pub quotas: Quotas,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FoundedOrg {
    #[serde(flatten)]
    pub org: Org,
    /// Its owner's key, shown this once.
    pub token: String,
}

/// Replies once the organisation can take tasks.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddOrg {
    pub org: NewOrg,
    /// Of its owner's key. A repeat is known by it.
    pub key_digest: Digest,
}

/// Makes this the only key of the organisation's built-in owner.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResetOrgKey {
    pub id: OrgId,
    pub key_digest: Digest,
}

/// Replaces all of them.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SetQuotas {
    pub id: OrgId,
    pub quotas: Quotas,
}

/// All of them for the installation's owner, and their own for anyone else.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListOrgs {}
