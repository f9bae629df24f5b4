//! An answer's schema, in the subset of JSON Schema that Anthropic can hold a model to.

use serde_json::{Map, Value};

const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

/// Leaves out constraints such as `minimum`, which the prompt states and `session` checks. `None` if the subset would
/// forbid what the schema is for: every object in it is closed, and every value has a type.
pub(super) fn enforceable(schema: &Value) -> Option<Value> {
    let each = |schemas: &Value| -> Option<Value> {
        let named = schemas.as_object()?.iter().map(|(name, schema)| Some((name.clone(), enforceable(schema)?)));
        named.collect::<Option<Map<_, _>>>().map(Value::Object)
    };
    let is_plain = |value: &Value| !value.is_object() && !value.is_array();
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object()? {
        let (keyword, value) = match keyword.as_str() {
            "properties" | "$defs" | "definitions" => (keyword.as_str(), each(value)?),
            "items" => ("items", enforceable(value)?),
            "anyOf" | "oneOf" => ("anyOf", value.as_array()?.iter().map(enforceable).collect::<Option<_>>()?),
            "allOf" | "patternProperties" | "prefixItems" => return None,
            "additionalProperties" if *value != false => return None,
            "type" | "required" | "$ref" | "title" | "description" => (keyword.as_str(), value.clone()),
            "const" if is_plain(value) => ("const", value.clone()),
            "enum" if value.as_array()?.iter().all(is_plain) => ("enum", value.clone()),
            "format" if FORMATS.iter().any(|format| value == format) => ("format", value.clone()),
            "minItems" if *value == 1 => ("minItems", value.clone()),
            _ => continue,
        };
        kept.insert(keyword.into(), value);
    }
    if kept.contains_key("enum") || kept.contains_key("const") {
        kept.remove("type");
    } else if schema["type"] == "object"
        || schema["type"].as_array().is_some_and(|types| types.contains(&"object".into()))
    {
        let properties = schema["properties"].as_object()?;
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        required.all(|name| properties.contains_key(name)).then_some(())?;
        kept.insert("additionalProperties".into(), false.into());
    }
    ["type", "anyOf", "$ref", "enum", "const"].iter().any(|keyword| kept.contains_key(*keyword)).then(|| kept.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_are_closed_and_other_constraints_left_out() {
        let schema = json!({"$schema": "x", "type": "object", "required": ["minimum"], "properties": {
            "minimum": {"type": "integer", "minimum": 1},
            "tags": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/tag"}},
        }, "$defs": {"tag": {"oneOf": [{"type": "string", "enum": ["a"]}, {"type": "string", "format": "regex"}]}}});
        let subset = json!({"type": "object", "required": ["minimum"], "additionalProperties": false, "properties": {
            "minimum": {"type": "integer"},
            "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}},
        }, "$defs": {"tag": {"anyOf": [{"enum": ["a"]}, {"type": "string"}]}}});
        assert_eq!(enforceable(&schema), Some(subset));
    }

    #[test]
    fn a_schema_that_closing_would_defeat_is_not_sent() {
        for schema in [
            json!({"type": "object"}),
            json!({"type": "object", "properties": {}, "required": ["a"]}),
            json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
            json!({"type": "array", "items": {}}),
            json!({"type": "object", "properties": {"a": true}}),
        ] {
            assert_eq!(enforceable(&schema), None, "{schema}");
        }
    }
}
