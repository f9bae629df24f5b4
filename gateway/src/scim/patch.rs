//! The operations of a `PATCH`, each with one path.

use schemas::Problem;
use serde_json::Value;

use super::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Add,
    Replace,
    Remove,
}

pub(super) struct Edit {
    pub(super) verb: Verb,
    /// As it was sent, since a filter's value may depend on its case.
    pub(super) path: String,
    pub(super) value: Value,
}

/// An operation with no path stands for one on each attribute of its value.
pub(super) fn edits(document: &Value) -> Result<Vec<Edit>, Refusal> {
    let malformed = |detail: &str| Refusal(Problem::invalid(detail), Some("invalidSyntax"));
    let mut edits = Vec::new();
    for operation in document["operations"].as_array().ok_or_else(|| malformed("`Operations` must be a list"))? {
        let verb = match operation["op"].as_str().map(str::to_lowercase).as_deref() {
            Some("add") => Verb::Add,
            Some("replace") => Verb::Replace,
            Some("remove") => Verb::Remove,
            _ => return Err(malformed("`op` must be add, replace or remove")),
        };
        match (operation["path"].as_str(), &operation["value"]) {
            (Some(path), value) => edits.push(Edit { verb, path: path.trim().into(), value: value.clone() }),
            (None, Value::Object(attributes)) if verb != Verb::Remove => {
                edits.extend(attributes.iter().map(|(path, value)| Edit {
                    verb,
                    path: path.clone(),
                    value: value.clone(),
                }));
            }
            (None, _) => return Err(Refusal(Problem::invalid("an operation has no `path`"), Some("noTarget"))),
        }
    }
    Ok(edits)
}
