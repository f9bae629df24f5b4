//! A request's `generationConfig`: thinking, the output ceiling and the answer's schema.

use anyhow::ensure;
use kit::config::Effort;
use schemas::llm::Complete;
use serde_json::{Value, json};

use super::schema;
use crate::{
    providers::fields::{self, Fields},
    reply::Reply,
};

pub(super) const FIELD: &str = "generationConfig";
const CEILING: &str = "maxOutputTokens";

pub(super) struct Generation {
    /// An object.
    base: Value,
    takes_schema_with_tools: bool,
}

impl Generation {
    pub(super) fn new(model: &str, effort: Option<Effort>, options: &Fields) -> anyhow::Result<Self> {
        let mut base = options.get(FIELD).cloned().unwrap_or_else(|| json!({}));
        // Gemini reads both spellings, so the other one would be a way round the ceiling.
        let is_camel_case = base.as_object().is_some_and(|config| config.keys().all(|name| !name.contains('_')));
        ensure!(
            is_camel_case && !options.contains_key("generation_config"),
            "write Gemini's options in camel case, as in `options.{FIELD}.{CEILING}`"
        );
        ensure!(base.get("candidateCount").is_none(), "remove `candidateCount` from `options`: only one reply is read");
        let version = major_version(model);
        if let (Some(effort), None) = (effort, base.get("thinkingConfig")) {
            base["thinkingConfig"] = thinking(effort, version);
        }
        Ok(Self { base, takes_schema_with_tools: version >= Some(3) })
    }

    pub(super) fn config(&self, request: &Complete, reply: &mut Reply) -> Value {
        let mut config = self.base.clone();
        if let Some(ceiling) = fields::ceiling(reply.ceiling, config[CEILING].as_u64()) {
            config[CEILING] = ceiling.into();
        }
        if (self.takes_schema_with_tools || request.tools.is_empty())
            && let Some(simplified) = reply.output_schema().map(schema::simplify)
        {
            config["responseMimeType"] = "application/json".into();
            // The model could not write what a partial schema leaves out.
            if simplified.is_whole {
                config["responseJsonSchema"] = simplified.schema;
            }
        }
        config
    }
}

fn major_version(model: &str) -> Option<u32> {
    model.split_once("gemini-")?.1.split(['.', '-']).next()?.parse().ok()
}

/// Before version 3, thinking is set in tokens.
fn thinking(effort: Effort, version: Option<u32>) -> Value {
    let (level, budget) = match effort {
        Effort::None => ("MINIMAL", 0),
        Effort::Minimal => ("MINIMAL", 512),
        Effort::Low => ("LOW", 1024),
        Effort::Medium => ("MEDIUM", 8192),
        Effort::High | Effort::Xhigh | Effort::Max => ("HIGH", 24_576),
    };
    match version {
        Some(..3) => json!({"thinkingBudget": budget, "includeThoughts": budget > 0}),
        _ => json!({"thinkingLevel": level, "includeThoughts": true}),
    }
}
