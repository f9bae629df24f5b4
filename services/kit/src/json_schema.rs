//! Which of users' JSON Schemas are taken: those that cannot take long to check against.

use std::collections::HashSet;

use jsonschema::{PatternOptions, Validator};
use schemas::{Code, Problem, text};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// With each `$ref` written out. A few references to references would otherwise take for ever to check against.
const MAX_NODES: usize = 100_000;
const MAX_FAULT_BYTES: usize = 200;
/// The keywords whose schemas are for a value's members or items.
const FOR_PARTS: [&str; 5] = ["properties", "patternProperties", "additionalProperties", "items", "prefixItems"];

fn too_large(field: &str, limit: &str) -> Problem {
    Problem::new(Code::TooLarge, format!("`{field}` is over the limit of {limit}"))
}

/// `field` names it in a refusal.
pub fn check(field: &str, schema: &Value) -> Result<(), Problem> {
    if !schema.is_object() {
        return Err(Problem::invalid(format!("`{field}` must be a JSON Schema, given as an object")));
    }
    if depth(schema) > MAX_DEPTH {
        return Err(too_large(field, &format!("{MAX_DEPTH} levels")));
    }
    if schema.to_string().len() > MAX_BYTES {
        return Err(too_large(field, "64 KiB"));
    }
    check_expansion(field, schema)?;
    compile(schema).map(drop).map_err(|cause| Problem::invalid(format!("`{field}` is not valid: {cause}")))
}

/// Only the limit on what the references come to, for the schemas of others' tools, whose patterns may look around.
pub fn check_expansion(field: &str, schema: &Value) -> Result<(), Problem> {
    let mut expansion = Expansion { root: schema, open: Vec::new(), recursive: HashSet::new(), room: MAX_NODES };
    if expansion.fits(schema, false) {
        return Ok(());
    }
    Err(too_large(field, &format!("{MAX_NODES} values or {MAX_DEPTH} references deep, with each `$ref` written out")))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn depth(value: &Value) -> usize {
    children(value).map(|child| 1 + depth(child)).max().unwrap_or(0)
}

/// A walk through a schema that follows each `$ref`.
struct Expansion<'a> {
    root: &'a Value,
    /// The references that are being written out, outermost first.
    open: Vec<&'a str>,
    /// Those that have led back to themselves.
    recursive: HashSet<&'a str>,
    room: usize,
}

impl<'a> Expansion<'a> {
    /// `is_for_part` says that, since the last reference, the walk has passed to a part of the value that is checked.
    /// Recursion there goes only as deep as the value does, so it is written out once.
    fn fits(&mut self, node: &'a Value, is_for_part: bool) -> bool {
        let Some(left) = self.room.checked_sub(1).filter(|_| self.open.len() <= MAX_DEPTH) else { return false };
        self.room = left;
        if let Some(pointer) = node["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'))
            && !(is_for_part && self.recursive.contains(pointer))
            && !self.follow(pointer)
        {
            return false;
        }
        match node.as_object() {
            Some(fields) => {
                fields.iter().all(|(key, child)| self.fits(child, is_for_part || FOR_PARTS.contains(&key.as_str())))
            }
            None => children(node).all(|child| self.fits(child, is_for_part)),
        }
    }

    fn follow(&mut self, pointer: &'a str) -> bool {
        if let Some(first) = self.open.iter().position(|open| *open == pointer) {
            self.recursive.extend(&self.open[first..]);
            return true;
        }
        let Some(target) = self.root.pointer(pointer) else { return true };
        self.open.push(pointer);
        let fits = self.fits(target, false);
        self.open.pop();
        fits
    }
}

/// Patterns match in linear time, so look-around is refused.
pub fn compile(schema: &Value) -> Result<Validator, String> {
    let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
    validator.map_err(|fault| text::preview(&fault.to_string(), MAX_FAULT_BYTES))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    fn to(number: usize) -> Value {
        json!({"$ref": format!("#/$defs/{number}")})
    }

    fn with_definitions(count: usize, define: impl Fn(usize) -> Value) -> Value {
        let definitions: Map<_, _> = (0..count).map(|number| (number.to_string(), define(number))).collect();
        json!({"type": "object", "properties": {"filter": to(0)}, "$defs": definitions})
    }

    #[test]
    fn recursion_and_look_around_are_within_the_limit() {
        let all: Vec<_> = (0..20).map(to).collect();
        let mutual = with_definitions(20, |_| json!({"properties": {"of": {"items": {"anyOf": all}}}}));
        let tree = json!({"properties": {"name": {"pattern": "^(?!-)"}, "children": {"items": {"$ref": "#"}}}});
        for schema in [mutual, tree] {
            check_expansion("parameters", &schema).unwrap();
        }
    }

    #[test]
    fn references_that_double_are_refused_even_if_they_come_round_again() {
        for last in [json!({}), to(0), json!({"items": to(0)})] {
            let double = |n: usize| if n < 25 { json!({"allOf": [to(n + 1), to(n + 1)]}) } else { last.clone() };
            assert_eq!(check_expansion("parameters", &with_definitions(26, double)).unwrap_err().code, Code::TooLarge);
        }
    }
}
