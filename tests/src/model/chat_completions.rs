//! Chat Completions, as OpenAI and Azure speak it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    ModelRequest,
    reply::{Piece, Usage},
    request::{list, text},
};

/// One event of a stream, as it is on the wire.
pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    event(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]), Value::Null)
}

fn event(choices: Value, usage: Value) -> String {
    let body = json!({
        "id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": choices, "usage": usage,
    });
    format!("data: {body}\n\n")
}

/// A stream reports its `usage` after its finish reason.
pub(super) fn render(piece: &Piece, usage: Option<Usage>) -> String {
    match piece {
        Piece::Text(text) => chunk(json!({"role": "assistant", "content": text}), None),
        Piece::Thinking(text) => chunk(json!({"role": "assistant", "reasoning_content": text}), None),
        Piece::RedactedThinking | Piece::Usage(_) => String::new(),
        // Like many providers, it numbers the calls of every reply from `call_0`.
        Piece::Calls(calls) => {
            let entry = |(index, (name, arguments)): (usize, &(String, String))| {
                let function = json!({"name": name, "arguments": arguments});
                json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": function})
            };
            let entries: Vec<_> = calls.iter().enumerate().map(entry).collect();
            chunk(json!({"role": "assistant", "tool_calls": entries}), None)
        }
        Piece::Finish(reason) => {
            chunk(json!({}), Some(reason)) + &usage.map(report).unwrap_or_default() + "data: [DONE]\n\n"
        }
    }
}

fn report(Usage { input, output, cache_read, cache_write }: Usage) -> String {
    let usage = json!({
        "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
        "prompt_tokens_details": {"cached_tokens": cache_read, "cache_write_tokens": cache_write},
    });
    event(json!([]), usage)
}

/// Azure begins with a chunk that has no choice in it.
pub(super) fn azure_opening() -> String {
    let verdict =
        json!({"prompt_index": 0, "content_filter_results": {"hate": {"filtered": false, "severity": "safe"}}});
    let body = json!({
        "id": "", "object": "chat.completion.chunk", "created": 0, "model": "", "choices": [], "prompt_filter_results": [verdict],
    });
    format!("data: {body}\n\n")
}

/// The faults for which providers refuse a conversation, and go on refusing it.
pub(super) fn check(request: &ModelRequest) -> Result<(), String> {
    let (mut seen, mut open) = (HashSet::new(), HashSet::new());
    for (index, message) in request.messages().iter().enumerate() {
        let calls = list(&message["tool_calls"]);
        if calls.is_empty() && text(&message["content"]).trim().is_empty() {
            return Err(format!("message {index} is blank"));
        }
        if message["role"] == "tool" {
            if !open.remove(&message["tool_call_id"]) {
                return Err(format!("message {index} is a result that no call waits for"));
            }
        } else if !open.is_empty() {
            break;
        }
        for id in calls.iter().map(|call| &call["id"]) {
            if id.as_str().is_none_or(|id| !(1..=40).contains(&id.len())) || !seen.insert(id) {
                return Err(format!("the call id {id} is missing, too long or repeated"));
            }
            open.insert(id);
        }
    }
    open.iter().next().map_or(Ok(()), |id| Err(format!("the call {id} has no result")))
}

pub(super) fn check_azure(request: &ModelRequest) -> Result<(), String> {
    let is_dated = request.uri.path().starts_with("/openai/deployments/");
    if is_dated && !request.uri.query().is_some_and(|query| query.contains("api-version=")) {
        return Err("a deployment's route needs an api-version".into());
    }
    if is_dated && request.body.get("prompt_cache_key").is_some() {
        return Err("Unrecognized request argument supplied: prompt_cache_key".into());
    }
    check(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_invalid_history_is_noticed() {
        let check = |messages: &[&Value]| check(&ModelRequest::of("/", json!({"messages": messages})));
        let user = &json!({"role": "user", "content": [{"type": "text", "text": "Hello"}]});
        let blank = &json!({"role": "assistant", "content": " \n"});
        let call = &json!({"role": "assistant", "content": null, "tool_calls": [{"id": "a"}]});
        let result = &json!({"role": "tool", "tool_call_id": "a", "content": "done"});
        assert_eq!(check(&[user, call, result, user]), Ok(()));
        for (history, fault) in [
            (&[user, blank][..], "blank"),
            (&[user, call], "no result"),
            (&[user, call, user, result], "no result"),
            (&[user, call, result, result], "no call waits"),
            (&[user, call, result, call, result], "repeated"),
        ] {
            assert!(check(history).unwrap_err().contains(fault), "{history:?}");
        }
    }
}
