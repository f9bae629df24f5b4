//! A call's arguments as the fields of a form, and back. What a person leaves alone comes back byte for byte.

use schemas::{Problem, text::escape_controls};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Notation {
    Text,
    Json,
}

#[derive(Debug, Clone)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) text: String,
    notation: Notation,
}

impl Field {
    /// A field for each argument, and a blank one for each that the tool's `schema` offers besides.
    pub(super) fn all(arguments: &Value, schema: &Value) -> Vec<Self> {
        let mut fields: Vec<_> = members(arguments).map(|(name, value)| Self::holding(name, value)).collect();
        fields.sort_by_key(|field| !field.is_one_line());
        fields.extend(members(&schema["properties"]).filter(|(name, _)| arguments.get(name).is_none()).map(
            |(name, property)| {
                let is_text = property["type"] == "string" || property["type"][0] == "string";
                let notation = if is_text { Notation::Text } else { Notation::Json };
                Self { name: name.clone(), text: String::new(), notation }
            },
        ));
        fields
    }

    fn holding(name: &str, value: &Value) -> Self {
        let (notation, text) = match value.as_str().filter(|text| survives_a_form(text)) {
            Some(text) => (Notation::Text, text.replace("\r\n", "\n")),
            None => (Notation::Json, visible_json(value)),
        };
        Self { name: name.into(), text, notation }
    }

    /// A browser sends every line break as CRLF.
    pub(super) fn posted(key: &str, text: &str) -> Option<Self> {
        let (notation, name) = match key.split_once('.')? {
            ("text", name) => (Notation::Text, name),
            ("json", name) => (Notation::Json, name),
            _ => return None,
        };
        Some(Self { name: name.into(), text: text.replace("\r\n", "\n"), notation })
    }

    pub(super) fn key(&self) -> String {
        format!("{}.{}", if self.is_json() { "json" } else { "text" }, self.name)
    }

    pub(super) fn is_json(&self) -> bool {
        self.notation == Notation::Json
    }

    /// In these a line break would be a slip of the finger.
    pub(super) fn is_one_line(&self) -> bool {
        (self.is_json() || ["path", "url"].contains(&self.name.as_str())) && !self.text.contains('\n')
    }

    pub(super) fn rows(&self) -> usize {
        (self.text.lines().count() + 1).clamp(2, 20)
    }

    /// Nothing, if the argument is to be left out.
    fn value(&self, earlier: Option<&Value>) -> Result<Option<Value>, Problem> {
        let had_crlf = earlier.and_then(Value::as_str).is_some_and(|text| text.contains("\r\n"));
        Ok(match self.notation {
            Notation::Text if self.text.is_empty() && earlier.is_none() => None,
            Notation::Text if had_crlf => Some(self.text.replace('\n', "\r\n").into()),
            Notation::Text => Some(self.text.as_str().into()),
            Notation::Json if self.text.trim().is_empty() => None,
            Notation::Json => Some(
                serde_json::from_str(&self.text)
                    .map_err(|error| Problem::invalid(format!("the argument `{}` is not JSON: {error}", self.name)))?,
            ),
        })
    }
}

/// The arguments as `fields` change them.
pub(super) fn apply(fields: &[Field], arguments: &Value) -> Result<Value, Problem> {
    let mut edited: Map<_, _> = arguments.as_object().cloned().unwrap_or_default();
    for field in fields {
        match field.value(arguments.get(&field.name))? {
            Some(value) => edited.insert(field.name.clone(), value),
            None => edited.remove(&field.name),
        };
    }
    Ok(edited.into())
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Its line breaks are all of one kind, and nothing in it is hidden.
fn survives_a_form(text: &str) -> bool {
    let plain = text.replace("\r\n", "\n");
    (plain == text || plain.replace('\n', "\r\n") == text) && escape_controls(&plain) == plain
}

fn visible_json(value: &Value) -> String {
    let spell = |character: char| match character.to_string() {
        plain if escape_controls(&plain) == plain => plain,
        hidden => hidden.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<Vec<_>>().concat(),
    };
    format!("{value:#}").chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn through_a_browser(arguments: &Value, schema: &Value, typed: &str) -> Result<Value, Problem> {
        let post = |field: &Field| Field::posted(&field.key(), &(field.text.clone() + typed).replace('\n', "\r\n"));
        apply(&Field::all(arguments, schema).iter().filter_map(post).collect::<Vec<_>>(), arguments)
    }

    #[test]
    fn a_new_line_ends_as_the_others_do() {
        for (content, edited) in [("a\n", "a\nb\n"), ("a\r\n", "a\r\nb\r\n"), ("", "b\n")] {
            let arguments = through_a_browser(&json!({"content": content}), &Value::Null, "b\n");
            assert_eq!(arguments, Ok(json!({"content": edited})));
        }
    }

    #[test]
    fn bad_json_is_refused_by_the_name_of_its_argument() {
        let problem = through_a_browser(&json!({"limit": 1}), &Value::Null, "x").unwrap_err();
        assert!(problem.detail.contains("`limit` is not JSON"), "{problem}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_untouched_form_changes_nothing_and_hides_nothing(text in "(a|é| |\n|\r\n|\r|\0|\u{202e}|\u{e0041}|\u{85}){0,5}") {
            let arguments = json!({"content": text, "list": [text], "flag": true, "none": null});
            let schema = json!({"properties": {"name": {"type": "string"}, "limit": {"type": "integer"}}});
            prop_assert!(Field::all(&arguments, &schema).iter().all(|field| escape_controls(&field.text) == field.text));
            prop_assert_eq!(through_a_browser(&arguments, &schema, ""), Ok(arguments));
        }
    }
}
