//! The installation's models: which there are, what each takes, and which one answered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which model answered a call, and why that one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Routing {
    /// Its name in the configuration.
    pub model: String,
    /// Set on the reply for which `auto` chose. The task's later calls ask for that tier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TierChoice")]
pub struct Choice {
    pub tier: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct GetTraits {
    /// As a task names it.
    pub model: Option<String>,
}

/// What a request for a model has to suit, whichever of its stand-ins answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Traits {
    /// The smallest window that is known among them.
    pub context_tokens: Option<u64>,
    /// One of them reads images.
    pub images: bool,
    pub pdfs: bool,
}
