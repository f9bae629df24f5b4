//! Signatures that bind a thinking block to its text, and to the model and the conversation that it came from.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::model::{ModelRequest, request::list};

/// For a block of the reply to this request.
pub(super) fn sign(request: &ModelRequest, thinking: &str) -> String {
    format!("{}.{}", digest(thinking), prefix(request, request.messages().len()))
}

/// The two halves of a block's signature, if it is a block that has one.
fn signature(block: &Value) -> Option<(&str, &str)> {
    let field = match block["type"].as_str()? {
        "thinking" => "signature",
        "redacted_thinking" => "data",
        _ => return None,
    };
    Some(block[field].as_str().unwrap_or_default().split_once('.').unwrap_or_default())
}

pub(super) fn is_changed(block: &Value) -> bool {
    signature(block).is_some_and(|(text, _)| text != digest(block["thinking"].as_str().unwrap_or_default()))
}

/// The refusal for a block that is intact, but follows something other than it did. A client cannot foresee it.
pub(in crate::model) fn find_stale(request: &ModelRequest) -> Option<String> {
    request.messages().iter().enumerate().find_map(|(index, message)| {
        let is_stale = |block| signature(block).is_some_and(|(_, bound)| bound != prefix(request, index));
        let place = list(&message["content"]).iter().position(is_stale)?;
        Some(format!("messages.{index}.content.{place}: Invalid `signature` in `thinking` block"))
    })
}

fn prefix(request: &ModelRequest, messages: usize) -> String {
    let before = request.messages()[..messages].iter().map(|message| &message["content"]);
    let settings = ["model", "tools", "system"].map(|name| &request.body[name]);
    digest(settings.into_iter().chain(before).map(without_breakpoints).collect::<Value>().to_string())
}

fn without_breakpoints(blocks: &Value) -> Value {
    let mut blocks = blocks.clone();
    for block in blocks.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        block.remove("cache_control");
    }
    blocks
}

fn digest(text: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
