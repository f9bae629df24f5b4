//! Turning texts into vectors.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Problem, perimeter::Labels, task::Usage};

pub const MAX_TEXTS: usize = 2048;
/// Of all of a request's texts together.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// It never fails over, since two models' vectors do not compare. A repeat is paid for again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Embed {
    /// A model with `embeddings = true`. Without it, the first by name.
    pub model: Option<String>,
    pub texts: Vec<String>,
    /// For shorter vectors, from a model that can make them.
    pub dimensions: Option<NonZeroU32>,
    /// Of the texts. The model's ceiling holds for them.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl Embed {
    pub fn validate(&self) -> Result<(), Problem> {
        let too_large = |detail| Err(Problem::new(Code::TooLarge, detail));
        if self.texts.is_empty() {
            return Err(Problem::invalid("`input` has no text"));
        }
        if self.texts.len() > MAX_TEXTS {
            return too_large(format!("`input` has over {MAX_TEXTS} texts; send them in several requests"));
        }
        if self.texts.iter().map(String::len).sum::<usize>() > MAX_TEXT_BYTES {
            return too_large(format!("`input` is over {} MiB; send it in several requests", MAX_TEXT_BYTES >> 20));
        }
        match self.texts.iter().position(String::is_empty) {
            Some(index) => Err(Problem::invalid(format!("`input[{index}]` is empty"))),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Embeddings {
    /// Its name in the configuration.
    pub model: String,
    /// One for each text, in order, and all of one length.
    pub vectors: Vec<Vec<f32>>,
    pub usage: Usage,
}
