//! Messages in the shape that the GenAI conventions give them.

use schemas::{
    llm::Completion,
    message::{Message, Part},
    text,
};
use serde_json::{Value, json};

use super::mask;

const MAX_TEXT_BYTES: usize = 8 << 10;
/// Collectors refuse a large batch whole, and the spans of a long conversation would each repeat all of it.
const MAX_MESSAGES: usize = 16;

pub fn text_parts(text: &str) -> Value {
    json!([text_part(text)])
}

/// The latest messages of a conversation.
pub fn input(messages: &[Message]) -> Value {
    let part = |part: &Part| match part {
        Part::Text { text, .. } => text_part(text),
        Part::ToolCall { id, tool, arguments } => {
            json!({"type": "tool_call", "id": id, "name": tool, "arguments": arguments})
        }
        Part::ToolResult { call_id, output, .. } => {
            json!({"type": "tool_call_response", "id": call_id, "response": output.text})
        }
        Part::Reasoning(_) => json!({"type": "reasoning", "content": ""}),
        Part::File { artifact, .. } => {
            json!({"type": "file", "file_id": artifact.id, "mime_type": artifact.media_type})
        }
    };
    let latest = messages.iter().skip(messages.len().saturating_sub(MAX_MESSAGES));
    latest
        .map(|message| json!({"role": message.role, "parts": Value::from_iter(message.parts.iter().map(part))}))
        .collect()
}

pub fn output(reply: &Completion) -> Value {
    let text = (!reply.text.is_empty()).then(|| text_part(&reply.text));
    let calls =
        reply.calls.iter().map(|call| json!({"type": "tool_call", "name": call.tool, "arguments": call.arguments}));
    let parts = Value::from_iter(text.into_iter().chain(calls));
    json!([{"role": "assistant", "parts": parts, "finish_reason": finish_reason(reply)}])
}

pub fn finish_reason(reply: &Completion) -> &'static str {
    if reply.calls.is_empty() { "stop" } else { "tool_call" }
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": text})
}

/// Masks before it cuts, since the start of a key may not look like one.
pub(super) fn fit_to_export(mut content: Value) -> String {
    mask::tree(&mut content);
    cut(&mut content);
    match content {
        Value::String(text) => text,
        tree => tree.to_string(),
    }
}

fn cut(content: &mut Value) {
    match content {
        Value::String(long) if long.len() > MAX_TEXT_BYTES => *long = text::preview(long, MAX_TEXT_BYTES),
        Value::Array(items) => items.iter_mut().for_each(cut),
        Value::Object(fields) => fields.values_mut().for_each(cut),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_conversation_stays_json_and_a_cut_key_stays_masked() {
        let long = format!("{} sk-{} {}", "é".repeat(MAX_TEXT_BYTES / 2 - 8), "Z7".repeat(20), "é".repeat(1 << 16));
        let mut messages = vec![Message::user("early"); 100];
        messages.push(Message::user(long));
        let exported = fit_to_export(input(&messages));
        assert!(exported.len() < 2 * MAX_TEXT_BYTES && exported.contains("éé") && !exported.contains("Z7"));
        assert_eq!(serde_json::from_str::<Vec<Value>>(&exported).unwrap().len(), MAX_MESSAGES);
    }
}
