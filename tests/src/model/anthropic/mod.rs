//! Anthropic's Messages: a scripted reply as its events.

mod rules;
mod signature;

pub(super) use rules::check;
use serde_json::{Value, json};
pub(super) use signature::find_stale;

use super::{
    ModelRequest,
    reply::{Piece, Usage},
};

/// One event of a stream, as it is on the wire.
pub fn event(data: Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().expect("an event has a type"))
}

/// The body of a refusal, and the data of an `error` event.
pub fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

pub(super) struct Writer<'a> {
    request: &'a ModelRequest,
    usage: Usage,
    blocks: usize,
    in_text: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(request: &'a ModelRequest, usage: Usage) -> Self {
        Self { request, usage, blocks: 0, in_text: false }
    }

    pub(super) fn opening(&self) -> String {
        let Usage { input, output, cache_read, cache_write } = self.usage;
        let usage = json!({
            "input_tokens": input - cache_read - cache_write, "output_tokens": output.min(1),
            "cache_read_input_tokens": cache_read, "cache_creation_input_tokens": cache_write,
        });
        let message = json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": self.request.body["model"], "content": [],
            "stop_reason": null, "stop_sequence": null, "usage": usage,
        });
        event(json!({"type": "message_start", "message": message})) + &event(json!({"type": "ping"}))
    }

    pub(super) fn render(&mut self, piece: &Piece) -> String {
        match piece {
            Piece::Text(text) => {
                let start = if self.in_text { String::new() } else { self.start(json!({"type": "text", "text": ""})) };
                self.in_text = true;
                start + &self.delta(json!({"type": "text_delta", "text": text}))
            }
            Piece::Thinking(text) => {
                let pieces = halves(text).map(|half| json!({"type": "thinking_delta", "thinking": half}));
                let signed = json!({"type": "signature_delta", "signature": signature::sign(self.request, text)});
                self.block(json!({"type": "thinking", "thinking": "", "signature": ""}), pieces.chain([signed]))
            }
            Piece::RedactedThinking => {
                self.block(json!({"type": "redacted_thinking", "data": signature::sign(self.request, "")}), [])
            }
            Piece::Calls(calls) => calls.iter().map(|(name, arguments)| self.call(name, arguments)).collect(),
            Piece::Usage(_) => String::new(),
            Piece::Finish(reason) => {
                let reason = match reason.as_str() {
                    "stop" => "end_turn",
                    "tool_calls" => "tool_use",
                    "length" => "max_tokens",
                    "content_filter" => "refusal",
                    other => other,
                };
                let delta = json!({"stop_reason": reason, "stop_sequence": null});
                let end =
                    json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": self.usage.output}});
                self.end_text() + &event(end) + &event(json!({"type": "message_stop"}))
            }
        }
    }

    /// Its ids repeat from one reply to the next.
    fn call(&mut self, name: &str, arguments: &str) -> String {
        let pieces = halves(arguments).filter(|_| arguments != "{}");
        let deltas = pieces.map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        self.block(
            json!({"type": "tool_use", "id": format!("toolu_{}", self.blocks), "name": name, "input": {}}),
            deltas,
        )
    }

    fn block(&mut self, block: Value, deltas: impl IntoIterator<Item = Value>) -> String {
        let start = self.start(block);
        start + &deltas.into_iter().map(|delta| self.delta(delta)).collect::<String>() + &self.stop()
    }

    fn start(&mut self, block: Value) -> String {
        let before = self.end_text();
        self.blocks += 1;
        before + &event(json!({"type": "content_block_start", "index": self.blocks - 1, "content_block": block}))
    }

    fn delta(&self, delta: Value) -> String {
        event(json!({"type": "content_block_delta", "index": self.blocks - 1, "delta": delta}))
    }

    fn stop(&self) -> String {
        event(json!({"type": "content_block_stop", "index": self.blocks - 1}))
    }

    fn end_text(&mut self) -> String {
        if std::mem::take(&mut self.in_text) { self.stop() } else { String::new() }
    }
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    <[_; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2))).into_iter()
}
