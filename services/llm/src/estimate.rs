//! Token counts for when no provider has given one.

use schemas::{llm::Complete, message::Part};

use crate::failure::{Failure, Kind};

const BYTES_PER_TOKEN: u64 = 4;

pub(crate) fn tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

pub(crate) fn input_tokens(request: &Complete) -> u64 {
    let tools = request.tools.iter();
    let tools = tools.map(|tool| tool.name.len() + tool.description.len() + tool.parameters.json().len());
    tokens(tools.sum::<usize>() + conversation_bytes(request))
}

/// Refuses only what cannot fit under any likely tokenizer, and leaves a close call to the provider. The tools are
/// not counted, because compaction could not make them smaller.
pub(crate) fn check_fit(request: &Complete, context_tokens: u64) -> Result<(), Failure> {
    let needed = tokens(conversation_bytes(request));
    if needed <= context_tokens.saturating_add(context_tokens / 2) {
        return Ok(());
    }
    let detail = format!("the conversation is about {needed} tokens, and `context_tokens` is {context_tokens}");
    Err(Failure::new(Kind::ContextOverflow, detail))
}

fn conversation_bytes(request: &Complete) -> usize {
    let parts = request.messages.iter().flat_map(|message| &message.parts).map(|part| match part {
        Part::Text { text, .. } => text.len(),
        Part::ToolCall { tool, arguments, .. } => tool.len() + arguments.to_string().len(),
        Part::ToolResult { output, .. } => output.text.len(),
        Part::Reasoning(_) | Part::File { .. } => 0,
    });
    request.system.len() + parts.sum::<usize>()
}
