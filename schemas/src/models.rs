//! The installation's models: which there are, what each takes, and which one answered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// In place of a model's name: pick a tier for each task.
pub const AUTO: &str = "auto";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "ModelTier")]
pub enum Tier {
    Fast,
    Smart,
}

/// Which model answered a call, and why that one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Routing {
    /// Its name in the configuration.
    pub model: String,
    /// Set on the reply for which `auto` chose. The task's later calls ask for that tier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// The models that were preferred to it and did not answer, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<PassedOver>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub model: String,
    pub cause: Outage,
}

/// Why a model cannot answer now, where another might.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "ModelOutage")]
pub enum Outage {
    Unreachable,
    TimedOut,
    /// A server error, or a reply that broke off.
    ServerError,
    RateLimited,
    QuotaSpent,
    KeyRefused,
    /// The server does not know the model or the path.
    NotFound,
}

impl Outage {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListModels {}

/// A model that the installation is configured with. Every organisation shares it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamedModel {
    /// What a task's `model` calls it.
    pub name: String,
    /// Its wire format.
    pub provider: String,
    /// The provider's name for it.
    pub model: String,
    /// It is the first choice for a task that names no model.
    pub default: bool,
    pub tiers: Vec<Tier>,
    pub failover: Vec<String>,
    /// It makes vectors, and answers no task.
    pub embeddings: bool,
    #[serde(flatten)]
    pub traits: Traits,
    pub health: Health,
    /// Why it was rested, until it answers again.
    pub outage: Option<Outage>,
    pub resting_until: Option<Timestamp>,
    /// What is wrong with its settings.
    pub fault: Option<String>,
}

impl NamedModel {
    /// What comes to it unnamed: `default`, its tiers, or `embeddings`.
    pub fn uses(&self) -> Vec<String> {
        let word = |applies: bool, word: &str| applies.then(|| word.to_owned());
        let tiers = self.tiers.iter().map(Tier::to_string);
        word(self.default, "default").into_iter().chain(tiers).chain(word(self.embeddings, "embeddings")).collect()
    }
}

/// As one `llm` replica has found it, from real calls alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "ModelHealth")]
pub enum Health {
    Untried,
    Healthy,
    /// Calls go to its stand-ins first.
    Resting,
    /// Its rest is over, and one call at a time tries it.
    Probing,
    Misconfigured,
}
