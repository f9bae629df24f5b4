//! The most that one request can use. Unlike an estimate, it must never be too low.

use schemas::{
    budgets::Amount,
    llm::Complete,
    message::{Message, Part},
    money::Money,
    task::Usage,
};

use crate::prices::Peak;

/// The output allowed under a budget when the model's settings name no maximum. Nearly every model accepts it.
const DEFAULT_CEILING: u64 = 8192;
/// No model writes more, and the ledger's sums stay in range.
const MAX_CEILING: u64 = 10_000_000;
/// What a chat template adds to a request, and to each message, part and tool: roles, marks and a call's id.
const REQUEST_TOKENS: u64 = 128;
const FRAME_TOKENS: u64 = 64;
/// The instructions that a provider adds when there are tools or a schema.
const PREAMBLE_TOKENS: u64 = 1024;
/// Providers scale an image down, and the dearest of them then counts under this.
const IMAGE_TOKENS: u64 = 50_000;
/// Stands in for an unknown window.
const LARGEST_WINDOW: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Worst {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the price is unknown.
    pub peak: Option<Peak>,
}

impl Worst {
    /// No tokenizer makes more than one token of a byte.
    pub(crate) fn completion(request: &Complete, max_output_tokens: Option<u64>, window: Option<u64>) -> Self {
        let tools = request.tools.iter().map(|tool| framed(&[&tool.name, &tool.description, &tool.parameters.json()]));
        let schema = request.output_schema.iter().map(|schema| framed(&[&schema.to_string()]));
        let extras: u64 = tools.chain(schema).sum();
        let preamble = if extras > 0 { PREAMBLE_TOKENS } else { 0 };
        let messages: u64 = request.messages.iter().map(message_tokens).sum();
        // A PDF is compressed, so its size bounds nothing. The provider refuses what passes the window.
        let has_pdf = request.messages.iter().flat_map(|message| &message.parts).any(is_document);
        let documents = if has_pdf { window.unwrap_or(LARGEST_WINDOW) } else { 0 };
        let text = REQUEST_TOKENS + framed(&[&request.system]) + preamble + extras + messages;
        // Some servers refuse a request whose input and ceiling together pass the window.
        let default = window.map_or(DEFAULT_CEILING, |window| window.div_ceil(4).min(DEFAULT_CEILING));
        let output_tokens = max_output_tokens.unwrap_or(default).min(MAX_CEILING);
        Self { input_tokens: text.saturating_add(documents), output_tokens, peak: None }
    }

    pub(crate) fn embedding(inputs: &[String]) -> Self {
        // Each input gets a mark at either end, and perhaps a space.
        let input_tokens = inputs.iter().map(|input| input.len() as u64 + 3).sum();
        Self { input_tokens, output_tokens: 0, peak: None }
    }

    pub(crate) fn usage(self) -> Usage {
        Usage { input_tokens: self.input_tokens, output_tokens: self.output_tokens, model_calls: 1, estimated: true }
    }

    pub(crate) fn cost(self) -> Option<Money> {
        Some(self.peak?.cost(self.input_tokens, self.output_tokens))
    }

    /// What it takes of a limit, in that limit's units. `None` if that is money, and the price is unknown.
    pub(crate) fn units(self, limit: Amount) -> Option<u64> {
        match limit {
            Amount::Tokens(_) => Some(self.usage().tokens()),
            Amount::Dollars(_) => self.cost().map(Money::nanos),
        }
    }

    /// The most output that `room` pays for, after the input.
    pub(super) fn output_within(self, room: Amount) -> Option<u64> {
        match room {
            Amount::Tokens(tokens) => tokens.checked_sub(self.input_tokens),
            Amount::Dollars(money) => self.peak?.output_within(money, self.input_tokens),
        }
    }
}

fn framed(texts: &[&str]) -> u64 {
    FRAME_TOKENS + texts.iter().map(|text| text.len() as u64).sum::<u64>()
}

fn message_tokens(message: &Message) -> u64 {
    let parts = message.parts.iter().map(|part| match part {
        Part::Text { text, .. } => framed(&[text]),
        Part::ToolCall { id, tool, arguments } => framed(&[id.as_str(), tool, &arguments.to_string()]),
        Part::ToolResult { call_id, tool, output } => framed(&[call_id.as_str(), tool, &output.text]),
        Part::Reasoning(reasoning) => framed(&[&reasoning.opaque]),
        Part::File { artifact, .. } if is_document(part) => framed(&[&artifact.name]),
        Part::File { artifact, .. } => framed(&[&artifact.name]) + IMAGE_TOKENS,
    });
    parts.sum()
}

fn is_document(part: &Part) -> bool {
    matches!(part, Part::File { artifact, .. } if !artifact.media_type.starts_with("image/"))
}
