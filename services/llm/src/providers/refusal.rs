//! What a provider's error means. Statuses are used loosely, so the wording counts as well.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::failure::{Failure, Kind};

const OVERFLOW_WORDINGS: &[&str] = &[
    "context length",
    "context size",
    "context window",
    "context limit",
    "maximum context",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "too many tokens",
    "too many input tokens",
    "exceeds the maximum number of tokens",
    "reduce the length",
    "exceeded model token limit",
    "range of input length",
    "max new tokens` must be <=",
    "request too large",
];
const QUOTA_WORDINGS: &[&str] = &[
    "insufficient quota",
    "insufficient credits",
    "insufficient balance",
    "credit balance",
    "billing hard limit",
    "billing error",
    "spend limit",
    "api usage limits",
    "credits are depleted",
    "spending cap",
];

/// An HTTP error.
pub(super) fn of_response(status: u16, pause: Option<Duration>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let (words, pause) = (message(&json).unwrap_or(body), pause.or_else(|| retry_delay(&json)));
    let separator = if words.trim().is_empty() { "" } else { ": " };
    // After a time-out or a fault on the way, the model may have run all the same.
    let declined = matches!(status, 300..=407 | 409..=499 | 501 | 503 | 529);
    Failure { declined, ..Failure::new(kind(status, pause, body), format!("answered {status}{separator}{words}")) }
}

/// An error inside a stream that began well.
pub(super) fn of_event(data: &str) -> Failure {
    let event: Value = serde_json::from_str(data).unwrap_or_default();
    let error = event.get("error").unwrap_or(&event);
    let status = error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code));
    let status = status.unwrap_or(match error["type"].as_str() {
        _ if data.contains("rate_limit") => 429,
        Some("invalid_request_error") => 400,
        Some("authentication_error" | "permission_error") => 401,
        Some("not_found_error") => 404,
        // Responses has codes such as `invalid_prompt`, `image_too_large` and `bio_policy`.
        _ if ["invalid", "image", "policy"].iter().any(|word| error["code"].as_str().unwrap_or("").contains(word)) => {
            400
        }
        _ => 500,
    });
    let words = message(&event).unwrap_or(data);
    Failure::new(kind(status, retry_delay(&event).or(stated_delay(words)), data), format!("reported an error: {words}"))
}

fn kind(status: u16, pause: Option<Duration>, body: &str) -> Kind {
    let body = own_words(body).to_lowercase().replace('_', " ");
    let says = |wordings: &[&str]| wordings.iter().any(|wording| body.contains(wording));
    match status {
        _ if status == 402 || says(QUOTA_WORDINGS) => Kind::QuotaSpent,
        // One request that is over a whole minute's allowance will never pass, however long it waits.
        429 if says(&["request too large"]) => Kind::ContextOverflow,
        // Google names the quota that ran out, and suggests seconds of delay even when it is the day's.
        429 if says(&["perday", "limit: 0"]) => Kind::QuotaSpent,
        429 => Kind::Busy(pause),
        401 | 403 => Kind::BadKey,
        400 if says(&["api key invalid", "api key not valid", "api key expired", "failed precondition"]) => {
            Kind::BadKey
        }
        _ if status == 413 || says(OVERFLOW_WORDINGS) => Kind::ContextOverflow,
        300..=399 | 404 | 405 | 501 => Kind::Misdirected,
        408 | 409 | 500.. if pause.is_some() => Kind::Busy(pause),
        408 | 409 | 500.. => Kind::Broken,
        _ => Kind::Rejected,
    }
}

/// Some servers quote the request in their error, and a prompt may say anything.
fn own_words(body: &str) -> String {
    let Ok(json) = serde_json::from_str::<Value>(body) else { return body.into() };
    let error = ["/error", "/0/error", "/detail"].into_iter().find_map(|place| json.pointer(place)).unwrap_or(&json);
    let fields = ["/message", "/type", "/code", "/status", "/details", "/metadata/raw", "/0/msg"];
    let words = fields.into_iter().filter_map(|field| error.pointer(field)).chain(error.is_string().then_some(error));
    words.map(Value::to_string).collect()
}

fn message(body: &Value) -> Option<&str> {
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
    places.into_iter().find_map(|place| body.pointer(place)?.as_str())
}

/// A stream has no headers left to ask in, so OpenAI writes "Please try again in 1.5s."
fn stated_delay(words: &str) -> Option<Duration> {
    let delay = words.split_once("try again in ")?.1.split(' ').next()?.trim_end_matches('.');
    delay.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// Google asks for its pause in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body.pointer("/error/details").or(body.pointer("/0/error/details"))?.as_array()?;
    let seconds = details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// The pause that the headers ask for, in milliseconds, in seconds or as a date.
pub(super) fn pause(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number =
        |name, per_second: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        // Measured on the provider's own clock, which may differ from ours.
        Some(date("retry-after")?.duration_since(date("date").unwrap_or(now)).unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_wording_of_a_full_window_is_an_overflow() {
        for (status, words) in [
            (400, "request (900 tokens) exceeds the available context size (512 tokens)"),
            (400, "This model's maximum context length is 8192 tokens."),
            (400, "context_length_exceeded"),
            (400, "prompt is too long: 210000 tokens > 200000 maximum"),
            (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            (400, "Input is too long for requested model."),
            (400, "Please reduce the length of the messages."),
            (422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
            (429, "Request too large for this model on tokens per min"),
            (500, "Context size has been exceeded."),
            (413, ""),
        ] {
            let body = json!({"error": {"message": words}}).to_string();
            assert_eq!(of_response(status, None, &body).kind, Kind::ContextOverflow, "{words}");
        }
    }

    #[test]
    fn other_refusals_are_told_apart() {
        for (status, body, kind) in [
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Kind::QuotaSpent),
            (400, "Your credit balance is too low", Kind::QuotaSpent),
            (400, r#"{"error":{"type":"billing_error"}}"#, Kind::QuotaSpent),
            (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, Kind::QuotaSpent),
            (429, r#"{"error":{"details":{"error_code":"ramp_limit_exceeded"}}}"#, Kind::Busy(None)),
            (404, r#"{"error":{"code":"DeploymentNotFound"}}"#, Kind::Misdirected),
            (400, r#"{"error":{"code":"content_filter"}}"#, Kind::Rejected),
            (429, r#"{"error":{"details":[{"retryDelay":"7s"}]}}"#, Kind::Busy(Some(Duration::from_secs(7)))),
            (429, r#"{"error":{"details":[{"violations":[{"quotaId":"RequestsPerDay"}]}]}}"#, Kind::QuotaSpent),
            (400, r#"{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}"#, Kind::BadKey),
            (429, "Too many tokens, please wait", Kind::Busy(None)),
            (401, "", Kind::BadKey),
            (404, "<html>", Kind::Misdirected),
            (400, "temperature is out of range", Kind::Rejected),
            (400, r#"{"error":{"message":"Invalid role","input":"my credit balance"}}"#, Kind::Rejected),
            (422, r#"{"detail":[{"msg":"Field required","input":"the context window"}]}"#, Kind::Rejected),
            (400, r#"{"error":"prompt is too long"}"#, Kind::ContextOverflow),
            (529, "overloaded", Kind::Broken),
        ] {
            assert_eq!(of_response(status, None, body).kind, kind, "{status} {body}");
        }
    }

    #[test]
    fn only_a_request_that_never_reached_a_model_is_declined() {
        let declined = |status| of_response(status, None, "").declined;
        assert!([400, 429, 503, 529].into_iter().all(declined) && ![408, 500, 502, 504].into_iter().any(declined));
    }

    #[test]
    fn a_pause_is_read_in_each_of_its_forms() {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 00:00:00 GMT").unwrap();
        for (headers, millis) in [
            (&[("retry-after", "86400")][..], Some(86_400_000)),
            (&[("retry-after", "1.5")], Some(1500)),
            (&[("retry-after", "1"), ("retry-after-ms", "250")], Some(250)),
            (&[("retry-after", "Fri, 01 Jan 2027 00:00:07 GMT")], Some(7000)),
            (
                &[("retry-after", "Fri, 01 Jan 2027 01:00:07 GMT"), ("date", "Fri, 01 Jan 2027 01:00:00 GMT")],
                Some(7000),
            ),
            (&[("retry-after", "Thu, 31 Dec 2026 00:00:00 GMT")], Some(0)),
            (&[("retry-after", "-1")], None),
            (&[("retry-after", "NaN")], None),
            (&[("retry-after", "soon")], None),
        ] {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(pause(&map, now), millis.map(Duration::from_millis), "{headers:?}");
        }
    }
}
