//! Messages streams as they really come, and the requests that follow them.

use bytes::Bytes;
use proptest::{prelude::*, test_runner::RngSeed};
use schemas::{
    MessageId,
    call::ToolOutput,
    llm::{Complete, Completion, Purpose},
    message::{Message, Origin, Part, Role},
};
use serde_json::{Value, json};

use super::{event::Events, request};
use crate::{
    failure::{Failure, Kind},
    providers::events::{self, Decoder},
    reply::Reply,
    samples,
};

const SOURCE: &str = "anthropic m";

fn event(data: Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap())
}

fn block(index: usize, start: Value, deltas: &[Value]) -> String {
    let deltas =
        deltas.iter().map(|delta| event(json!({"type": "content_block_delta", "index": index, "delta": delta})));
    event(json!({"type": "content_block_start", "index": index, "content_block": start}))
        + &deltas.collect::<String>()
        + &event(json!({"type": "content_block_stop", "index": index}))
}

fn say(index: usize, text: &str) -> String {
    block(index, json!({"type": "text", "text": ""}), &[json!({"type": "text_delta", "text": text})])
}

fn think(index: usize, thinking: &str, signature: &str) -> String {
    let deltas = [
        json!({"type": "thinking_delta", "thinking": thinking}),
        json!({"type": "signature_delta", "signature": signature}),
    ];
    block(index, json!({"type": "thinking", "thinking": "", "signature": ""}), &deltas)
}

fn call(index: usize, pieces: &[&str]) -> String {
    let deltas: Vec<_> = pieces.iter().map(|json| json!({"type": "input_json_delta", "partial_json": json})).collect();
    block(index, json!({"type": "tool_use", "id": "note:0", "name": "echo", "input": {}}), &deltas)
}

fn stop(reason: &str) -> String {
    event(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}))
        + &event(json!({"type": "message_stop"}))
}

fn read_into(reply: &mut Reply, pieces: Vec<Bytes>) -> Result<(), Failure> {
    let (mut decoder, pieces) = (Events::default(), futures::stream::iter(pieces.into_iter().map(Ok)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    reply.history::<Value>(SOURCE);
    runtime.block_on(events::read_pieces(pieces, &mut decoder, reply))?;
    decoder.layout.keep(reply);
    Ok(())
}

fn read_pieces(pieces: Vec<Bytes>) -> Result<Completion, Failure> {
    let request = samples::request(vec![Message::user("hello")], &["echo"]);
    let mut reply = Reply::new(&request, |_| {});
    read_into(&mut reply, pieces)?;
    Ok(reply.finish(MessageId::derive(&[])))
}

fn read(events: &[String]) -> Result<Completion, Failure> {
    read_pieces(vec![events.concat().into()])
}

/// The request that follows this reply, stored as `session` stores it.
fn following(reply: Completion) -> Complete {
    let ids = || (0..reply.calls.len()).map(|place| format!("call_{place}").parse().unwrap());
    let mut parts = Vec::from_iter(reply.reasoning.map(Part::Reasoning));
    parts.push(Part::Text { text: reply.text, origin: Origin::Model, tainted: false });
    let calls = ids().zip(&reply.calls);
    parts.extend(calls.map(|(id, call)| Part::ToolCall { id, tool: "echo".into(), arguments: call.arguments.clone() }));
    let results = ids().map(|call_id| Part::ToolResult { call_id, tool: "echo".into(), output: ToolOutput::error("") });
    let (reply, results) =
        (Message { role: Role::Assistant, parts }, Message { role: Role::Tool, parts: results.collect() });
    samples::request(vec![Message::user("hello"), reply, results], &["echo"])
}

fn encode(request: &Complete, options: Value, ceiling: Option<u64>) -> Value {
    let mut reply = Reply::new(request, |_| {});
    reply.ceiling = ceiling;
    json!(request::encode(request, &mut reply, SOURCE, serde_json::from_value(options).unwrap()))
}

#[test]
fn a_call_with_no_input_and_no_deltas_has_empty_arguments() {
    let bare = block(0, json!({"type": "tool_use", "id": "a", "name": "echo"}), &[]);
    let whole = block(3, json!({"type": "tool_use", "id": "a", "name": "echo", "input": {"t": {}}}), &[]);
    let calls = read(&[bare, call(1, &[]), call(2, &[""]), whole, stop("end_turn")]).unwrap().calls;
    let calls: Vec<_> = calls.into_iter().map(|call| json!([call.arguments, call.defect])).collect();
    assert_eq!(json!(calls), json!([[{}, null], [{}, null], [{}, null], [{"t": {}}, null]]));
}

#[test]
fn a_call_that_the_limit_cut_is_a_defect() {
    for (pieces, reason) in [(&[r#"{"t":"unfini"#][..], "max_tokens"), (&[], "model_context_window_exceeded")] {
        let calls = read(&[call(0, &["{}"]), call(1, pieces), stop(reason)]).unwrap().calls;
        assert!(calls[0].defect.is_none() && calls[1].defect.as_ref().unwrap().contains("length limit"));
    }
}

#[test]
fn a_whole_call_is_void_if_the_stream_then_fails() {
    let error = |kind| event(json!({"type": "error", "error": {"type": kind, "message": "No."}}));
    for (ending, kind) in [
        (String::new(), Kind::Broken),
        (error("overloaded_error"), Kind::Broken),
        (error("rate_limit_error"), Kind::Busy(None)),
        (error("billing_error"), Kind::QuotaSpent),
        (error("invalid_request_error"), Kind::Rejected),
        (stop("refusal"), Kind::Rejected),
        (stop("schema_enforcement_failed"), Kind::Broken),
    ] {
        assert_eq!(read(&[call(0, &["{}"]), ending.clone()]).unwrap_err().kind, kind, "{ending}");
    }
}

#[test]
fn what_is_not_known_is_passed_over() {
    let input = json!({"type": "input_json_delta", "partial_json": "{}"});
    let search = block(0, json!({"type": "server_tool_use", "id": "a", "name": "web_search", "input": {}}), &[input]);
    let reply = read(&[event(json!({"type": "novelty"})), search, say(1, "hi"), stop("tool_use")]).unwrap();
    assert_eq!((reply.text.as_str(), reply.calls.len(), reply.reasoning), ("hi", 0, None));
}

#[test]
fn input_includes_what_the_cache_gave_and_took() {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let start = event(json!({"type": "message_start", "message": {"content": [], "usage": usage}}));
    let request = samples::request(vec![], &[]);
    let mut reply = Reply::new(&request, |_| {});
    read_into(&mut reply, vec![[start, say(0, "hi"), stop("end_turn")].concat().into()]).unwrap();
    let (usage, cache) = (reply.usage(), reply.cache());
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.estimated), (115, 7, false));
    assert_eq!((cache.read_tokens, cache.write_tokens), (90, 20));
}

#[test]
fn a_reply_that_was_not_streamed_reads_the_same() {
    let content =
        json!([{"type": "text", "text": "hi"}, {"type": "tool_use", "id": "a", "name": "echo", "input": {"t": 1}}]);
    let request = samples::request(vec![], &["echo"]);
    let mut reply = Reply::new(&request, |_| {});
    let message = json!({"type": "message", "content": content, "stop_reason": "tool_use"});
    Events::default().document(&message.to_string(), &mut reply).unwrap();
    let reply = reply.finish(MessageId::derive(&[]));
    assert_eq!((reply.text.as_str(), &reply.calls[0].arguments), ("hi", &json!({"t": 1})));
}

#[test]
fn a_request_has_our_ids_breakpoints_and_no_blank_or_unsigned_block() {
    let mut request = following(read(&[think(0, "Hm", ""), say(1, " \n"), call(2, &[]), stop("tool_use")]).unwrap());
    request.messages.extend([Message { role: Role::Assistant, parts: vec![] }, Message::user("again")]);
    let cached = |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    assert_eq!(
        encode(&request, json!({}), None),
        json!({
            "max_tokens": 16_384,
            "system": [cached("Be brief.")],
            "messages": [
                {"role": "user", "content": [cached("hello")]},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "echo", "input": {}}]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "call_0", "content": "(no output)", "is_error": true},
                    cached("again"),
                ]},
            ],
            "tools": [{"name": "echo", "description": "A tool.", "input_schema": {"type": "object"}}],
        })
    );
    assert!(!encode(&request, json!({"cache_control": false}), None).to_string().contains("cache_control"));
    request.purpose = Purpose::Compaction;
    request.messages.remove(0);
    let summary = encode(&request, json!({}), None);
    assert!(summary["messages"][0]["role"] == "user" && !summary.to_string().contains("cache_control"));
}

#[test]
fn the_ceiling_beats_the_options_and_a_thinking_budget_stays_under_it() {
    let request = samples::request(vec![Message::user("hello")], &[]);
    let options = json!({"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 4000}});
    let limits = |request, ceiling| {
        let sent = encode(request, options.clone(), ceiling);
        (sent["max_tokens"].as_u64().unwrap(), sent["thinking"]["budget_tokens"].as_u64())
    };
    assert_eq!(limits(&request, Some(99_000)), (9000, Some(4000)));
    assert_eq!(limits(&request, Some(4000)), (4000, Some(2000)));
    assert_eq!(limits(&request, Some(256)), (256, None));
    let thoughtless = following(read(&[call(0, &[]), stop("tool_use")]).unwrap());
    let thoughtful = following(read(&[think(0, "Hm", "s"), call(1, &[]), stop("tool_use")]).unwrap());
    assert_eq!((limits(&thoughtless, None).1, limits(&thoughtful, None).1), (None, Some(4000)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn blocks_go_back_as_they_came_however_the_bytes_are_split(
        kinds in prop::collection::vec((0..4_u8, r#"[a€😀"\\][a€{} \n]{0,6}"#), 0..8),
        newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        size in 1..60_usize,
    ) {
        let (mut stream, mut blocks, mut calls) = (String::new(), Vec::new(), 0..);
        for (index, (kind, text)) in [(0, String::new())].into_iter().chain(kinds).enumerate() {
            let (redacted, input) = (json!({"type": "redacted_thinking", "data": text}), json!({"t": text}));
            let (events, expected) = match kind {
                0 => (think(index, &text, "s"), json!({"type": "thinking", "thinking": text, "signature": "s"})),
                1 => (block(index, redacted.clone(), &[]), redacted),
                2 => (say(index, &text), json!({"type": "text", "text": text})),
                _ => {
                    let id = format!("call_{}", calls.next().unwrap());
                    let pieces = ["", r#"{"t":"#, &json!(text).to_string(), "}"];
                    (call(index, &pieces), json!({"type": "tool_use", "id": id, "name": "echo", "input": input}))
                }
            };
            stream.push_str(&events);
            blocks.push(expected);
        }
        let stream = (stream + &stop("tool_use")).replace('\n', newline);
        let reply = read_pieces(stream.as_bytes().chunks(size).map(Bytes::copy_from_slice).collect()).unwrap();
        prop_assert_eq!(&encode(&following(reply), json!({}), None)["messages"][1]["content"], &json!(blocks));
    }
}
