//! API keys. Only a key's digest is stored, so its text is shown once.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Digest, KeyId, PageRequest, Timestamp, access::KeyScope};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiKey {
    pub id: KeyId,
    pub name: String,
    pub holder: ActorId,
    pub scopes: BTreeSet<KeyScope>,
    pub created_at: Timestamp,
    /// Only an organisation's first key has no end.
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// What it is for.
    pub name: String,
    /// A service account, which takes an admin. By default, the caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<ActorId>,
    /// By default `read`, `run` and `approve`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<BTreeSet<KeyScope>>,
    /// By default in 90 days, and at most in ten years.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub key: ApiKey,
    /// Shown this once.
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddKey {
    pub key_digest: Digest,
    pub key: NewKey,
}

/// The caller's own, or everyone's for those who oversee. Newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListKeys {
    pub page: PageRequest,
}

/// Ends the key, and the links and sign-ins that were made with it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RevokeKey {
    pub id: KeyId,
}
