//! The extensions by which servers hand out reasoning that they need back with a reply's calls.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::reply::Reply;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reasoning {
    /// `reasoning_content`: plain text.
    pub content: String,
    /// `reasoning_details`: a router's list of signed and encrypted blocks.
    pub details: Vec<Value>,
    /// Each call's `extra_content`, by position, where Gemini puts its thought signatures.
    pub extras: Vec<Option<Value>>,
}

impl Reasoning {
    /// A block's text comes in pieces, and its signature after them.
    pub(super) fn add_detail(&mut self, piece: Value) {
        let text = ["text", "summary"].into_iter().find(|name| piece["type"] == format!("reasoning.{name}"));
        let is_open = |last: &&mut Value| {
            let unsigned = last["signature"].as_str().is_none_or(str::is_empty);
            unsigned && last["type"] == piece["type"] && last["index"] == piece["index"]
        };
        let (Some(text), Some(Value::Object(block))) = (text, self.details.last_mut().filter(is_open)) else {
            return self.details.push(piece);
        };
        for (name, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (block.get_mut(name), value) {
                (Some(Value::String(so_far)), Value::String(more)) if name == text => so_far.push_str(more),
                _ => drop(block.insert(name.clone(), value.clone())),
            }
        }
    }

    pub(super) fn add_extra(&mut self, position: usize, extra: Value) {
        self.extras.resize(self.extras.len().max(position + 1), None);
        self.extras[position] = Some(extra);
    }

    /// No server needs the reasoning behind a final answer, and it would fill the window.
    pub(super) fn keep(self, reply: &mut Reply) {
        let is_empty = self.content.is_empty() && self.details.is_empty() && self.extras.is_empty();
        if reply.call_count() > 0 && !is_empty {
            reply.keep_reasoning(&self);
        }
    }
}

#[cfg(test)]
mod tests {
    use schemas::{
        MessageId,
        message::{Message, Part, Role},
    };
    use serde_json::json;

    use super::{
        super::{chunk::Chunks, request},
        *,
    };
    use crate::{providers::events::Decoder, samples};

    #[test]
    fn each_extension_goes_back_with_the_calls() {
        let piece =
            |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
        let (encrypted, extra) =
            (json!({"type": "reasoning.encrypted", "data": "e"}), json!({"google": {"thought_signature": "g"}}));
        let call = |index, extra: &Value| json!({"index": index, "function": {"name": "echo"}, "extra_content": extra});
        let mut asked = samples::request(vec![], &["echo"]);
        let (mut reply, mut chunks) = (Reply::new(&asked, |_| {}), Chunks::default());
        for delta in [
            json!({"reasoning_content": "H", "reasoning_details": [piece("H", None)]}),
            json!({"reasoning_content": "m", "reasoning_details": [piece("m", Some("")), piece("", Some("s")), encrypted]}),
            json!({"tool_calls": [call(0, &Value::Null), call(1, &extra)]}),
        ] {
            chunks.event(&json!({"choices": [{"delta": delta}]}).to_string(), &mut reply).unwrap();
        }
        chunks.reasoning.keep(&mut reply);
        let made = |id: &str| Part::ToolCall { id: id.parse().unwrap(), tool: "echo".into(), arguments: json!({}) };
        let kept = Part::Reasoning(reply.finish(MessageId::generate()).reasoning.unwrap());
        asked.messages.push(Message { role: Role::Assistant, parts: vec![kept, made("call_a"), made("call_b")] });

        let sent = json!(request::encode(&asked, Reply::new(&asked, |_| {}).history(""), Default::default()));
        let sent = &sent["messages"][1];
        assert_eq!(
            (&sent["reasoning_content"], &sent["reasoning_details"]),
            (&json!("Hm"), &json!([piece("Hm", Some("s")), encrypted]))
        );
        assert_eq!([0, 1].map(|place| sent["tool_calls"][place].get("extra_content")), [None, Some(&extra)]);
    }
}
