//! A task's `output_schema`: which schemas are taken, and whether an answer matches one.

use kit::json_schema;
use schemas::{
    Problem,
    message::{Message, Origin, Part, Role},
    text,
};
use serde_json::Value;

const MAX_FAULTS: usize = 5;
const MAX_FAULT_BYTES: usize = 200;

pub fn check_schema(schema: &Value) -> Result<(), Problem> {
    json_schema::check("output_schema", schema)
}

/// Goes with the prompt, since not every provider can be held to a schema.
pub(super) fn demand(schema: &Value) -> Part {
    let text = format!("Give your final answer as JSON alone, matching this JSON Schema:\n{schema}");
    Part::Text { text, origin: Origin::User, tainted: false }
}

pub(super) fn request_for_repair(reason: &str) -> Message {
    let text = format!("That answer was refused: {reason}. Answer again, with JSON alone that matches the schema.");
    Message { role: Role::User, parts: vec![Part::Text { text, origin: Origin::User, tainted: false }] }
}

/// The answer's JSON text, without the fence that models like to put round it, or why it will not do.
pub(super) fn conform(schema: &Value, answer: &str) -> Result<String, String> {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let json = fenced.map_or(answer, |(_language, inside)| inside).trim();
    let value: Value = serde_json::from_str(json).map_err(|fault| format!("it is not JSON ({fault})"))?;
    let validator = json_schema::compile(schema)?;
    let faults = validator.iter_errors(&value).take(MAX_FAULTS).map(|fault| {
        let place = fault.instance_path().as_str();
        let name = if place.is_empty() { "the answer".to_owned() } else { format!("`{place}`") };
        text::preview(&fault.masked_with(name).to_string(), MAX_FAULT_BYTES)
    });
    match faults.collect::<Vec<_>>().join("; ") {
        faults if faults.is_empty() => Ok(json.into()),
        faults => Err(faults),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn an_answer_is_its_json_with_or_without_a_fence() {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
        for answer in ["{\"n\": 1}", " {\"n\": 1}\n", "```json\n{\"n\": 1}\n```", "```\r\n{\"n\": 1}\r\n```\n"] {
            assert_eq!(conform(&schema, answer).unwrap(), "{\"n\": 1}");
        }
        for (answer, cause) in [("", "not JSON"), ("Sure: {}", "not JSON"), ("{}", "\"n\""), ("{\"n\":\"1\"}", "`/n`")]
        {
            let reason = conform(&schema, answer).unwrap_err();
            assert!(reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn a_schema_that_is_wrong_or_costly_is_refused() {
        let doubling = (0..25).map(|n| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (n.to_string(), json!({"allOf": [next, next]}))
        });
        let doubling: Map<_, _> = doubling.chain([("25".into(), json!({}))]).collect();
        for (schema, cause) in [
            (json!("object"), "as an object"),
            (json!({"type": "thing"}), "not valid"),
            (json!({"$ref": "file:///schema.json"}), "not valid"),
            (json!({"pattern": "(?=a)"}), "not valid"),
            (json!({"description": "a".repeat(64 << 10)}), "64 KiB"),
            ((0..40).fold(json!({}), |inner, _| json!({"items": inner})), "levels"),
            (json!({"$ref": "#/$defs/0", "$defs": doubling}), "written out"),
        ] {
            let detail = check_schema(&schema).unwrap_err().detail;
            assert!(detail.contains(cause), "{detail}");
        }
        check_schema(&json!({"properties": {"children": {"items": {"$ref": "#"}}}})).unwrap();
    }
}
