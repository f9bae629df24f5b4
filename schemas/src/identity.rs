//! Requests to `identity`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Digest, OrgId, Timestamp};

/// How long a key goes on working after `identity` has stopped accepting it.
pub const KEY_LIFETIME: Duration = Duration::from_secs(1);

/// Finds whose key or cookie this is, or fails with `unauthorized`. Only the key's digest crosses the bus.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Authenticate {
    pub key_digest: Digest,
}

/// Makes this the owner's only key, and receipts that. The host's tools send it with `identity`'s own credentials.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResetOwner {
    pub key_digest: Digest,
    /// Where the reset was run.
    pub host: String,
}

/// Stores a one-time link to the dashboard. The link, and the sign-in made with it, end when the key does.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct IssueLink {
    pub key_digest: Digest,
    pub link_digest: Digest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct IssuedLink {
    pub expires_at: Timestamp,
}

/// Spends a link on a cookie, or fails with `unauthorized`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SignIn {
    pub link_digest: Digest,
    pub cookie_digest: Digest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SignedIn {
    pub expires_at: Timestamp,
}

/// Ends a sign-in, if it has not ended already.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SignOut {
    pub cookie_digest: Digest,
}

/// A link that signs one browser in to the dashboard.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    pub url: String,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub org: OrgId,
    pub actor: ActorId,
}
