//! Requests to `identity`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Digest, OrgId};

/// Finds whose key this is, or fails with `unauthorized`. Only the key's digest crosses the bus.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Authenticate {
    pub key_digest: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub org: OrgId,
    pub actor: ActorId,
}
