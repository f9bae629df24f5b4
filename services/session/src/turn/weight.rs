//! How much of a window a request takes. A *weight* is a guess at tokens from the text alone, and a [`Calibration`]
//! corrects it by what the provider last counted.

use schemas::{
    llm::ToolDefinition,
    message::{Message, Part},
    models::Traits,
    task::Usage,
};
use serde::{Deserialize, Serialize};

/// What a provider's template puts around a message, and around a call, a result or a tool.
const MESSAGE: u64 = 9;
const CALL: u64 = 24;
const UNTRUSTED_WRAPPER: u64 = 16;
const IMAGE: u64 = 1500;
const PDF_BYTES_PER_TOKEN: u64 = 100;
/// No tokenizer makes more than one token of a byte.
const DENSEST: u64 = 4;

/// Prose has about four bytes to a token. Figures, code and other scripts have fewer.
pub fn of_text(text: &str) -> u64 {
    let quarters = |byte| match byte {
        b'a'..=b'z' | b' ' | 0x80..=0xdf => 1,
        b'0'..=b'9' => 3,
        _ => 2,
    };
    text.bytes().map(quarters).sum::<u64>().div_ceil(4)
}

pub fn of_tools(tools: &[ToolDefinition]) -> u64 {
    let texts = |tool: &ToolDefinition| [&tool.name, &tool.description, &*tool.parameters.json()].map(of_text);
    tools.iter().map(|tool| CALL + texts(tool).iter().sum::<u64>()).sum()
}

/// A file counts only for a model that is shown it.
pub(super) fn of_message(message: &Message, traits: &Traits) -> u64 {
    let wrapped = |text, tainted| of_text(text) + if tainted { UNTRUSTED_WRAPPER } else { 0 };
    let parts = message.parts.iter().map(|part| match part {
        Part::Text { text, tainted, .. } => wrapped(text, *tainted),
        Part::ToolCall { tool, arguments, .. } => CALL + of_text(tool) + of_text(&arguments.to_string()),
        Part::ToolResult { output, .. } => CALL + wrapped(&output.text, output.tainted),
        Part::File { artifact, .. } if artifact.media_type.starts_with("image/") => IMAGE * u64::from(traits.images),
        Part::File { artifact, .. } => (IMAGE + artifact.size / PDF_BYTES_PER_TOKEN) * u64::from(traits.pdfs),
        Part::Reasoning(_) => 0,
    });
    MESSAGE + parts.sum::<u64>()
}

/// The weight of a session's last request, and the tokens that its provider counted in it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Calibration {
    weight: u64,
    tokens: u64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { weight: 1, tokens: 1 }
    }
}

impl Calibration {
    /// A count of under half the weight is not believed: some servers leave out what they had cached.
    pub(super) fn learn(&mut self, weight: Option<u64>, usage: Usage) {
        if let Some(weight) = weight.filter(|&weight| weight > 0 && !usage.estimated && usage.input_tokens > weight / 2)
        {
            *self = Self { weight, tokens: usage.input_tokens };
        }
    }

    /// For a history that has been rewritten, of which only the text's density is still known.
    pub(super) fn keep_density(&mut self) {
        self.tokens = self.scaled(self.weight);
    }

    /// What was counted stands. Text that was not is never taken to be cheaper than its weight.
    pub(super) fn tokens(self, weight: u64) -> u64 {
        match weight.checked_sub(self.weight) {
            Some(more) => self.tokens.saturating_add(self.scaled(more)),
            None => self.scaled(weight).min(self.tokens),
        }
    }

    /// The weight of new text that takes this many tokens.
    pub(super) fn weight(self, tokens: u64) -> u64 {
        tokens.saturating_mul(self.weight) / self.scaled(self.weight)
    }

    fn scaled(self, weight: u64) -> u64 {
        weight.saturating_mul(self.tokens.clamp(self.weight, DENSEST * self.weight)) / self.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reported_count_corrects_the_guess_unless_it_cannot_be_true() {
        for (input_tokens, estimated, expected) in [
            (2000, false, [1000, 2000, 3000]),
            (800, false, [500, 800, 1300]),
            (9000, false, [2000, 9000, 11_000]),
            (50, false, [500, 1000, 1500]),
            (2000, true, [500, 1000, 1500]),
        ] {
            let mut calibration = Calibration::default();
            calibration.learn(Some(1000), Usage { input_tokens, estimated, ..Usage::default() });
            assert_eq!([500, 1000, 1500].map(|weight| calibration.tokens(weight)), expected, "{input_tokens}");
        }
    }
}
