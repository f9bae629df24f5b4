//! Which of users' JSON Schemas are taken: those that cannot take long to check against.

use jsonschema::{PatternOptions, Validator};
use schemas::{Code, Problem, text};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// With each `$ref` written out. A few references to references would otherwise take for ever to check against.
const MAX_NODES: usize = 100_000;
const MAX_FAULT_BYTES: usize = 200;

/// `field` names it in a refusal.
pub fn check(field: &str, schema: &Value) -> Result<(), Problem> {
    let too_large = |limit| Problem::new(Code::TooLarge, format!("`{field}` is over the limit of {limit}"));
    if !schema.is_object() {
        return Err(Problem::invalid(format!("`{field}` must be a JSON Schema, given as an object")));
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
    compile(schema).map(drop).map_err(|cause| Problem::invalid(format!("`{field}` is not valid: {cause}")))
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
pub fn compile(schema: &Value) -> Result<Validator, String> {
    let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
    validator.map_err(|fault| text::preview(&fault.to_string(), MAX_FAULT_BYTES))
}
