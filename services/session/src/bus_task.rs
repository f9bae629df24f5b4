//! Reading a task as a bus client sent it: plain text, JSON or MessagePack.

use schemas::{
    Code, Problem, TaskId,
    task::{Encoding, NewTask},
    text,
};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Room for the deepest `output_schema`. The decoder recurses, so this keeps a crafted one from overflowing the stack.
const MAX_DEPTH: usize = 40;
const MAX_CAUSE_BYTES: usize = 400;

#[derive(Debug, PartialEq)]
pub(crate) struct BusTask {
    /// Kept even if the rest is malformed, so that the refusal goes where its sender is listening.
    pub(crate) id: Option<TaskId>,
    pub(crate) encoding: Encoding,
    pub(crate) task: Result<NewTask, Problem>,
}

pub(crate) fn parse(payload: &[u8]) -> BusTask {
    let unnamed = |task| BusTask { id: None, encoding: Encoding::Json, task };
    match str::from_utf8(payload).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok(text) if text.trim_start().starts_with('{') => {
            let malformed =
                |error| refusal(Code::MalformedJson, format!("the task starts with `{{` but is not JSON: {error}"));
            from_fields(serde_json::from_str(text).map_err(malformed), Encoding::Json)
        }
        Ok(text) => unnamed(Ok(NewTask { prompt: text.into(), ..NewTask::default() })),
        // The markers of a MessagePack map, with which no task in UTF-8 begins.
        Err(_) if matches!(payload, [0x80..=0x8f | 0xde | 0xdf, ..]) => {
            let mut decoder = rmp_serde::Deserializer::from_read_ref(payload);
            decoder.set_max_depth(MAX_DEPTH);
            let malformed =
                |error| refusal(Code::InvalidRequest, format!("the task is not valid MessagePack: {error}"));
            from_fields(Map::deserialize(&mut decoder).map_err(malformed), Encoding::MessagePack)
        }
        Err(error) => unnamed(Err(Problem::invalid(format!("the task is not UTF-8, JSON or MessagePack: {error}")))),
    }
}

fn from_fields(fields: Result<Map<String, Value>, Problem>, encoding: Encoding) -> BusTask {
    let mut id = None;
    let task = fields.and_then(|mut fields| {
        let given = serde_json::from_value(fields.remove("id").unwrap_or_default());
        id = given.map_err(|error| refusal(Code::InvalidRequest, format!("`id`: {error}")))?;
        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| refusal(Code::InvalidRequest, error))
    });
    BusTask { id, encoding, task }
}

/// A decoder's message can quote the input, which may be as long as a whole result.
fn refusal(code: Code, cause: impl ToString) -> Problem {
    Problem::new(code, text::preview(&cause.to_string(), MAX_CAUSE_BYTES))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_gives_the_same_prompt() {
        let packed = rmp_serde::to_vec_named(&json!({"prompt": "héllo"})).unwrap();
        let spellings = ["héllo", "\u{feff}héllo", "\u{feff}\r\n {\"prompt\": \"héllo\", \"id\": null}\r\n"];
        for payload in spellings.map(str::as_bytes).into_iter().chain([&packed[..]]) {
            assert_eq!(parse(payload).task.unwrap().prompt, "héllo");
        }
        assert_eq!(parse(&packed).encoding, Encoding::MessagePack);
    }

    #[test]
    fn a_refusal_names_its_cause_and_keeps_the_id() {
        let nested = [&[0x81, 0xa1, b'a'][..], &[0x91; 100_000]].concat();
        let cases: [(&[u8], Option<&str>, &str); 6] = [
            (br#"{"id": "a", "promt": "x"}"#, Some("a"), "unknown field `promt`"),
            (br#"{"id": "a", "prompt": 7}"#, Some("a"), "prompt: invalid type"),
            (br#"{"id": "a.b", "prompt": "x"}"#, None, "not a valid id"),
            (br#"{"prompt": "#, None, "is not JSON"),
            (b"caf\xe9", None, "not UTF-8"),
            (&nested, None, "depth limit"),
        ];
        for (payload, id, cause) in cases {
            let parsed = parse(payload);
            assert_eq!(parsed.id.as_ref().map(TaskId::as_str), id);
            assert!(parsed.task.as_ref().unwrap_err().detail.contains(cause), "{parsed:?}");
        }
    }
}
