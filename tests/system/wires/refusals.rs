//! Replies that break off, and each maker's ways of saying no.

use std::sync::atomic::{AtomicBool, Ordering};

use chancery_tests::{
    Installation, Reply, in_order, status,
    wires::{Ending, Format},
};
use schemas::Code;
use serde_json::{Value, json};

use super::{Bench, KEY, ledger, signed, write};

fn google(code: u16, name: &str, message: &str, details: Value) -> Reply {
    status(code, json!({"error": {"code": code, "status": name, "message": message, "details": details}}))
}

fn exhausted(quota: &str, delay: &str) -> Reply {
    let details = json!([
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]);
    google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan.", details)
}

fn openai(code: u16, name: &str, message: &str) -> Reply {
    status(code, json!({"error": {"code": name, "message": message}}))
}

#[tokio::test]
async fn a_whole_call_in_a_broken_attempt_never_runs() {
    let bench = Bench::start(Installation::builder().allow("fs_write"), "").await;
    for format in Format::ALL {
        let calling = |ending| format.reply(&[signed("b25l"), write("note.txt")], ending);
        let (server, closed) = (bench.server(format), calling(Ending::Missing));
        server.set_script(in_order([
            calling(Ending::Overloaded),
            closed.clone(),
            closed.hang_up(),
            format.say("Done"),
        ]));
        assert_eq!(bench.ask(format, json!({"prompt": "Write"})).await.output.unwrap(), "Done");
        assert_eq!(server.last_request().body, server.requests()[0].body);
    }
    assert!(!bench.chancery.root().join("note.txt").exists());
    let outcomes: Vec<_> = ledger(&bench.chancery).await.into_iter().map(|row| row.outcome).collect();
    assert_eq!(outcomes, ["model_unreachable", "model_unreachable", "model_unreachable", "completed"].repeat(2));
}

#[tokio::test]
async fn a_full_window_is_compacted_and_a_pause_is_waited_out() {
    let bench = Bench::start(Installation::builder(), "").await;
    let too_long = "The input token count (900) exceeds the maximum number of tokens allowed (512).";
    for (format, full, busy) in [
        (
            Format::Gemini,
            google(400, "INVALID_ARGUMENT", too_long, json!([])),
            exhausted("GenerateRequestsPerMinutePerProjectPerModel", "0.1s"),
        ),
        (
            Format::Responses,
            openai(400, "context_length_exceeded", "Your input exceeds the context window of this model."),
            openai(429, "rate_limit_exceeded", "Rate limit reached.").header("retry-after-ms", "100"),
        ),
    ] {
        let replies = [format.say("Noted"), full, format.say("A summary"), busy, format.say("Fits")];
        bench.server(format).set_script(in_order(replies));
        let first = bench.ask(format, json!({"prompt": "Remember this. ".repeat(200)})).await;
        assert_eq!(bench.follow_up(format, &first).await.output.unwrap(), "Fits");
        assert!(format!("{:?}", bench.history(format)).contains("A summary"));
    }
}

#[tokio::test]
async fn what_no_retry_can_mend_fails_at_once_with_its_cause() {
    let bench = Bench::start(Installation::builder(), "").await;
    let invalid = |message: &str| google(400, "INVALID_ARGUMENT", message, json!([]));
    let bad_key = format!("Incorrect API key provided: {KEY}");
    for (format, refusal, code, words) in [
        (Format::Gemini, invalid("temperature is out of range"), Code::ModelRejected, "temperature"),
        (Format::Gemini, invalid("API key not valid."), Code::ModelRejected, "check the key"),
        (Format::Gemini, exhausted("GenerateRequestsPerDayPerProject", "3s"), Code::ModelQuotaSpent, "add credit"),
        (Format::Responses, openai(401, "invalid_api_key", &bad_key), Code::ModelRejected, "[secret]"),
        (Format::Responses, openai(429, "insufficient_quota", "No quota."), Code::ModelQuotaSpent, "add credit"),
    ] {
        let is_first = AtomicBool::new(true);
        bench.server(format).set_script(move |_| match is_first.swap(false, Ordering::Relaxed) {
            true => refusal.clone(),
            false => format.say("It was asked again"),
        });
        let error = bench.ask(format, json!({"prompt": "Hello"})).await.error.expect(words);
        assert!(error.code == code && error.detail.contains(words), "{error:?}");
    }
}
