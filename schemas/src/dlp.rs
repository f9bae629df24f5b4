//! Data loss prevention: what to look for in text, where, and what to do about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GroupId, policy::PolicyDraft};

pub const MAX_TRIAL_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DlpRules {
    pub rules: Vec<DlpRule>,
}

/// It has a `detector`, or a `pattern` and a `name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DlpRule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detector: Option<Detector>,
    /// A regular expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub action: DlpAction,
    /// Without any, all four.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<DlpStage>,
}

named! {
    pub enum Detector {
        /// Keys and tokens.
        Secret,
        Card,
        Iban,
        Email,
    }
}

named! {
    /// Ordered by strictness.
    pub enum DlpAction {
        Flag,
        Redact,
        Block,
    }
}

named! {
    pub enum DlpStage {
        Prompt,
        Arguments,
        Result,
        Answer,
    }
}

/// One rule's matches in one text. It never holds the text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DlpHit {
    /// The detector, or the pattern's name.
    pub name: String,
    pub basis: String,
    pub action: DlpAction,
    pub count: u32,
}

/// Passes a text through the rules. Nothing is stored or counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SimulateDlp {
    /// At most 256 KiB.
    pub text: String,
    pub stage: DlpStage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// A policy of the kind `dlp`, to try in place of those in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<PolicyDraft>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DlpTrial {
    /// What would go on, or null if the text is blocked.
    pub text: Option<String>,
    pub hits: Vec<DlpHit>,
    /// The whole text as it came, cut at the matches.
    pub pieces: Vec<DlpPiece>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DlpPiece {
    pub text: String,
    /// Null between matches.
    pub name: Option<String>,
    pub action: Option<DlpAction>,
}
