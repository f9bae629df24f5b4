//! Streams as OpenAI and other servers send them, and what goes back.

use std::time::Duration;

use schemas::llm::Completion;
use serde_json::{Value, json};

use super::{event::Events, request};
use crate::{
    failure::{Failure, Kind},
    providers::{
        fields::Fields,
        round_trip::{self, SOURCE},
    },
    reply::Reply,
};

fn item(stage: &str, index: impl Into<Value>, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": index.into(), "item": item})
}

fn delta(of: &str, index: impl Into<Value>, delta: &str) -> Value {
    json!({"type": format!("response.{of}.delta"), "output_index": index.into(), "delta": delta})
}

fn end(status: &str, response: Value) -> Value {
    json!({"type": format!("response.{status}"), "response": response})
}

fn reasoning(encrypted: &str) -> Value {
    json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted})
}

fn call(arguments: &str) -> Value {
    json!({"type": "function_call", "call_id": "same", "name": "echo", "arguments": arguments})
}

fn message(text: &str) -> Value {
    json!({"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": text}]})
}

fn read(events: &[Value]) -> Result<Completion, Failure> {
    round_trip::read(events, Events::default(), |_, _| {})
}

/// The items that stand for this reply in the next request.
fn sent_back(events: &[Value]) -> Vec<Value> {
    let request = round_trip::next_request(read(events).unwrap());
    let history = Reply::new(&request, |_| {}).history(SOURCE);
    json!(request::encode(&request, history, Fields::new()))["input"].as_array().unwrap()[1..].into()
}

#[test]
fn items_go_back_in_order_however_much_of_them_streamed() {
    let output = [reasoning("first"), message("A €"), reasoning("second"), call(r#"{"t":1}"#), call("")];
    let ended = end("completed", json!({"output": output}));
    let streamed = |index: fn(u8) -> Option<u8>| {
        vec![
            item("added", index(0), &reasoning("fi")),
            item("done", index(0), &output[0]),
            item("added", index(1), &message("")),
            delta("output_text", index(1), "A "),
            delta("output_text", index(1), "€"),
            item("done", index(1), &output[1]),
            item("done", index(2), &output[2]),
            item("added", index(3), &call("")),
            delta("function_call_arguments", index(3), r#"{"t":1}"#),
            item("added", index(4), &call("")),
        ]
    };
    let called = |place, arguments| json!({"type": "function_call", "call_id": round_trip::call_id(place), "name": "echo", "arguments": arguments});
    let said = json!({"type": "message", "role": "assistant", "content": "A €", "phase": "commentary"});
    let expected = [reasoning("first"), said, reasoning("second"), called(0, r#"{"t":1}"#), called(1, "{}")];
    for (events, last) in [
        (streamed(Some), ended.clone()),
        (streamed(|_| None), ended.clone()),
        (streamed(Some), end("completed", json!({"output": []}))),
        (Vec::new(), ended),
    ] {
        assert_eq!(sent_back(&[events, vec![last]].concat()), expected);
    }
}

#[test]
fn reasoning_that_would_be_refused_does_not_go_back() {
    let (unencrypted, trailing) = (reasoning(""), reasoning("last"));
    let sent = sent_back(&[end("completed", json!({"output": [unencrypted, message("A"), trailing]}))]);
    assert_eq!(sent.iter().map(|item| &item["type"]).collect::<Vec<_>>(), ["message"]);
}

#[test]
fn arguments_that_were_cut_make_a_defective_call() {
    let cut = end("incomplete", json!({"incomplete_details": {"reason": "max_output_tokens"}}));
    for arguments in ["", r#"{"t":"x"#] {
        let events = [item("added", 0, &call("")), delta("function_call_arguments", 0, arguments), cut.clone()];
        assert!(read(&events).unwrap().calls[0].defect.as_ref().unwrap().contains("length limit"));
    }
}

#[test]
fn a_response_that_did_not_end_well_fails_by_its_cause() {
    let failed = |code, message| end("failed", json!({"error": {"code": code, "message": message}}));
    for (last, kind) in [
        (json!({"type": "response.in_progress"}), Kind::Broken),
        (end("failed", json!({})), Kind::Broken),
        (failed("server_error", ""), Kind::Broken),
        (failed("rate_limit_exceeded", "Please try again in 1.5s."), Kind::Busy(Some(Duration::from_millis(1500)))),
        (failed("rate_limit_exceeded", "Please try again in 250ms."), Kind::Busy(Some(Duration::from_millis(250)))),
        (failed("insufficient_quota", ""), Kind::QuotaSpent),
        (failed("context_length_exceeded", ""), Kind::ContextOverflow),
        (failed("invalid_prompt", ""), Kind::Rejected),
        (json!({"type": "error", "code": "image_parse_error", "message": ""}), Kind::Rejected),
        (end("incomplete", json!({"incomplete_details": {"reason": "content_filter"}})), Kind::Rejected),
    ] {
        assert_eq!(read(&[item("done", 0, &call("{}")), last.clone()]).unwrap_err().kind, kind, "{last}");
    }
}
