//! A task's `output_schema`: which schemas are taken, and whether an answer matches one.

use jsonschema::{PatternOptions, Validator};
use schemas::{
    Code, Problem,
    message::{Message, Origin, Part, Role},
    text,
};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// With each `$ref` written out. A few references to references would otherwise take for ever to check against.
const MAX_NODES: usize = 100_000;
const MAX_FAULTS: usize = 5;
const MAX_FAULT_BYTES: usize = 200;

pub fn check_schema(schema: &Value) -> Result<(), Problem> {
    let too_large = |limit| Problem::new(Code::TooLarge, format!("`output_schema` is over the limit of {limit}"));
    if !schema.is_object() {
        return Err(Problem::invalid("`output_schema` must be a JSON Schema, given as an object"));
    }
    if depth(schema) > MAX_DEPTH {
        return Err(too_large(format!("{MAX_DEPTH} levels")));
    }
    if schema.to_string().len() > MAX_BYTES {
        return Err(too_large("64 KiB".into()));
    }
    if !expands_within(schema, schema, &mut Vec::new(), &mut { MAX_NODES }) {
        return Err(too_large(format!(
            "{MAX_NODES} values or {MAX_DEPTH} references deep, with each `$ref` written out"
        )));
    }
    compile(schema).map(drop).map_err(|cause| Problem::invalid(format!("`output_schema` is not valid: {cause}")))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn depth(value: &Value) -> usize {
    children(value).map(|child| 1 + depth(child)).max().unwrap_or(0)
}

fn expands_within<'a>(root: &'a Value, node: &'a Value, open: &mut Vec<&'a str>, room: &mut usize) -> bool {
    let Some(left) = room.checked_sub(1).filter(|_| open.len() <= MAX_DEPTH) else { return false };
    *room = left;
    let pointer = node["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    if let Some((pointer, target)) =
        pointer.filter(|it| !open.contains(it)).and_then(|it| Some((it, root.pointer(it)?)))
    {
        open.push(pointer);
        if !expands_within(root, target, open, room) {
            return false;
        }
        open.pop();
    }
    children(node).all(|child| expands_within(root, child, open, room))
}

/// Patterns match in linear time, so look-around is refused.
fn compile(schema: &Value) -> Result<Validator, String> {
    let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
    validator.map_err(|fault| text::preview(&fault.to_string(), MAX_FAULT_BYTES))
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
    let validator = compile(schema)?;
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
            (json!({"description": "a".repeat(MAX_BYTES)}), "64 KiB"),
            ((0..40).fold(json!({}), |inner, _| json!({"items": inner})), "levels"),
            (json!({"$ref": "#/$defs/0", "$defs": doubling}), "written out"),
        ] {
            let detail = check_schema(&schema).unwrap_err().detail;
            assert!(detail.contains(cause), "{detail}");
        }
        check_schema(&json!({"properties": {"children": {"items": {"$ref": "#"}}}})).unwrap();
    }
}
