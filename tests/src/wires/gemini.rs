//! Gemini's `streamGenerateContent`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    CACHED_TOKENS, Ending, INPUT_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS, Said, THOUGHT, check_tool_name, halves, list,
    only_fields, require, text,
};
use crate::{ModelRequest, Reply, model::Wire, raw, status};

pub(super) const WIRE: Wire = Wire { path: "/v1beta/models/{method}", base: "/v1beta", check };
const UNSIGNED: &str = "skip_thought_signature_validator";
const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "application/pdf"];
const SCHEMA_KEYWORDS: &str = "type format title description default enum pattern minLength maxLength minimum maximum \
    items prefixItems minItems maxItems anyOf properties additionalProperties required";

pub(super) fn reply(pieces: &[Said], ending: Ending) -> Reply {
    let (mut parts, mut signature) = (Vec::new(), None);
    for piece in pieces {
        let mut last = match piece {
            Said::Signed(next) => {
                signature = Some(next);
                json!({"text": THOUGHT, "thought": true})
            }
            Said::Text(words) => {
                parts.extend(halves(words).map(|half| json!({"text": half})));
                json!({"text": ""})
            }
            Said::Call(name, args) => json!({"functionCall": {"id": "note:0", "name": name, "args": args}}),
            other => panic!("a model cannot say {other:?}"),
        };
        if let Some(signature) = signature.take_if(|_| last.get("thought").is_none()) {
            last["thoughtSignature"] = json!(signature);
        }
        parts.push(last);
    }
    let chunk =
        |candidate, usage| json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "scripted"});
    let so_far = json!({"promptTokenCount": INPUT_TOKENS, "totalTokenCount": INPUT_TOKENS});
    let chunks = parts.iter().map(|part| chunk(json!({"content": {"role": "model", "parts": [part]}}), &so_far));
    let usage = json!({
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS - REASONING_TOKENS,
        "thoughtsTokenCount": REASONING_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let last = match ending {
        Ending::Whole => Some(chunk(json!({"finishReason": "STOP"}), &usage)),
        Ending::Cut => Some(chunk(json!({"finishReason": "MAX_TOKENS"}), &usage)),
        Ending::Overloaded => Some(error(503, "UNAVAILABLE", "The model is overloaded.")),
        Ending::Missing => None,
    };
    raw(chunks.chain(last).map(|chunk| format!("data: {chunk}\r\n\r\n")))
}

pub(super) fn stale() -> Reply {
    status(400, error(400, "INVALID_ARGUMENT", "Corrupted thought signature."))
}

fn error(code: u16, status: &str, message: &str) -> Value {
    json!({"error": {"code": code, "status": status, "message": message}})
}

pub(super) fn history(body: &Value) -> Vec<Said> {
    let mut said = Vec::new();
    for content in list(&body["contents"]) {
        for part in list(&content["parts"]) {
            let signature = part["thoughtSignature"].as_str().filter(|signature| *signature != UNSIGNED);
            said.extend(signature.map(|signature| Said::Signed(signature.into())));
            said.push(if let Some(call) = part.get("functionCall") {
                Said::Call(text(&call["name"]).into(), call["args"].clone())
            } else if let Some(outcome) = part.pointer("/functionResponse/response") {
                Said::Result(text(outcome.get("error").unwrap_or(&outcome["output"])).into())
            } else if let Some(file) = part.get("inlineData") {
                Said::File(format!("data:{};base64,{}", text(&file["mimeType"]), text(&file["data"])))
            } else if content["role"] == "model" {
                Said::Text(text(&part["text"]).into())
            } else {
                Said::Prompt(text(&part["text"]).into())
            });
        }
    }
    said
}

fn check(ModelRequest { uri, body, .. }: &ModelRequest) -> Result<(), String> {
    require(uri.path().ends_with(":streamGenerateContent") && uri.query() == Some("alt=sse"), "not a stream's route")?;
    only_fields(body, "contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent")?;
    for declaration in list(&body["tools"]).iter().flat_map(|tool| list(&tool["functionDeclarations"])) {
        only_fields(declaration, "name description parametersJsonSchema")?;
        check_tool_name(&declaration["name"])?;
        require(declaration["parametersJsonSchema"]["type"] == "object", "parameters must be an object")?;
        check_schema(&declaration["parametersJsonSchema"])?;
    }
    let config = &body["generationConfig"];
    config.get("responseJsonSchema").map_or(Ok(()), check_schema)?;
    let mixes = config.get("responseMimeType").is_some() && body.get("tools").is_some();
    require(!mixes || uri.path().contains("gemini-3"), "function calling with a response mime type is unsupported")?;
    check_turns(list(&body["contents"]))
}

fn check_turns(contents: &[Value]) -> Result<(), String> {
    let (mut open, mut seen, mut speaker) = (Vec::new(), HashSet::new(), "model");
    for content in contents {
        let parts = list(&content["parts"]);
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        parts.iter().try_for_each(check_part)?;
        let named = |kind| -> Vec<_> {
            parts.iter().filter_map(|part| part.get(kind)).map(|call| (&call["id"], &call["name"])).collect()
        };
        let results = named("functionResponse");
        let is_apart = results.is_empty() || results.len() == parts.len();
        require(results == open && is_apart, "a turn of responses must match the calls of the turn before")?;
        open = named("functionCall");
        require(open.iter().all(|(id, _)| seen.insert(*id)), "a call's id is repeated")?;
        if let Some(first) = parts.iter().find(|part| part.get("functionCall").is_some()) {
            require(speaker == "user", "a function call turn must come immediately after a user turn")?;
            require(first.get("thoughtSignature").is_some(), "function call is missing a thought_signature")?;
        }
        speaker = text(&content["role"]);
        require(matches!(speaker, "user" | "model"), "please use a valid role: user, model")?;
    }
    require(speaker == "user", "the last turn must be the user's")
}

fn check_part(part: &Value) -> Result<(), String> {
    only_fields(part, "text thought thoughtSignature inlineData functionCall functionResponse")?;
    require(part.get("text").is_none_or(|words| !text(words).trim().is_empty()), "a text is blank")?;
    let is_readable = |file: &Value| MEDIA_TYPES.contains(&text(&file["mimeType"])) && !text(&file["data"]).is_empty();
    require(part.get("inlineData").is_none_or(is_readable), "unsupported MIME type")?;
    require(part.get("functionResponse").is_none_or(|it| it["response"].is_object()), "a response must be an object")
}

/// The strictest of what Gemini's versions ask.
fn check_schema(schema: &Value) -> Result<(), String> {
    only_fields(schema, SCHEMA_KEYWORDS)?;
    require(!schema["type"].is_array(), "type: proto field is not repeating, cannot start list")?;
    require(schema["type"] != "array" || schema.get("items").is_some(), "items: missing field")?;
    require(list(&schema["enum"]).iter().all(|it| it.is_string() || it.is_number()), "enum: invalid value")?;
    let is_defined = |name| schema["properties"].get(text(name)).is_some();
    require(list(&schema["required"]).iter().all(is_defined), "required: property is not defined")?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    let others = schema.get("additionalProperties").filter(|others| !others.is_boolean());
    let listed = list(&schema["anyOf"]).iter().chain(list(&schema["prefixItems"]));
    properties.chain(schema.get("items")).chain(others).chain(listed).try_for_each(check_schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_invalid_history_is_noticed() {
        let turn = |role, part| json!({"role": role, "parts": [part]});
        let named = json!({"id": "a", "name": "echo", "response": {}});
        let (user, blank) = (turn("user", json!({"text": "Hello"})), turn("model", json!({"text": " "})));
        let call = turn("model", json!({"functionCall": named, "thoughtSignature": "s"}));
        let unsigned = turn("model", json!({"functionCall": named}));
        let result = turn("user", json!({"functionResponse": named}));
        let check = |turns: &[&Value]| check_turns(list(&json!(turns)));
        assert_eq!(check(&[&user, &call, &result, &user]), Ok(()));
        for (turns, fault) in [
            (&[&user, &blank][..], "blank"),
            (&[&call, &result], "after a user turn"),
            (&[&user, &call, &user], "must match"),
            (&[&user, &unsigned, &result], "thought_signature"),
            (&[&user, &call, &result, &call, &result], "repeated"),
        ] {
            assert!(check(turns).unwrap_err().contains(fault), "{fault}");
        }
    }
}
