//! Requests to `identity`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Digest, OrgId};

/// How long a key goes on working after `identity` has stopped accepting it.
pub const KEY_LIFETIME: Duration = Duration::from_secs(1);

/// Finds whose key this is, or fails with `unauthorized`. Only the key's digest crosses the bus.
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub org: OrgId,
    pub actor: ActorId,
}
