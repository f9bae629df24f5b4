//! Which of users' JSON Schemas are taken: those that cannot take long to check against.

use std::{collections::HashSet, ptr};

use jsonschema::{PatternOptions, Validator};
use referencing::{Draft, Registry, Resolved, Resolver};
use schemas::{Code, Problem, text};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// With each `$ref` written out. A few references to references would otherwise take for ever to check against.
const MAX_NODES: usize = 100_000;
const MAX_FAULT_BYTES: usize = 200;
/// The address of a schema that gives itself none, as the validator has it.
const BASE: &str = "json-schema:///";
/// The keywords whose schemas are for a value's members or items.
const FOR_PARTS: [&str; 5] = ["properties", "patternProperties", "additionalProperties", "items", "prefixItems"];

fn too_large(field: &str, limit: &str) -> Problem {
    Problem::new(Code::TooLarge, format!("`{field}` is over the limit of {limit}"))
}

fn not_valid(field: &str, cause: &str) -> Problem {
    Problem::invalid(format!("`{field}` is not valid: {}", text::preview(cause, MAX_FAULT_BYTES)))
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
    compile(schema).map(drop).map_err(|cause| not_valid(field, &cause))
}

/// Only the limit on what the references come to.
pub fn check_expansion(field: &str, schema: &Value) -> Result<(), Problem> {
    if Expansion::of(schema).map_err(|fault| not_valid(field, &fault.to_string()))? {
        return Ok(());
    }
    Err(too_large(field, &format!("{MAX_NODES} values or {MAX_DEPTH} references deep, with each `$ref` written out")))
}

/// For the schemas of others' tools and forms, whose patterns may look around.
pub fn compile_outside(field: &str, schema: &Value) -> Result<Validator, String> {
    check_expansion(field, schema).map_err(|problem| problem.detail)?;
    jsonschema::validator_for(schema).map_err(|fault| fault.to_string())
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

fn depth(value: &Value) -> usize {
    children(value).map(|child| 1 + depth(child)).max().unwrap_or(0)
}

/// A walk through a schema that follows each reference as the validator would: by pointer, anchor or `$id`.
struct Expansion {
    draft: Draft,
    /// The targets that are being written out, outermost first.
    open: Vec<*const Value>,
    /// Those that have led back to themselves.
    recursive: HashSet<*const Value>,
    room: usize,
}

impl Expansion {
    /// Whether it is within the limits.
    fn of(schema: &Value) -> Result<bool, referencing::Error> {
        let draft = Draft::default().detect(schema);
        let root = draft.create_resource_ref(schema);
        let base = referencing::uri::from_str(root.id().unwrap_or(BASE))?;
        let registry = Registry::new().add(base.as_str(), root)?.draft(draft);
        let registry = registry.retrieve_known_draft_meta_schemas(true).skip_ignored_conditionals().prepare()?;
        let mut expansion = Self { draft, open: Vec::new(), recursive: HashSet::new(), room: MAX_NODES };
        Ok(expansion.fits(schema, &registry.resolver(base), false))
    }

    /// `is_for_part` says that, since the last reference, the walk has passed to a part of the value that is checked.
    /// Recursion there goes only as deep as the value does, so it is written out once.
    fn fits(&mut self, node: &Value, resolver: &Resolver, is_for_part: bool) -> bool {
        let Some(left) = self.room.checked_sub(1).filter(|_| self.open.len() <= MAX_DEPTH) else { return false };
        self.room = left;
        let targets = [
            node["$ref"].as_str().map(|reference| resolver.lookup(reference)),
            node["$dynamicRef"].as_str().map(|reference| resolver.lookup_dynamic_ref(reference)),
            node["$recursiveRef"].as_str().map(|_| resolver.lookup_recursive_ref()),
        ];
        // One that leads nowhere is the validator's to refuse, unless it is only data, as in a `const`.
        if !targets.into_iter().flatten().flatten().all(|target| self.follow(&target, is_for_part)) {
            return false;
        }
        let mut enter = |child, is_for_part| {
            let inner = resolver.in_subresource(self.draft.detect(child).create_resource_ref(child));
            self.fits(child, inner.as_ref().unwrap_or(resolver), is_for_part)
        };
        match node.as_object() {
            Some(fields) => fields.iter().all(|(key, child)| enter(child, is_for_part || FOR_PARTS.contains(&&**key))),
            None => children(node).all(|child| enter(child, is_for_part)),
        }
    }

    fn follow(&mut self, target: &Resolved, is_for_part: bool) -> bool {
        let address = ptr::from_ref(target.contents());
        if is_for_part && self.recursive.contains(&address) {
            return true;
        }
        if let Some(first) = self.open.iter().position(|open| *open == address) {
            self.recursive.extend(&self.open[first..]);
            return true;
        }
        self.open.push(address);
        let fits = self.fits(target.contents(), target.resolver(), false);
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

    #[test]
    fn references_count_however_they_are_spelled() {
        let spellings = [
            ("$ref", "#/%24defs/", "title"),
            ("$ref", "#n", "$anchor"),
            ("$ref", "n", "$id"),
            ("$dynamicRef", "#n", "$dynamicAnchor"),
        ];
        for (keyword, prefix, naming) in spellings {
            let doubling = |count: usize| {
                with_definitions(count + 1, |n| {
                    let next = if n < count { json!({keyword: format!("{prefix}{}", n + 1)}) } else { json!({}) };
                    json!({naming: format!("n{n}"), "allOf": [next, next]})
                })
            };
            check("schema", &doubling(4)).unwrap();
            assert_eq!(check("schema", &doubling(25)).unwrap_err().code, Code::TooLarge, "{naming}");
        }
    }

    #[test]
    fn a_schema_may_name_itself_or_a_draft_but_nothing_that_would_have_to_be_fetched() {
        for address in ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"] {
            for id in ["order", "https://example.com/order.json#", "urn:example:order", "#"] {
                let properties = json!({"shape": {"$ref": address}, "next": {"$ref": "#"}});
                check("schema", &json!({"$schema": address, "$id": id, "properties": properties})).unwrap();
            }
        }
        let refusal = check("schema", &json!({"$ref": "https://example.com/order.json"})).unwrap_err();
        assert!(refusal.detail.contains("https://example.com/order.json"), "{refusal}");
    }
}
