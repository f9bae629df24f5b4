//! Streams as Gemini sends them, and what goes back.

use kit::config::Effort;
use schemas::{llm::Completion, message::Message};
use serde_json::{Value, json};

use super::{chunk::Chunks, generation::Generation, request};
use crate::{
    failure::{Failure, Kind},
    providers::{
        fields::Fields,
        round_trip::{self, SOURCE},
    },
    reply::Reply,
    samples,
};

fn parts(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

fn finish(reason: &str) -> Value {
    json!({"candidates": [{"finishReason": reason}]})
}

fn read(chunks: &[Value]) -> Result<Completion, Failure> {
    round_trip::read(chunks, Chunks::default(), Chunks::keep)
}

/// The parts that stand for this reply in the next request.
fn sent_back(completion: Completion) -> Value {
    let request = round_trip::next_request(completion);
    let history = Reply::new(&request, |_| {}).history(SOURCE);
    json!(request::encode(&request, history, Fields::new()))["contents"][1]["parts"].take()
}

#[test]
fn each_signature_goes_back_on_its_own_part() {
    let completion = read(&[
        parts(json!([{"text": "Hm", "thought": true}, {"text": "So", "thought": true, "thoughtSignature": "a"}])),
        parts(json!([{"text": "One €"}, {"text": " two"}, {"text": "", "thoughtSignature": "b"}])),
        parts(json!([{"functionCall": {"name": "echo", "id": "same"}, "thoughtSignature": "c"}, {"text": "Three"}])),
        parts(json!([{"functionCall": {"name": "echo", "id": "same", "args": {}}}, {"text": ""}])),
        finish("STOP"),
    ])
    .unwrap();
    assert_eq!(completion.text, "One € twoThree");
    let expected = json!([
        {"text": "So", "thought": true, "thoughtSignature": "a"},
        {"text": "One € two", "thoughtSignature": "b"},
        {"functionCall": {"name": "echo", "id": round_trip::call_id(0), "args": {}}, "thoughtSignature": "c"},
        {"text": "Three"},
        {"functionCall": {"name": "echo", "id": round_trip::call_id(1), "args": {}}},
    ]);
    assert_eq!(sent_back(completion), expected);
}

#[test]
fn only_another_models_first_call_gets_the_stand_in_signature() {
    let call = json!({"functionCall": {"name": "echo"}});
    let own = read(&[parts(json!([call, call])), finish("STOP")]).unwrap();
    let signatures = |completion| {
        let parts = sent_back(completion);
        json!([parts[0]["thoughtSignature"], parts[1]["thoughtSignature"]])
    };
    assert_eq!(signatures(own.clone()), json!([null, null]));
    assert_eq!(signatures(Completion { reasoning: None, ..own }), json!(["skip_thought_signature_validator", null]));
}

#[test]
fn a_reply_that_did_not_end_well_fails_by_its_cause() {
    for (last, kind) in [
        (parts(json!([])), Kind::Broken),
        (finish("MALFORMED_FUNCTION_CALL"), Kind::Broken),
        (finish("SAFETY"), Kind::Rejected),
        (finish("RECITATION"), Kind::Rejected),
        (json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), Kind::Rejected),
        (json!({"error": {"code": 503, "status": "UNAVAILABLE"}}), Kind::Broken),
        (json!({"error": {"code": 429, "message": "Your prepayment credits are depleted."}}), Kind::QuotaSpent),
        (json!({"error": {"code": 400, "message": "API key expired. Please renew the API key."}}), Kind::BadKey),
    ] {
        let failure = read(&[parts(json!([{"functionCall": {"name": "echo"}}])), last.clone()]).unwrap_err();
        assert_eq!(failure.kind, kind, "{last}");
    }
}

#[test]
fn the_configuration_suits_the_models_version() {
    let config = |model, tools| {
        let options = [("generationConfig".into(), json!({"maxOutputTokens": 900, "temperature": 1}))].into();
        let mut request = samples::request(vec![Message::user("hello")], tools);
        request.output_schema = Some(json!({"$schema": "any", "type": "string"}));
        let mut reply = Reply::new(&request, |_| {});
        reply.ceiling = Some(500);
        Generation::new(model, Some(Effort::Low), &options).unwrap().config(&request, &mut reply)
    };
    let older = json!({
        "maxOutputTokens": 500,
        "temperature": 1,
        "thinkingConfig": {"thinkingBudget": 1024, "includeThoughts": true},
    });
    assert_eq!(config("gemini-2.5-flash", &["echo"]), older);
    assert_eq!(config("gemini-2.5-flash", &[])["responseJsonSchema"], json!({"type": "string"}));
    let newer = config("models/gemini-3-pro", &["echo"]);
    assert_eq!(newer["thinkingConfig"]["thinkingLevel"], "LOW");
    assert_eq!(newer["responseMimeType"], "application/json");
}

#[test]
fn options_that_would_get_round_the_ceiling_are_refused() {
    for options in [
        json!({"generation_config": {}}),
        json!({"generationConfig": {"max_output_tokens": 1}}),
        json!({"generationConfig": {"candidateCount": 8}}),
        json!({"generationConfig": 1}),
    ] {
        assert!(Generation::new("m", None, &serde_json::from_value(options).unwrap()).is_err());
    }
}
