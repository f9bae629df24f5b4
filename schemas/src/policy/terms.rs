//! What each kind of policy says.

use std::{collections::BTreeMap, num::NonZeroU32};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Audience,
    call::Tier,
    containment::Breaker,
    dlp::DlpRules,
    perimeter::{Ladder, Perimeter},
    permissions::Approver,
    receipts::Decision,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "kind", content = "configuration", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PolicyTerms {
    Rules(PolicyRules),
    Cedar(CedarSource),
    /// By their names in the configuration.
    Models(Limit),
    /// Those that tools may reach.
    Hosts(Limit),
    Labels(Ladder),
    Perimeter(Perimeter),
    Dlp(DlpRules),
    Breaker(Breaker),
    Retention(Retention),
    /// Nothing is erased while there is one.
    LegalHold(LegalHold),
    Promotion(Promotion),
}

impl PolicyTerms {
    pub const KINDS: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    pub fn kind(&self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRules {
    /// Their order decides nothing: the strictest that matches wins.
    pub rules: Vec<PolicyRule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRule {
    /// What decisions call it. Without one, its place, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A name or a glob.
    pub tool: String,
    /// A glob for each of these arguments, which must all match.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, String>,
    pub decision: Decision,
    /// The highest tier that an `allow` covers. By default, anything short of `destructive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub up_to: Option<Tier>,
    /// Whom an `ask` puts the call to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approver>,
    /// How many different people must approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_than_requester: Option<bool>,
}

impl PolicyRule {
    pub fn new(tool: &str, decision: Decision) -> Self {
        let (name, arguments, up_to, approver, approvals, other_than_requester) = Default::default();
        Self { name, tool: tool.into(), arguments, decision, up_to, approver, approvals, other_than_requester }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CedarSource {
    pub source: String,
}

/// Names or globs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// With this list, all else is denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// A session's content is erased once it has been idle for this long.
    pub days: NonZeroU32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LegalHold {
    pub reason: String,
}

/// What it takes to share a version of an agent or a skill beyond its owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Promotion {
    /// Its latest evaluation has passed.
    pub evaluation: bool,
    /// An admin other than its author promotes it.
    pub reviewer: bool,
    /// Leaves teams and workspaces free.
    pub only_organisation: bool,
}

impl Promotion {
    pub fn covers(&self, ring: &Audience) -> bool {
        if self.only_organisation { *ring == Audience::organisation() } else { !ring.is_private() }
    }
}
