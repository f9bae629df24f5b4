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
/// Following a reference reads its address, and this many bytes of that count as a value.
const BYTES_A_NODE: usize = 64;
/// With each `$ref` written out too. It keeps the walk, and the validator, within a thread's stack.
const MAX_LEVELS: usize = 256;
const MAX_FAULT_BYTES: usize = 200;
/// The address of a schema that gives itself none, as the validator has it.
const BASE: &str = "json-schema:///";
const ADDRESSES: [&str; 6] = ["$ref", "$dynamicRef", "$recursiveRef", "$id", "id", "$schema"];
/// The keywords whose schemas are for a value's members or items.
const FOR_PARTS: [&str; 5] = ["properties", "patternProperties", "additionalProperties", "items", "prefixItems"];

fn too_large(field: &str, limit: &str) -> Problem {
    Problem::new(Code::TooLarge, format!("`{field}` is over the limit of {limit}"))
}

fn not_valid(field: &str, cause: &str) -> Problem {
    Problem::invalid(format!("`{field}` is not valid: {cause}"))
}

fn brief(fault: impl ToString) -> String {
    text::preview(&fault.to_string(), MAX_FAULT_BYTES)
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
fn check_expansion(field: &str, schema: &Value) -> Result<(), Problem> {
    if Expansion::of(schema).map_err(|fault| not_valid(field, &brief(fault)))? {
        return Ok(());
    }
    let limit = format!("{MAX_NODES} values, {MAX_LEVELS} levels or {MAX_DEPTH} references deep");
    Err(too_large(field, &format!("{limit}, with each `$ref` written out")))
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
    /// The targets that are being written out, outermost first.
    open: Vec<*const Value>,
    /// Those that have led back to themselves.
    recursive: HashSet<*const Value>,
    room: usize,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    resolver: &'a Resolver<'a>,
    draft: Draft,
    level: usize,
    /// Since the last reference, the walk has passed to a part of the value that is checked. Recursion there goes only
    /// as deep as the value does, so it is written out once.
    is_for_part: bool,
}

impl Expansion {
    /// Whether it is within the limits.
    fn of(schema: &Value) -> Result<bool, referencing::Error> {
        let draft = Draft::default().detect(schema);
        let root = draft.create_resource_ref(schema);
        let base = referencing::uri::from_str(root.id().unwrap_or(BASE))?;
        let registry = Registry::new().add(base.as_str(), root)?.draft(draft);
        let registry = registry.retrieve_known_draft_meta_schemas(true).skip_ignored_conditionals().prepare()?;
        let mut expansion = Self { open: Vec::new(), recursive: HashSet::new(), room: MAX_NODES };
        Ok(expansion.fits(schema, Place { resolver: &registry.resolver(base), draft, level: 0, is_for_part: false }))
    }

    fn fits(&mut self, node: &Value, at: Place) -> bool {
        let addresses = ADDRESSES.iter().filter_map(|keyword| node[keyword].as_str());
        let bytes: usize = addresses.map(|address| at.resolver.base_uri().as_str().len() + address.len()).sum();
        let is_shallow = self.open.len() <= MAX_DEPTH && at.level <= MAX_LEVELS;
        let Some(left) = self.room.checked_sub(1 + bytes / BYTES_A_NODE).filter(|_| is_shallow) else { return false };
        self.room = left;
        if !targets(node, at.resolver).into_iter().all(|target| self.follow(target, at)) {
            return false;
        }
        let mut enter = |child, is_for_part| {
            let draft = at.draft.detect(child);
            let inner = at.resolver.descend_into(draft.create_resource_ref(child)).ok();
            let resolver = inner.as_ref().unwrap_or(at.resolver);
            self.fits(child, Place { resolver, draft, level: at.level + 1, is_for_part })
        };
        match node.as_object() {
            Some(all) => all.iter().all(|(key, child)| enter(child, at.is_for_part || FOR_PARTS.contains(&&**key))),
            None => children(node).all(|child| enter(child, at.is_for_part)),
        }
    }

    fn follow(&mut self, target: Resolved, from: Place) -> bool {
        let (node, resolver, draft) = target.into_inner();
        if from.is_for_part && self.recursive.contains(&ptr::from_ref(node)) {
            return true;
        }
        if let Some(first) = self.open.iter().position(|&open| ptr::eq(open, node)) {
            self.recursive.extend(&self.open[first..]);
            return true;
        }
        self.open.push(node);
        let (resolver, draft) = (&resolver, draft.detect(node));
        let fits = self.fits(node, Place { resolver, draft, level: from.level + 1, is_for_part: false });
        self.open.pop();
        fits
    }
}

/// A reference that leads nowhere is the validator's to refuse, unless it is only data, as in a `const`.
fn targets<'a>(node: &Value, resolver: &Resolver<'a>) -> Vec<Resolved<'a>> {
    let found = [
        node["$ref"].as_str().map(|reference| resolver.lookup(reference)),
        node["$dynamicRef"].as_str().map(|reference| resolver.lookup_dynamic_ref(reference)),
        node["$recursiveRef"].as_str().map(|_| resolver.lookup_recursive_ref()),
    ];
    found.into_iter().flatten().flatten().collect()
}

/// Patterns match in linear time, so look-around is refused.
pub fn compile(schema: &Value) -> Result<Validator, String> {
    let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema);
    validator.map_err(brief)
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
    fn nesting_an_older_draft_or_a_long_address_is_no_way_round_the_limit() {
        let nested = with_definitions(31, |n| (0..60).fold(to((n + 1).min(30)), |inner, _| json!({"not": inner})));
        let older = with_definitions(26, |n| {
            let next = json!({"$id": "ignored", "$ref": format!("#/$defs/{}", (n + 1).min(25))});
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "allOf": [next, next]})
        });
        let long = with_definitions(11, |n| match n {
            10 => json!({"examples": [{"$id": " ".repeat(60_000)}]}),
            _ => json!({"allOf": [to(n + 1), to(n + 1)]}),
        });
        for schema in [nested, older, long] {
            assert_eq!(check_expansion("parameters", &schema).unwrap_err().code, Code::TooLarge);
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
