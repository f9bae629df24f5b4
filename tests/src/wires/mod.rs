//! Scripted servers for Gemini, OpenAI's Responses and embeddings. Each refuses what its maker's server would.

pub mod embeddings;
mod gemini;
mod responses;

use serde_json::Value;

use crate::{Model, ModelRequest, Reply};

/// Every reply reports these tokens. The cached ones are part of the input, and the reasoning is part of the output.
pub const INPUT_TOKENS: u64 = 100;
pub const CACHED_TOKENS: u64 = 60;
pub const OUTPUT_TOKENS: u64 = 30;
const REASONING_TOKENS: u64 = 20;
/// What a person may read of any reasoning.
pub const THOUGHT: &str = "Weighing it up";

/// A piece of a conversation, in no format.
#[derive(Debug, Clone, PartialEq)]
pub enum Said {
    Prompt(String),
    /// As a data URL.
    File(String),
    /// Reasoning, with the signature or encrypted content that goes with the next piece.
    Signed(String),
    Text(String),
    Call(String, Value),
    Result(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// At the output ceiling.
    Cut,
    /// With an error in the stream.
    Overloaded,
    /// The stream closes in good order, but has no last event.
    Missing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Gemini,
    Responses,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Gemini, Self::Responses];

    /// It answers `Fine` until it is given a script.
    pub async fn serve(self) -> Model {
        let wire = match self {
            Self::Gemini => gemini::WIRE,
            Self::Responses => responses::WIRE,
        };
        Model::start_wire(wire, move |_| self.say("Fine")).await
    }

    /// Its `provider` in a configuration.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Gemini => "gemini",
            Self::Responses => "openai-responses",
        }
    }

    pub fn reply(self, pieces: &[Said], ending: Ending) -> Reply {
        match self {
            Self::Gemini => gemini::reply(pieces, ending),
            Self::Responses => responses::reply(pieces, ending),
        }
    }

    pub fn say(self, text: &str) -> Reply {
        self.reply(&[Said::Text(text.into())], Ending::Whole)
    }

    /// The maker's refusal of reasoning that it can no longer verify.
    pub fn stale(self) -> Reply {
        match self {
            Self::Gemini => gemini::stale(),
            Self::Responses => responses::stale(),
        }
    }

    pub fn history(self, request: &ModelRequest) -> Vec<Said> {
        match self {
            Self::Gemini => gemini::history(&request.body),
            Self::Responses => responses::history(&request.body),
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.into())
}

/// Requires an object with no field but those that `known` lists, apart by spaces.
fn only_fields(value: &Value, known: &str) -> Result<(), String> {
    let mut names = value.as_object().ok_or_else(|| format!("{value} is not an object"))?.keys();
    let unknown = names.find(|name| !known.split_whitespace().any(|known| known == *name));
    unknown.map_or(Ok(()), |name| Err(format!("unknown field {name:?}")))
}

fn check_tool_name(name: &Value) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let starts_well = text(name).starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    require(
        starts_well && text(name).len() <= 64 && text(name).bytes().all(is_allowed),
        &format!("invalid name {name}"),
    )
}
