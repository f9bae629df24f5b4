//! A tool's JSON Schema, and the check of arguments against it. Arguments are refused, never repaired.

use anyhow::{anyhow, ensure};
use jsonschema::{ValidationError, Validator};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use schemas::text;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// From here on, RFC 8785 gives different integers one form, and so one fingerprint.
const FIRST_BLURRED_INTEGER: f64 = (1u64 << 53) as f64;
const MAX_FAULTS: usize = 5;
const MAX_FAULT_BYTES: usize = 200;

/// Holds nothing that a model does not need, since it is sent with every prompt.
pub(crate) fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let trim = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("title");
        schema.remove("format");
    });
    settings.with_transform(trim).into_generator().into_root_schema_for::<A>().to_value()
}

pub(crate) fn parse<A: DeserializeOwned>(schema: &Validator, arguments: &Value) -> anyhow::Result<A> {
    let faults: Vec<_> = schema.iter_errors(arguments).take(MAX_FAULTS).map(|fault| describe(&fault)).collect();
    ensure!(faults.is_empty(), "invalid arguments: {}", faults.join("; "));
    ensure!(is_exact(arguments), "invalid arguments: a number must be smaller than 2^53");
    A::deserialize(arguments).map_err(|fault| anyhow!("invalid arguments: {fault}"))
}

/// Leaves out the value, which can be megabytes long.
fn describe(fault: &ValidationError) -> String {
    let place = fault.instance_path().as_str().trim_start_matches('/');
    let name = if place.is_empty() { "the arguments' value".to_owned() } else { format!("`{place}`") };
    text::preview(&fault.masked_with(name).to_string(), MAX_FAULT_BYTES)
}

fn is_exact(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() < FIRST_BLURRED_INTEGER),
        Value::Array(items) => items.iter().all(is_exact),
        Value::Object(fields) => fields.values().all(is_exact),
        Value::Null | Value::Bool(_) | Value::String(_) => true,
    }
}
