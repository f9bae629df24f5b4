//! A JSON Schema in the subset that Gemini takes. The result only guides the model: calls and answers are checked
//! against the original.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

/// Keywords that Gemini knows, and whose values are not schemas.
const PLAIN: &[&str] = &[
    "default",
    "description",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
    "title",
    "type",
];
/// References are written out in place, so a few lines can stand for any number of nodes.
const MAX_NODES: usize = 2000;
const MAX_DEPTH: usize = 24;

type Node = Map<String, Value>;

pub(super) struct Simplified {
    pub schema: Value,
    /// No part was left open for being recursive, unknown or too large.
    pub is_whole: bool,
}

pub(super) fn simplify(root: &Value) -> Simplified {
    let mut walk = Walk { root, ancestors: Vec::new(), nodes: 0, is_whole: true };
    Simplified { schema: walk.schema(root), is_whole: walk.is_whole }
}

struct Walk<'a> {
    root: &'a Value,
    ancestors: Vec<&'a Value>,
    nodes: usize,
    is_whole: bool,
}

impl<'a> Walk<'a> {
    fn schema(&mut self, source: &'a Value) -> Value {
        let mut node = self.gather(source);
        mend(&mut node);
        node.into()
    }

    /// The keywords of `source` and of all that it includes.
    fn gather(&mut self, source: &'a Value) -> Node {
        let mut node: Node = PLAIN.iter().filter_map(|&name| Some((name.into(), source.get(name)?.clone()))).collect();
        self.nodes += 1;
        let is_recursive = self.ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, source));
        if is_recursive || self.nodes > MAX_NODES || self.ancestors.len() >= MAX_DEPTH {
            self.is_whole = false;
            return node;
        }
        self.ancestors.push(source);
        node.extend(choices(source).map(|choices| ("enum".into(), choices)));
        node.extend(source["required"].as_array().map(|names| ("required".into(), names.clone().into())));
        self.add_children(source, &mut node);
        let referred = source["$ref"].as_str().and_then(|reference| self.resolve(reference));
        for included in referred.into_iter().chain(source["allOf"].as_array().into_iter().flatten()) {
            merge(&mut node, self.gather(included));
        }
        self.ancestors.pop();
        node
    }

    fn add_children(&mut self, source: &'a Value, node: &mut Node) {
        for (keyword, value) in source.as_object().into_iter().flatten() {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    ("properties", properties.iter().map(|(name, schema)| (name, self.schema(schema))).collect())
                }
                ("additionalProperties", Value::Bool(_)) => ("additionalProperties", value.clone()),
                (keyword @ ("items" | "additionalProperties"), Value::Object(_)) => (keyword, self.schema(value)),
                ("items" | "prefixItems", Value::Array(list)) => ("prefixItems", self.list(list)),
                ("anyOf" | "oneOf", Value::Array(list)) => ("anyOf", self.list(list)),
                _ => continue,
            };
            node.insert(keyword.into(), value);
        }
        // Without the patterns, it would forbid the very names that they allow.
        if source.get("patternProperties").is_some() {
            node.insert("additionalProperties".into(), true.into());
        }
    }

    fn list(&mut self, schemas: &'a [Value]) -> Value {
        schemas.iter().map(|schema| self.schema(schema)).collect()
    }

    fn resolve(&mut self, reference: &str) -> Option<&'a Value> {
        let pointer = reference.strip_prefix('#').map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
        self.is_whole &= target.is_some();
        target
    }
}

/// Gemini's `enum` holds only strings and numbers.
fn choices(source: &Value) -> Option<Value> {
    let choices = source.get("const").map(std::slice::from_ref).or(source["enum"].as_array().map(Vec::as_slice))?;
    let choices: Vec<_> = choices.iter().filter(|choice| !choice.is_null()).cloned().collect();
    let is_plain = choices.iter().all(|choice| choice.is_string() || choice.is_number());
    (is_plain && !choices.is_empty()).then(|| choices.into())
}

fn merge(node: &mut Node, included: Node) {
    for (keyword, theirs) in included {
        match (keyword.as_str(), node.get_mut(&keyword), theirs) {
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs),
            ("required", Some(Value::Array(ours)), Value::Array(mut theirs)) => {
                theirs.retain(|name| !ours.contains(name));
                ours.extend(theirs);
            }
            (_, Some(_), _) => {}
            (_, None, theirs) => drop(node.insert(keyword, theirs)),
        }
    }
}

/// Rewrites what is valid JSON Schema, and yet is refused.
fn mend(node: &mut Node) {
    if let Some(Value::Array(mut required)) = node.remove("required") {
        required.retain(|name| name.as_str().and_then(|name| node.get("properties")?.get(name)).is_some());
        node.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    }
    if node.get("type").is_some_and(|kind| kind == "array") {
        node.entry("items").or_insert(json!({}));
    }
    if let Some(Value::Array(kinds)) = node.get("type").cloned() {
        split_by_type(node, &kinds);
    }
}

/// Turns a list of types into `anyOf`. Each nested schema goes to one branch, so the whole does not grow.
fn split_by_type(node: &mut Node, kinds: &[Value]) {
    node.remove("type");
    if node.contains_key("anyOf") {
        return;
    }
    let choices = node.remove("enum");
    let branch = |kind: &Value| {
        let keywords: &[&str] = match kind.as_str() {
            Some("object") => &["properties", "required", "additionalProperties"],
            Some("array") => &["items", "prefixItems", "minItems", "maxItems"],
            Some("string") => &["format", "pattern", "minLength", "maxLength"],
            Some("number" | "integer") => &["minimum", "maximum"],
            _ => &[],
        };
        let mut branch: Node = keywords.iter().filter_map(|keyword| node.remove_entry(*keyword)).collect();
        branch.insert("type".into(), kind.as_str()?.into());
        branch.extend(choices.clone().filter(|_| kind != "null").map(|choices| ("enum".into(), choices)));
        mend(&mut branch);
        Some(Value::Object(branch))
    };
    let branches = kinds.iter().filter_map(branch).collect();
    node.insert("anyOf".into(), branches);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_are_rewritten_and_properties_of_the_same_names_are_not() {
        let simplified = simplify(&json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$defs": {"a place": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}},
            "type": "object",
            "properties": {
                "default": {"type": ["string", "null"], "enum": ["a", null], "default": null},
                "$ref": {"$ref": "#/$defs/a%20place", "description": "Where"},
                "const": {"oneOf": [{"const": 1}, {"const": true}, {"type": "array", "uniqueItems": true}]},
                "both": {"allOf": [{"$ref": "#/$defs/a place"}, {"properties": {"zip": true}, "required": ["zip"]}]},
            },
            "required": ["default", "absent"],
        }));
        let city = json!({"type": "string"});
        let expected = json!({
            "type": "object",
            "properties": {
                "default": {"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}], "default": null},
                "$ref": {"type": "object", "properties": {"city": city}, "required": ["city"], "description": "Where"},
                "const": {"anyOf": [{"enum": [1]}, {}, {"type": "array", "items": {}}]},
                "both": {"type": "object", "properties": {"city": city, "zip": {}}, "required": ["city", "zip"]},
            },
            "required": ["default"],
        });
        assert_eq!((simplified.schema, simplified.is_whole), (expected, true));
    }

    #[test]
    fn a_reference_that_cannot_be_written_out_leaves_its_place_open() {
        for (reference, left) in [("#", json!({"type": "object"})), ("#/none", json!({})), ("other.json", json!({}))] {
            let simplified = simplify(&json!({"type": "object", "properties": {"next": {"$ref": reference}}}));
            assert_eq!((&simplified.schema["properties"]["next"], simplified.is_whole), (&left, false));
        }
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let level = |depth: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
            (depth.to_string(), json!({"anyOf": vec![next; 10]}))
        };
        let simplified = simplify(&json!({"$ref": "#/$defs/0", "$defs": (0..40).map(level).collect::<Node>()}));
        assert!(!simplified.is_whole && simplified.schema.to_string().len() < 50_000);
    }
}
