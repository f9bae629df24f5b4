//! Whole turns, and histories that must stay valid.

use chancery_tests::{
    Installation, ModelRequest, Reply, call_then_report, in_order,
    wires::{CACHED_TOKENS, Ending, Format, INPUT_TOKENS, OUTPUT_TOKENS, Said, THOUGHT},
};
use schemas::task::TaskStatus;
use serde_json::json;

use super::{Bench, KEY, ledger, list, signed, text, write};
use crate::artifacts::upload;

/// Says `pieces` to a prompt, and `Done` to results.
pub(super) fn says_then_done(format: Format, pieces: &[Said]) -> impl Fn(&ModelRequest) -> Reply + Send + Sync + use<> {
    let first = format.reply(pieces, Ending::Whole);
    move |request| match format.history(request).last() {
        Some(Said::Result(_)) => format.say("Done"),
        _ => first.clone(),
    }
}

#[tokio::test]
async fn reasoning_and_parallel_calls_go_back_unchanged_and_in_order_after_a_restart() {
    let mut bench = Bench::start(Installation::builder(), "reasoning_effort = 'low'\nmax_output_tokens = 900").await;
    let said = |format: Format| [signed("b25l"), text("First, €."), signed("dHdv"), write(format.provider()), list()];
    let mut tasks = Vec::new();
    for format in Format::ALL {
        bench.server(format).set_script(says_then_done(format, &said(format)));
        tasks.push((format, bench.ask(format, json!({"prompt": "Write"})).await));
    }
    bench.chancery.restart().await;
    for approval in bench.chancery.pending::<2>().await {
        bench.chancery.decide(&approval, "once").await;
    }

    for (format, task) in tasks {
        assert_eq!(bench.chancery.output(&task).await, "Done");
        assert_eq!(bench.chancery.read(format.provider()), "5 €");
        let history = bench.history(format);
        assert_eq!(history[1..6], said(format));
        assert!(matches!(history[6..], [Said::Result(_), Said::Result(_)]), "{history:?}");
        let events = bench.chancery.events(&task.session_id).await.through(|event| event.name == "model_replied").await;
        let reasoning = &events.last().unwrap().data["message"]["parts"][0]["text"];
        assert_eq!(reasoning.as_str().unwrap().matches(THOUGHT).count(), 2, "{reasoning}");
    }
    let rows = ledger(&bench.chancery).await;
    let used = rows.iter().map(|row| (row.input_tokens, row.cached_input_tokens, row.output_tokens, row.estimated));
    assert_eq!(used.collect::<Vec<_>>(), [(INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS, false); 4]);

    let gemini = bench.gemini.last_request();
    assert_eq!(gemini.uri, "/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse");
    assert_eq!(gemini.headers["x-goog-api-key"], KEY);
    let thinking = json!({"thinkingLevel": "LOW", "includeThoughts": true});
    assert_eq!(gemini.body["generationConfig"], json!({"maxOutputTokens": 900, "thinkingConfig": thinking}));
    let [first, second] = &bench.responses.requests()[..] else { panic!("a turn with calls is two requests") };
    assert_eq!(second.headers["authorization"], format!("Bearer {KEY}"));
    let fields = ["reasoning", "max_output_tokens", "include"].map(|name| &second.body[name]);
    assert_eq!(json!(fields), json!([{"effort": "low"}, 900, ["reasoning.encrypted_content"]]));
    assert_eq!(first.body["prompt_cache_key"].as_str().unwrap(), second.body["prompt_cache_key"]);
}

/// Both servers give every call the id `note:0`.
#[tokio::test]
async fn a_session_moves_between_models_and_each_gets_back_only_reasoning_that_it_still_takes() {
    let builder = Installation::builder().script(call_then_report([("fs_list", json!({}))]));
    let bench = Bench::start(builder, "").await;
    let first = bench.chancery.ask("Look").await;
    for (format, signature) in Format::ALL.into_iter().zip(["Z2Vt", "cmVz"]) {
        bench.server(format).set_script(says_then_done(format, &[signed(signature), list(), list()]));
        for turns in 1..=2 {
            assert_eq!(bench.follow_up(format, &first).await.output.unwrap(), "Done");
            assert_eq!(bench.signatures(format), vec![signed(signature); turns]);
        }
    }
    let back = json!({"prompt": "Again", "session_id": first.session_id, "model": "default"});
    bench.chancery.output(&bench.chancery.post("/v1/tasks", back).await.parse()).await;
    let plain = bench.chancery.model.last_request();
    assert_eq!(plain.texts("tool").len(), 10);
    assert!(["Z2Vt", "cmVz", THOUGHT].iter().all(|kept| !plain.body.to_string().contains(kept)));

    for (format, old) in Format::ALL.into_iter().zip(["Z2Vt", "cmVz"]) {
        let (server, afresh) = (bench.server(format), says_then_done(format, &[signed("bmV3"), list()]));
        let before = server.requests().len();
        server.set_script(move |request| match format.history(request).contains(&signed(old)) {
            true => format.stale(),
            false => afresh(request),
        });
        assert_eq!(bench.follow_up(format, &first).await.output.unwrap(), "Done");
        assert_eq!((server.requests().len() - before, bench.signatures(format)), (3, vec![signed("bmV3")]));
    }
}

#[tokio::test]
async fn blank_cut_and_cancelled_replies_leave_the_history_valid() {
    let bench = Bench::start(Installation::builder(), "").await;
    for format in Format::ALL {
        bench.server(format).set_script(in_order([
            format.reply(&[signed("b25l"), text(" \n")], Ending::Whole),
            format.reply(&[signed("dHdv")], Ending::Cut),
            format.reply(&[text("It was a")], Ending::Cut),
            format.reply(&[signed("c2l4"), list(), write("never")], Ending::Whole),
            format.say("Hello"),
        ]));
        let first = bench.ask(format, json!({"prompt": "Hello"})).await;
        assert_eq!(first.status, TaskStatus::Completed);
        for start in ["[The answer stops here", "It was a\n\n[The answer stops here"] {
            assert!(bench.follow_up(format, &first).await.output.unwrap().starts_with(start));
        }
        let held = bench.follow_up(format, &first).await;
        bench.chancery.cancel(&held).await.ok();
        assert_eq!(bench.follow_up(format, &first).await.output.unwrap(), "Hello");
    }
}

#[tokio::test]
async fn images_and_pdfs_are_shown_where_the_provider_takes_them() {
    let bench = Bench::start(Installation::builder(), "").await;
    let picture = upload(&bench.chancery, "a.png", &b"\x89PNG\r\n\x1a\n\0"[..]).await;
    let paper = upload(&bench.chancery, "b.pdf", "%PDF-1.7\n").await;
    let moving = upload(&bench.chancery, "c.gif", "GIF89a").await;
    let urls = ["image/png;base64,iVBORw0KGgoA", "application/pdf;base64,JVBERi0xLjcK", "image/gif;base64,R0lGODlh"];
    for (format, shown) in [(Format::Gemini, &urls[..2]), (Format::Responses, &urls[..])] {
        let task = bench.ask(format, json!({"prompt": "Look", "attachments": [picture.id, paper.id, moving.id]})).await;
        assert_eq!(task.output.unwrap(), "Fine");
        let files: Vec<_> = bench.history(format).into_iter().filter(|said| matches!(said, Said::File(_))).collect();
        assert_eq!(files, shown.iter().map(|url| Said::File(format!("data:{url}"))).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn an_awkward_schema_is_accepted_and_answers_are_held_to_the_original() {
    let bench = Bench::start(Installation::builder(), "").await;
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"even": {"type": "integer", "multipleOf": 2}},
        "type": "object",
        "properties": {"default": {"type": ["string", "null"]}, "n": {"$ref": "#/$defs/even"}},
        "required": ["n"],
    });
    for format in Format::ALL {
        bench.server(format).set_script(in_order([format.say(r#"{"n":3}"#), format.say(r#"{"n":4}"#)]));
        let task = bench.ask(format, json!({"prompt": "Count", "output_schema": schema})).await;
        assert_eq!((task.output.as_deref(), task.usage.model_calls), (Some(r#"{"n":4}"#), 2));
    }
    assert_eq!(bench.responses.last_request().body["text"]["format"]["schema"], schema);
    let properties = json!({"default": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "n": {"type": "integer"}});
    assert_eq!(bench.gemini.last_request().body["generationConfig"]["responseJsonSchema"]["properties"], properties);
}
