//! Streams as servers really send them, and the requests that they are sent.

use std::collections::BTreeMap;

use bytes::Bytes;
use proptest::{prelude::*, test_runner::RngSeed};
use schemas::{
    CallId, MessageId,
    call::ToolOutput,
    llm::Completion,
    message::{Message, Origin, Part, Role},
};
use serde_json::{Value, json};

use super::{chunk::Chunks, request};
use crate::{
    failure::{Failure, Kind},
    providers::events,
    reply::Reply,
    samples,
    tool_names::wire_name,
};

const DONE: &str = "data: [DONE]\n\n";

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn say(text: &str) -> String {
    event(json!({"choices": [{"delta": {"content": text}, "finish_reason": null}]}))
}

/// A fragment of a call. Null is a field left out.
fn call(index: impl Into<Value>, id: impl Into<Value>, name: impl Into<Value>, arguments: impl Into<Value>) -> String {
    let function = json!({"name": name.into(), "arguments": arguments.into()});
    event(
        json!({"choices": [{"delta": {"tool_calls": [{"index": index.into(), "id": id.into(), "function": function}]}}]}),
    )
}

fn finish(reason: &str) -> String {
    event(json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
}

fn usage(input: u64, output: u64) -> String {
    event(json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": output}}))
}

fn read_pieces(pieces: Vec<Result<Bytes, Failure>>) -> Result<Completion, Failure> {
    let request = samples::request(vec![Message::user("hello")], &["echo", "other", "mcp:notes:page.read"]);
    let mut reply = Reply::new(&request, |_| {});
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(events::read_pieces(futures::stream::iter(pieces), &mut Chunks::default(), &mut reply))?;
    Ok(reply.finish(MessageId::derive(&[])))
}

fn read(events: &[String]) -> Result<Completion, Failure> {
    read_pieces(vec![Ok(events.concat().into())])
}

/// Each call as `[tool, arguments]`, or `[tool, defect]`.
fn calls(events: &[String], reason: &str) -> Value {
    let calls = read(&[events.concat(), finish(reason)]).unwrap().calls.into_iter();
    let shown = calls.map(|call| {
        assert!(call.defect.is_none() || call.arguments == json!({}));
        json!([call.tool, call.defect.map_or(call.arguments, Value::from)])
    });
    shown.collect()
}

#[test]
fn two_calls_are_found_whichever_fields_are_missing_blank_or_repeated() {
    let (head, tail, x, y) = (r#"{"t":"#, r#""x"}"#, r#"{"t":"x"}"#, r#"{"t":"y"}"#);
    for (case, events) in [
        ("no index", vec![call((), "a", "echo", head), call((), (), (), tail), call((), "b", "echo", y)]),
        ("no id", vec![call(0, (), "echo", head), call(0, (), (), tail), call(1, (), "echo", y)]),
        ("neither", vec![call((), (), "echo", head), call((), (), (), tail), call((), (), "echo", y)]),
        ("neither, names first", [x, y].map(|it| call((), (), "echo", "") + &call((), (), (), it)).into()),
        ("blank fields", vec![call(0, "a", "echo", head), call(0, "", "", tail), call(1, "b", "echo", y)]),
        ("one index", vec![call(0, "a", "echo", head), call(0, (), (), tail), call(0, "b", "echo", y)]),
        ("one id", vec![call(0, "a", "echo", x), call(1, "a", "echo", y)]),
        ("one index and id", vec![call(0, "a", "echo", x), call(0, "a", "echo", y)]),
        ("all repeated", vec![call(0, "a", "echo", head), call(0, "a", "echo", tail), call(1, "b", "echo", y)]),
        ("an id a chunk", vec![call(0, "a", "echo", head), call(0, "b", "echo", tail), call(1, "c", "echo", y)]),
        ("an index a chunk", vec![call(0, "a", "echo", head), call(1, (), (), tail), call(2, "b", "echo", y)]),
        ("interleaved", vec![call(0, "a", "echo", head), call(1, "b", "echo", y), call(0, (), (), tail)]),
        ("interleaved by id", vec![call(0, "a", "echo", head), call(0, "b", "echo", y), call(0, "a", (), tail)]),
        ("a late name", vec![call(0, "a", (), head), call(0, (), "echo", tail), call(1, "b", "echo", y)]),
        ("a split name", vec![call(0, "a", "ec", ()), call(0, (), "ho", x), call(1, "b", "echo", y)]),
        ("restated", vec![call(0, "a", "echo", x), call(0, "a", "echo", x), call(1, "b", "echo", y)]),
        ("a placeholder", vec![call(0, "a", "echo", "{}"), call(0, (), (), x), call(1, "b", "echo", y)]),
        ("an empty extra", vec![call(0, "a", "echo", x), call(1, "b", "echo", y), call(2, "", "", "")]),
        ("objects", vec![call(0, "a", "echo", json!({"t": "x"})), call(1, "b", "echo", json!({"t": "y"}))]),
    ] {
        assert_eq!(calls(&events, "tool_calls"), json!([["echo", {"t": "x"}], ["echo", {"t": "y"}]]), "{case}");
    }
}

#[test]
fn missing_arguments_are_an_empty_object() {
    let events = [call((), "a", "echo", ""), call((), "b", "echo", ()), call((), (), "other", " ")];
    assert_eq!(calls(&events, "tool_calls"), json!([["echo", {}], ["echo", {}], ["other", {}]]));
}

#[test]
fn bad_arguments_are_a_defect_and_spoil_no_other_call() {
    let nested = |levels: usize| format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    for (arguments, reason, words) in [
        (r#"{"t":"unfini"#, "length", "length limit"),
        ("", "length", "length limit"),
        (r#"{"t":"unfini"#, "stop", "not valid JSON"),
        ("{'t': 1}", "tool_calls", "not valid JSON"),
        (r#"{"t":1}{"t":2}"#, "tool_calls", "not valid JSON"),
        ("[1]", "tool_calls", "must be a JSON object"),
        (r#""{}""#, "tool_calls", "must be a JSON object"),
        (&nested(33), "tool_calls", "32 levels"),
        (&nested(100_000), "tool_calls", "recursion limit"),
    ] {
        let found = calls(&[call(0, "a", "echo", nested(32)), call(1, "b", "echo", arguments)], reason);
        assert!(found[0][1].is_object() && found[1][1].as_str().unwrap().contains(words), "{words}: {}", found[1]);
    }
    assert_eq!(calls(&[call(0, "a", (), "{}")], "stop"), json!([["unnamed", "the call names no tool"]]));
}

#[test]
fn an_answer_that_was_cut_says_so() {
    let note = "[The answer stops here: the model reached its length limit.]";
    assert_eq!(read(&[say("It was a"), finish("length")]).unwrap().text, format!("It was a\n\n{note}"));
    assert_eq!(read(&[finish("length")]).unwrap().text, note);
    assert_eq!(read(&[say("Let me"), call(0, "a", "echo", "{"), finish("length")]).unwrap().text, "Let me");
}

#[test]
fn the_content_decides_and_not_the_finish_reason() {
    assert_eq!(calls(&[call(0, "a", "echo", "{}")], "stop"), json!([["echo", {}]]));
    let plain = read(&[say("hi"), finish("tool_calls")]).unwrap();
    assert_eq!((plain.text.as_str(), plain.calls.len()), ("hi", 0));
}

#[test]
fn wire_names_become_real_ones_and_unknown_names_pass() {
    let events = [call(0, "a", wire_name("mcp:notes:page.read"), "{}"), call(1, "b", "invented", "{}")];
    assert_eq!(calls(&events, "stop"), json!([["mcp:notes:page.read", {}], ["invented", {}]]));
}

#[test]
fn usage_is_the_real_one_or_a_marked_estimate() {
    let real = read(&[usage(0, 0), say("hi"), finish("stop"), usage(50, 20), usage(0, 0)]).unwrap().usage;
    assert_eq!((real.input_tokens, real.output_tokens, real.estimated), (50, 20, false));
    for reported in [String::new(), usage(0, 0), usage(u64::MAX, 1)] {
        let guess = read(&[say("twelve bytes"), finish("stop"), reported]).unwrap().usage;
        assert!(guess.estimated && guess.input_tokens > 0 && guess.output_tokens == 3, "{guess:?}");
    }
}

#[test]
fn reasoning_that_only_the_total_counts_is_output() {
    let reported = json!({"usage": {"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 370}});
    assert_eq!(read(&[say("hi"), finish("stop"), event(reported)]).unwrap().usage.output_tokens, 320);
}

#[test]
fn a_whole_call_is_void_if_the_stream_then_fails() {
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    for ending in [
        String::new(),
        "data: {\"choi".into(),
        event(overloaded.clone()) + DONE,
        finish("tool_calls") + &event(overloaded),
        "event: error\ndata: gone\n\n".to_owned() + DONE,
        event(json!({"object": "error", "message": "gone"})) + DONE,
        finish("error") + DONE,
    ] {
        assert_eq!(read(&[call(0, "a", "echo", "{}"), ending.clone()]).unwrap_err().kind, Kind::Broken, "{ending}");
    }
}

#[test]
fn a_lost_connection_matters_only_before_the_finish_reason() {
    let lost = Failure::new(Kind::TimedOut, "fell silent");
    assert_eq!(read_pieces(vec![Ok(say("hi").into()), Err(lost.clone())]), Err(lost.clone()));
    assert_eq!(read_pieces(vec![Ok((say("hi") + &finish("stop")).into()), Err(lost)]).unwrap().text, "hi");
}

#[test]
fn reasoning_is_kept_apart_and_text_parts_are_joined() {
    let delta = |delta: Value| event(json!({"choices": [{"delta": delta}], "error": null, "usage": null}));
    let parts = json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}]);
    let events = [delta(json!({"reasoning_content": "hm"})), delta(json!({"content": parts})), DONE.into()];
    let reply = read(&events).unwrap();
    assert_eq!((reply.text, reply.reasoning.unwrap().text), ("hi".into(), "hm".into()));
}

#[test]
fn a_reply_past_its_limits_is_refused() {
    let long = vec![say(&"x".repeat(1 << 20)); 9];
    let many = (0..129).map(|index| call(index, (), "echo", "{}")).collect();
    for (events, words) in [(long, "8 MiB"), (many, "128 tool calls")] {
        let failure = read(&events).unwrap_err();
        assert!(failure.kind == Kind::Rejected && failure.detail.contains(words), "{failure}");
    }
}

#[test]
fn a_request_has_our_ids_wire_names_and_no_blank_block() {
    let (id, tool): (CallId, _) = ("call_1".parse().unwrap(), "mcp:notes:page.read");
    let blank = Part::Text { text: " \n".into(), origin: Origin::Model, tainted: false };
    let made = Part::ToolCall { id: id.clone(), tool: tool.into(), arguments: json!({"t": 1}) };
    let result = Part::ToolResult { call_id: id, tool: tool.into(), output: ToolOutput::report("") };
    let history = vec![
        Message::user("hello"),
        Message { role: Role::Assistant, parts: vec![blank.clone(), made] },
        Message { role: Role::Tool, parts: vec![result] },
        Message { role: Role::Assistant, parts: vec![blank] },
    ];
    let fields = BTreeMap::from([("model".into(), json!("m"))]);
    let (name, asked) = (wire_name(tool), samples::request(history, &[tool]));
    assert_eq!(
        json!(request::encode(&asked, Reply::new(&asked, |_| {}).history(""), fields)),
        json!({
            "model": "m",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "hello"},
                {"role": "assistant", "content": null, "tool_calls": [
                    {"type": "function", "id": "call_1", "function": {"name": name, "arguments": "{\"t\":1}"}},
                ]},
                {"role": "tool", "tool_call_id": "call_1", "content": "(no output)"},
            ],
            "tools": [
                {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": {"type": "object"}}},
            ],
        })
    );
    assert_eq!(json!(request::encode(&samples::request(vec![], &[]), vec![], BTreeMap::new())).get("tools"), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_reply_is_the_same_however_it_is_framed_and_split(
        text in r#"[a€😀"\\{} \n\r]{0,12}"#,
        characters_a_fragment in 1..9_usize,
        all_fields_repeat: bool,
        prefix in prop::sample::select(vec!["data: ", "data:", ": keep-alive\n\n: more\ndata: "]),
        newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        ending in prop::sample::select(vec!["", "\n", "\n\n", "\n\ndata: [DONE]", "\n\ndata: [DONE]\n\n"]),
        sizes in prop::collection::vec(1..40_usize, 1..20),
    ) {
        let arguments = json!({"t": text, "inner": {"list": [{}]}});
        let characters: Vec<char> = arguments.to_string().chars().collect();
        let (id, name) = if all_fields_repeat { ("a", "echo") } else { ("", "") };
        let fragments = characters.chunks(characters_a_fragment).map(|piece| call(0, id, name, String::from_iter(piece)));
        let clean = [say(&text), call(0, "a", "echo", ""), fragments.collect(), finish("stop"), usage(5, 7)].concat();
        let framed = (clean.trim_end().to_owned() + ending).replace("data: ", prefix).replace('\n', newline);

        let (mut rest, mut sizes, mut pieces) = (Bytes::from(framed), sizes.iter().cycle(), Vec::new());
        while let (false, Some(&size)) = (rest.is_empty(), sizes.next()) {
            pieces.push(Ok(rest.split_to(size.min(rest.len()))));
        }
        let reply = read_pieces(pieces).unwrap();
        prop_assert_eq!((reply.text, reply.usage.tokens()), (text, 12));
        let calls: Vec<_> = reply.calls.into_iter().map(|call| (call.tool, call.arguments)).collect();
        prop_assert_eq!(calls, [("echo".to_owned(), arguments)]);
    }
}
