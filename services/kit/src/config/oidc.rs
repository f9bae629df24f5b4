//! `[oidc.NAME]`: a provider that signs one organisation's people in.

use std::{collections::BTreeMap, path::PathBuf};

use schemas::{OrgId, access::Role};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret_env: Option<String>,
    pub client_secret_file: Option<PathBuf>,
    #[serde(default)]
    pub org: OrgId,
    /// What a bearer token's `aud` must hold. Without it, the API takes none of this provider's tokens.
    pub audience: Option<String>,
    /// Asked for beside `openid`.
    #[serde(default = "usual_scopes")]
    pub scopes: Vec<String>,
    #[serde(default = "usual_claim")]
    pub groups_claim: String,
    /// By the provider's name for a group.
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
    /// For someone in none of those groups. Without it, they are refused.
    pub default_role: Option<Role>,
    /// For a provider that checks addresses, but sends no `email_verified`.
    #[serde(default)]
    pub trust_email: bool,
}

fn usual_scopes() -> Vec<String> {
    vec!["profile".into(), "email".into()]
}

fn usual_claim() -> String {
    "groups".into()
}
