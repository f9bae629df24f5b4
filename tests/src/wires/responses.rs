//! OpenAI's Responses, for callers that store nothing.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    CACHED_TOKENS, Ending, INPUT_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS, Said, THOUGHT, check_tool_name, halves, list,
    only_fields, require, text,
};
use crate::{ModelRequest, Reply, model::Wire, raw, status};

pub(super) const WIRE: Wire = Wire { path: "/v1/responses", base: "/v1", check };
const FIELDS: &str = "model input instructions tools tool_choice parallel_tool_calls stream store include reasoning \
    text temperature max_output_tokens prompt_cache_key";

pub(super) fn reply(pieces: &[Said], ending: Ending) -> Reply {
    let (mut events, mut output) = (vec![("created", json!({"response": response("in_progress", &[])}))], Vec::new());
    for (index, piece) in pieces.iter().enumerate() {
        let Item { mut body, while_open, events: middle } = item(piece, index);
        body["id"] = format!("item_{index}").into();
        events.push(("output_item.added", json!({"output_index": index, "item": with(body.clone(), while_open)})));
        let place = json!({"output_index": index, "item_id": body["id"]});
        events.extend(middle.into_iter().map(|(kind, event)| (kind, with(event, place.clone()))));
        events.push(("output_item.done", json!({"output_index": index, "item": body})));
        output.push(body);
    }
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let last = match ending {
        Ending::Whole => Some(("completed", json!({"usage": usage}))),
        Ending::Cut => {
            Some(("incomplete", json!({"usage": usage, "incomplete_details": {"reason": "max_output_tokens"}})))
        }
        Ending::Overloaded => Some(("failed", json!({"error": {"code": "server_error", "message": "Overloaded."}}))),
        Ending::Missing => None,
    };
    events.extend(last.map(|(status, fields)| (status, json!({"response": with(response(status, &output), fields)}))));
    raw(events.into_iter().enumerate().map(|(number, (kind, event))| {
        let event = with(event, json!({"type": format!("response.{kind}"), "sequence_number": number}));
        format!("event: response.{kind}\ndata: {event}\n\n")
    }))
}

struct Item {
    body: Value,
    /// The fields that differ when it is added.
    while_open: Value,
    events: Vec<(&'static str, Value)>,
}

fn item(piece: &Said, index: usize) -> Item {
    match piece {
        Said::Signed(encrypted) => Item {
            body: json!({
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": THOUGHT}],
                "encrypted_content": encrypted,
            }),
            while_open: json!({"summary": [], "encrypted_content": halves(encrypted)[0]}),
            events: vec![("reasoning_summary_text.delta", json!({"summary_index": 0, "delta": THOUGHT}))],
        },
        Said::Text(words) => {
            let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
            let mut events = vec![("content_part.added", json!({"content_index": 0, "part": part("")}))];
            let delta = |half| ("output_text.delta", json!({"content_index": 0, "delta": half, "logprobs": []}));
            events.extend(halves(words).map(delta));
            events.push(("output_text.done", json!({"content_index": 0, "text": words, "logprobs": []})));
            events.push(("content_part.done", json!({"content_index": 0, "part": part(words)})));
            let body = json!({"type": "message", "role": "assistant", "status": "completed", "content": [part(words)]});
            Item { body, while_open: json!({"status": "in_progress", "content": []}), events }
        }
        Said::Call(name, arguments) => {
            let arguments = arguments.to_string();
            let delta = |half| ("function_call_arguments.delta", json!({"delta": half}));
            let mut events = Vec::from(halves(&arguments).map(delta));
            events.push(("function_call_arguments.done", json!({"arguments": arguments})));
            let body = json!({"type": "function_call", "call_id": format!("note:{index}"), "name": name, "arguments": arguments});
            Item { body, while_open: json!({"arguments": ""}), events }
        }
        other => panic!("a model cannot say {other:?}"),
    }
}

fn response(status: &str, output: &[Value]) -> Value {
    json!({
        "id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "status": status, "output": output,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "error": null, "usage": null,
    })
}

fn with(mut object: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object
}

pub(super) fn stale() -> Reply {
    let message = "The encrypted content could not be verified.";
    let error = json!({"type": "invalid_request_error", "code": "invalid_encrypted_content", "message": message});
    status(400, json!({"error": error}))
}

pub(super) fn history(body: &Value) -> Vec<Said> {
    let part = |part: &Value| match part.get("image_url").or(part.get("file_data")) {
        Some(url) => Said::File(text(url).into()),
        None => Said::Prompt(text(&part["text"]).into()),
    };
    let said = list(&body["input"]).iter().flat_map(|item| {
        vec![match text(&item["type"]) {
            "reasoning" => Said::Signed(text(&item["encrypted_content"]).into()),
            "function_call" => {
                Said::Call(text(&item["name"]).into(), text(&item["arguments"]).parse().unwrap_or_default())
            }
            "function_call_output" => Said::Result(text(&item["output"]).into()),
            _ if item["role"] == "assistant" => Said::Text(text(&item["content"]).into()),
            _ => return list(&item["content"]).iter().map(part).collect(),
        }]
    });
    said.collect()
}

fn check(ModelRequest { body, .. }: &ModelRequest) -> Result<(), String> {
    only_fields(body, FIELDS)?;
    require(body["stream"] == true && body["store"] == false, "this server streams, and stores nothing")?;
    require(body["max_output_tokens"].as_u64().is_none_or(|most| most >= 16), "max_output_tokens is below 16")?;
    for tool in list(&body["tools"]) {
        only_fields(tool, "type name description parameters strict")?;
        check_tool_name(&tool["name"])?;
        require(tool["strict"].is_boolean() && tool["parameters"]["type"] == "object", "invalid schema for function")?;
    }
    let is_named_object = |format: &Value| format["name"].is_string() && format["schema"]["type"] == "object";
    require(body.pointer("/text/format").is_none_or(is_named_object), "invalid schema for text.format")?;
    check_input(list(&body["input"]))
}

fn check_input(input: &[Value]) -> Result<(), String> {
    let (mut open, mut seen) = (HashSet::new(), HashSet::new());
    for (place, item) in input.iter().enumerate() {
        let is_stored = item.get("id").is_some() && text(&item["encrypted_content"]).is_empty();
        require(!is_stored, "items are not persisted when `store` is set to false")?;
        let id = text(&item["call_id"]);
        match text(&item["type"]) {
            "reasoning" => {
                require(item["id"].is_string() && item["summary"].is_array(), "reasoning needs an id and a summary")?;
                let leads_on = input.get(place + 1).is_some_and(|next| next["role"] != "user");
                require(leads_on, "reasoning was provided without its required following item")?;
            }
            "function_call" => {
                check_tool_name(&item["name"])?;
                require(item["arguments"].is_string(), "arguments must be a string")?;
                require(
                    (1..=64).contains(&id.len()) && seen.insert(id) && open.insert(id),
                    "a bad or repeated call_id",
                )?;
            }
            "function_call_output" => require(open.remove(id), "no tool call found for function call output")?,
            _ => {
                require(open.is_empty() || item["role"] == "assistant", "no tool output found for function call")?;
                check_message(item)?;
            }
        }
    }
    require(open.is_empty(), "no tool output found for function call")
}

fn check_message(message: &Value) -> Result<(), String> {
    only_fields(message, "type role content phase")?;
    let is_said = |words: &Value| !text(words).trim().is_empty();
    let is_valid = |part: &Value| match text(&part["type"]) {
        "input_text" => is_said(&part["text"]),
        "input_image" => text(&part["image_url"]).starts_with("data:image/"),
        "input_file" => text(&part["file_data"]).starts_with("data:") && is_said(&part["filename"]),
        _ => false,
    };
    let parts = list(&message["content"]);
    let has_parts = message["role"] == "user" && !parts.is_empty() && parts.iter().all(is_valid);
    require(is_said(&message["content"]) || has_parts, "a message is blank or has an invalid part")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_invalid_history_is_noticed() {
        let (user, blank) = (json!({"role": "user", "content": "Hello"}), json!({"role": "assistant", "content": " "}));
        let stored = json!({"type": "reasoning", "id": "rs", "summary": []});
        let thought = with(stored.clone(), json!({"encrypted_content": "e"}));
        let call = json!({"type": "function_call", "call_id": "a", "name": "echo", "arguments": "{}"});
        let result = json!({"type": "function_call_output", "call_id": "a", "output": "done"});
        let check = |items: &[&Value]| check_input(list(&json!(items)));
        assert_eq!(check(&[&user, &thought, &call, &result, &user]), Ok(()));
        for (items, fault) in [
            (&[&user, &blank][..], "blank"),
            (&[&user, &stored, &call, &result], "not persisted"),
            (&[&user, &thought, &user], "following item"),
            (&[&user, &call, &user], "no tool output"),
            (&[&user, &call, &result, &call, &result], "repeated"),
        ] {
            assert!(check(items).unwrap_err().contains(fault), "{fault}");
        }
    }
}
