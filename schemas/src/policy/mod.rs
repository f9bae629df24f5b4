//! Policies: versioned rows that say what agents may do, and the requests that edit them.

mod file;
mod scope;
mod terms;
mod trial;

use schemars::JsonSchema;
pub use scope::{PolicyScope, Setting};
use serde::{Deserialize, Serialize};
pub use terms::{CedarSource, LegalHold, Limit, PolicyRule, PolicyRules, PolicyTerms, Promotion, Retention};
pub use trial::*;

use crate::{ActorId, PageRequest, PolicyName, Timestamp, receipts::Decision};

pub const MAX_POLICY_BYTES: usize = 512 << 10;

/// What a policy says, and where.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyDraft {
    pub scope: PolicyScope,
    #[serde(flatten)]
    pub terms: PolicyTerms,
}

impl PolicyDraft {
    pub fn of_rules(scope: PolicyScope, rules: Vec<PolicyRule>) -> Self {
        Self { scope, terms: PolicyTerms::Rules(PolicyRules { rules }) }
    }
}

/// One version of a policy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyRow {
    pub name: PolicyName,
    pub version: u32,
    #[serde(flatten)]
    pub draft: PolicyDraft,
    pub author: ActorId,
    pub created_at: Timestamp,
    /// This version took the policy out of force.
    pub removed: bool,
}

impl PolicyRow {
    /// How a decision names it, such as `policy:org/files@3`.
    pub fn basis(&self) -> String {
        format!("policy:{}/{}@{}", self.draft.scope, self.name, self.version)
    }
}

/// What one rule makes of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyFinding {
    pub decision: Decision,
    /// Names the rule, as a receipt does.
    pub basis: String,
    pub reason: String,
}

/// Those in force: the installation's, then the organisation's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListPolicies {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GetPolicy {
    pub name: PolicyName,
}

/// Newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListPolicyVersions {
    pub name: PolicyName,
    pub page: PageRequest,
}

/// Adds a version, unless the current one says the same. Every call is decided by it once this has returned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SavePolicy {
    pub name: PolicyName,
    pub draft: PolicyDraft,
    /// The version that was edited, or 0 for a new policy. If another is in force, this fails with `outdated`.
    pub replaces: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SavedPolicy {
    #[serde(flatten)]
    pub policy: PolicyRow,
    pub warnings: Vec<PolicyWarning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyWarning {
    pub kind: WarningKind,
    pub message: String,
}

named! {
    pub enum WarningKind {
        /// Another rule says the same of all that this one matches.
        Shadowed,
        /// A stricter rule matches all that the other does.
        Contradicted,
        Wide,
        /// It names a tool, an argument, a model or a label that there is not.
        Unmatched,
    }
}

/// Its versions are kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemovePolicy {
    pub name: PolicyName,
}
