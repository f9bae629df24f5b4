//! What Anthropic refuses in a request.

use std::collections::HashSet;

use serde_json::Value;

use super::signature;
use crate::model::{ModelRequest, request::list};

const FIELDS: &str = "cache_control max_tokens messages metadata model output_config service_tier stop_sequences \
                      stream system thinking tool_choice tools";
const MEDIA: [(&str, &str); 5] = [
    ("image", "image/jpeg"),
    ("image", "image/png"),
    ("image", "image/gif"),
    ("image", "image/webp"),
    ("document", "application/pdf"),
];

fn require(holds: bool, fault: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.into())
}

pub(in crate::model) fn check(request: &ModelRequest) -> Result<(), String> {
    let body = &request.body;
    require(request.headers.contains_key("anthropic-version"), "the anthropic-version header is required")?;
    for name in body.as_object().into_iter().flat_map(|fields| fields.keys()) {
        require(FIELDS.split(' ').any(|known| known == name), format!("{name}: extra inputs are not permitted"))?;
    }
    let ceiling = body["max_tokens"].as_u64().ok_or("max_tokens is required")?;
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        require((1024..ceiling).contains(&budget), "budget_tokens must be from 1024 to below max_tokens")?;
        check_turn_thinks(request.messages())?;
    }
    for tool in list(&body["tools"]) {
        require(is_name(&tool["name"]) && tool["input_schema"]["type"] == "object", format!("bad tool {tool}"))?;
    }
    let contents = request.messages().iter().map(|message| &message["content"]);
    let blocks: Vec<_> = contents.chain([&body["system"]]).flat_map(list).collect();
    require(blocks.iter().filter(|block| block.get("cache_control").is_some()).count() <= 4, "over 4 breakpoints")?;
    blocks.into_iter().try_for_each(check_block)?;
    check_conversation(request.messages())
}

fn check_block(block: &Value) -> Result<(), String> {
    match block["type"].as_str().unwrap_or_default() {
        "text" => require(block["text"].as_str().is_some_and(|text| !text.trim().is_empty()), "a text block is blank"),
        "tool_use" => require(is_name(&block["name"]) && block["input"].is_object(), format!("bad call {block}")),
        "tool_result" => require(block["content"] != "", "a result is blank"),
        "thinking" | "redacted_thinking" => {
            require(!signature::is_changed(block) && block.get("cache_control").is_none(), "thinking was changed")
        }
        kind => {
            let known = MEDIA.iter().any(|media| kind == media.0 && block["source"]["media_type"] == media.1);
            require(known && block["source"]["type"] == "base64", format!("a block of type {kind} is not valid"))
        }
    }
}

fn check_conversation(messages: &[Value]) -> Result<(), String> {
    let (mut seen, mut open) = (HashSet::new(), HashSet::new());
    for (index, message) in messages.iter().enumerate() {
        require(message["role"] == ["user", "assistant"][index % 2], format!("message {index} has the wrong role"))?;
        let blocks = list(&message["content"]);
        require(!blocks.is_empty() || message["content"].is_string(), format!("message {index} is blank"))?;
        let (results, rest) = blocks.split_at(blocks.iter().take_while(|block| block["type"] == "tool_result").count());
        let is_awaited = results.iter().all(|result| open.remove(&result["tool_use_id"]));
        let is_late = rest.iter().any(|block| block["type"] == "tool_result");
        require(is_awaited && !is_late, format!("message {index} has a result that no call waits for"))?;
        require(open.is_empty(), format!("a call before message {index} has no result"))?;
        for id in rest.iter().filter(|block| block["type"] == "tool_use").map(|call| &call["id"]) {
            require(is_name(id) && seen.insert(id), format!("the call id {id} is malformed or repeated"))?;
            open.insert(id);
        }
    }
    require(messages.len() % 2 == 1, "the conversation must end with a user message")
}

fn check_turn_thinks(messages: &[Value]) -> Result<(), String> {
    let is_prompt = |message: &Value| message["role"] == "user" && message["content"][0]["type"] != "tool_result";
    let first_reply = messages.rsplit(is_prompt).next().and_then(<[_]>::first);
    let thinks = |reply: &Value| reply["content"][0]["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"));
    require(first_reply.is_none_or(thinks), "with thinking enabled, a turn under way must start with a thinking block")
}

fn is_name(name: &Value) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    name.as_str().is_some_and(|name| (1..=64).contains(&name.len()) && name.bytes().all(is_allowed))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(turns: &[&[&Value]]) -> Result<(), String> {
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages: Vec<_> =
            roles.zip(turns).map(|(role, blocks)| json!({"role": role, "content": blocks})).collect();
        let mut request = ModelRequest::of("/v1/messages", json!({"max_tokens": 9, "messages": messages}));
        request.headers.insert("anthropic-version", "1".parse().unwrap());
        check(&request)
    }

    #[test]
    fn each_kind_of_invalid_history_is_noticed() {
        let (text, blank) = (&json!({"type": "text", "text": "Hi"}), &json!({"type": "text", "text": " \n"}));
        let call_as = |id| json!({"type": "tool_use", "id": id, "name": "echo", "input": {}});
        let (call, odd) = (&call_as("a"), &call_as("note:0"));
        let result = &json!({"type": "tool_result", "tool_use_id": "a", "content": "done"});
        let forged = &json!({"type": "thinking", "thinking": "Hm", "signature": "a.b"});
        assert_eq!(verdict(&[&[text], &[call], &[result, text]]), Ok(()));
        for (history, fault) in [
            (&[&[blank][..]][..], "blank"),
            (&[&[text], &[text]], "must end"),
            (&[&[text], &[call], &[text]], "no result"),
            (&[&[text], &[call], &[text, result]], "no call waits"),
            (&[&[result]], "no call waits"),
            (&[&[text], &[odd], &[result]], "malformed"),
            (&[&[text], &[call], &[result], &[call], &[result]], "repeated"),
            (&[&[text], &[forged, text], &[text]], "changed"),
        ] {
            assert!(verdict(history).unwrap_err().contains(fault), "{history:?}");
        }
    }
}
