//! Request bodies. They are read as JSON, or as a file, whatever their `Content-Type`, since `curl -d` calls them a form.

use std::time::Duration;

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    extract::{FromRequest, Request},
    http::header,
};
use futures::StreamExt;
use schemars::JsonSchema;
use schemas::{Code, Problem, task::MAX_PROMPT_BYTES, text::preview};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    download::BYTES,
    failure::Failure,
    openapi::{Describe, Operation},
};

/// JSON can spend six bytes on each byte of a prompt, as in `\u001b`.
const MAX_BODY_BYTES: usize = 6 * MAX_PROMPT_BYTES + (1 << 20);
const MAX_SILENCE: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);

pub(crate) struct JsonBody<T>(pub(crate) T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        Ok(Self(parse(&read(request.into_body(), MAX_BODY_BYTES, "a prompt may be at most 4 MiB").await?)?))
    }
}

impl<T: JsonSchema> Describe for JsonBody<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.request_schema::<T>();
        operation
            .set("requestBody", json!({ "required": true, "content": { "application/json": { "schema": schema } } }));
    }
}

pub(crate) struct FileBody<const MAX_BYTES: usize>(pub(crate) Bytes);

impl<S: Sync, const MAX_BYTES: usize> FromRequest<S> for FileBody<MAX_BYTES> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let media_type = request.headers().get(header::CONTENT_TYPE);
        // It would be stored with its envelope.
        if media_type.is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"multipart/form-data")) {
            tokio::spawn(discard(request.into_body().into_data_stream()));
            return Err(Problem::invalid("send the file as the whole body, as `curl --data-binary @FILE` does").into());
        }
        Ok(Self(read(request.into_body(), MAX_BYTES, "no file may be larger").await?.into()))
    }
}

impl<const MAX_BYTES: usize> Describe for FileBody<MAX_BYTES> {
    fn describe(operation: &mut Operation<'_>) {
        let file = json!({ "schema": { "type": "string", "format": "binary" } });
        operation.set("requestBody", json!({ "required": true, "content": { BYTES: file } }));
    }
}

pub(crate) async fn read(body: Body, max_bytes: usize, rule: &str) -> Result<Vec<u8>, Problem> {
    let declared = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while declared <= max_bytes as u64 && bytes.len() <= max_bytes {
        match timeout(MAX_SILENCE, chunks.next()).await {
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
            Ok(None) => return Ok(bytes),
            Ok(Some(Err(error))) => return Err(Problem::invalid(format!("the body did not arrive whole: {error}"))),
            Err(_) => return Err(Problem::invalid(format!("no more of the body arrived for {MAX_SILENCE:?}"))),
        }
    }
    tokio::spawn(discard(chunks));
    let (count, unit) =
        if max_bytes.is_multiple_of(1 << 20) { (max_bytes >> 20, "MiB") } else { (max_bytes / 1_000_000, "MB") };
    let detail = format!("the body is over {count} {unit}; {rule}");
    Err(Problem::new(Code::TooLarge, detail))
}

/// Many clients read no reply until they have sent everything, and would report a broken pipe in place of the refusal.
async fn discard(mut chunks: BodyDataStream) {
    let _ = timeout(LINGER, async { while let Some(Ok(_)) = chunks.next().await {} }).await;
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    // RFC 8259 lets a parser ignore the byte-order mark that Windows editors write.
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let malformed = |error| Problem::new(Code::MalformedJson, format!("the body is not valid JSON: {error}"));
    // Syntax comes first, so that a cut body is not blamed on a field.
    serde_json::from_slice::<serde::de::IgnoredAny>(json).map_err(malformed)?;
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid("the body must be a JSON object"));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(|error| {
        if !error.inner().is_data() {
            return malformed(error.into_inner());
        }
        // Both can quote the input, which can be megabytes long.
        let (path, cause) = (preview(&error.path().to_string(), 100), preview(&error.inner().to_string(), 300));
        Problem::invalid(if path == "." { cause } else { format!("`{path}`: {cause}") })
    })
}

#[cfg(test)]
mod tests {
    use schemas::task::NewTask;

    use super::*;

    #[test]
    fn a_bad_body_is_refused_with_its_cause() {
        let deep = format!(r#"{{"prompt": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let long = format!(r#"{{"{}": 1}}"#, "€".repeat(5000));
        let cases: [(&[u8], _, _); 12] = [
            (b"", Code::MalformedJson, "line 1 column 0"),
            (b"prompt=hello", Code::MalformedJson, "line 1 column 1"),
            (b"{\n\"prompt\": 7", Code::MalformedJson, "line 2"),
            (br#"{"prompt": "a"} {"prompt": "b"}"#, Code::MalformedJson, "trailing characters"),
            (b"{\"prompt\": \"caf\xe9\"}", Code::MalformedJson, "invalid unicode"),
            (br#"["hello"]"#, Code::InvalidRequest, "JSON object"),
            (b"{}", Code::InvalidRequest, "missing field `prompt`"),
            (br#"{"promt": "a"}"#, Code::InvalidRequest, "unknown field `promt`"),
            (br#"{"prompt": "a", "prompt": "b"}"#, Code::InvalidRequest, "duplicate field `prompt`"),
            (br#"{"prompt": "a", "session_id": "a.b"}"#, Code::InvalidRequest, "`session_id`: \"a.b\" is not"),
            (deep.as_bytes(), Code::InvalidRequest, "`prompt`: invalid type"),
            (long.as_bytes(), Code::InvalidRequest, "unknown field"),
        ];
        for (body, code, cause) in cases {
            let problem = parse::<NewTask>(body).unwrap_err();
            assert!(problem.code == code && problem.detail.contains(cause), "{cause}: {problem:?}");
            assert!(problem.detail.len() < 500);
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = parse::<NewTask>("\u{feff}{\r\n  \"prompt\": \"é\"\r\n}\r\n".as_bytes());
        assert_eq!(saved, Ok(NewTask { prompt: "é".into(), ..NewTask::default() }));
    }
}
