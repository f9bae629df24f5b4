//! A server's request for input as a question, and a person's words as its answer.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use schemas::{
    questions::{MAX_CHOICE_BYTES, MAX_CHOICES, MAX_QUESTION_BYTES},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const ACCEPT: &str = "ok";
const DECLINE: &str = "decline";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Form {
    message: String,
    requested_schema: Value,
    url: Option<String>,
}

impl Form {
    pub(crate) fn of(request: &ElicitRequestParams) -> Self {
        Self::deserialize(json!(request)).unwrap_or_default()
    }

    fn fields(&self) -> Vec<(&String, &Value)> {
        self.requested_schema["properties"].as_object().into_iter().flatten().collect()
    }

    /// With the answers to suggest. `fault` is what was wrong with the last one.
    pub(crate) fn question(&self, server: &str, fault: Option<String>) -> (String, Vec<String>) {
        let mut lines = Vec::from_iter(fault.map(|fault| format!("That answer does not fit: {fault}.")));
        lines.push(format!("The MCP server {server} asks: {}", self.message));
        lines.extend(self.url.iter().map(|url| format!("It wants you to open {url} and then answer `{ACCEPT}`.")));
        let fields = self.fields();
        lines.extend(fields.iter().map(|(name, field)| describe(name, field)));
        let mut choices = match fields[..] {
            [(_, field)] => options(field),
            [] => vec![ACCEPT.into()],
            _ => {
                lines.push(format!("Answer with a line `NAME: VALUE` for each, or `{ACCEPT}` for the defaults."));
                Vec::new()
            }
        };
        choices.retain(|choice| !choice.trim().is_empty() && choice.len() <= MAX_CHOICE_BYTES);
        choices.truncate(MAX_CHOICES - 1);
        choices.push(DECLINE.into());
        (text::preview(&lines.join("\n"), MAX_QUESTION_BYTES - 4), choices)
    }

    /// Without an answer, the question has expired.
    pub(crate) fn fill(&self, answer: Option<&str>) -> Result<ElicitResult, String> {
        let Some(answer) = answer.map(str::trim) else { return Ok(ElicitResult::new(ElicitationAction::Cancel)) };
        let fields = self.fields();
        if answer.eq_ignore_ascii_case(DECLINE) || (fields.is_empty() && truth(answer) == Some(false)) {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        let is_assent = truth(answer) == Some(true);
        let mut content: Map<String, Value> = match (serde_json::from_str(answer), &fields[..]) {
            (Ok(given), [_, ..]) => given,
            (_, [(name, field)]) => Map::from_iter([((*name).clone(), typed(field, answer))]),
            _ if is_assent => Map::new(),
            (_, []) => return Err(format!("answer `{ACCEPT}` or `{DECLINE}`")),
            _ => answer
                .lines()
                .filter(|line| !line.trim().is_empty())
                .map(|line| self.read_line(line))
                .collect::<Result<_, _>>()?,
        };
        if self.url.is_some() {
            return Ok(ElicitResult::new(ElicitationAction::Accept));
        }
        for (name, field) in fields {
            if let Some(default) = field.get("default") {
                content.entry(name).or_insert_with(|| default.clone());
            }
        }
        let content = Value::Object(content);
        let schema = kit::json_schema::compile_outside("requestedSchema", &self.requested_schema).map_err(|cause| {
            format!("the server's form cannot be checked ({}), so answer `{DECLINE}`", text::preview(&cause, 300))
        })?;
        schema.validate(&content).map_err(|fault| text::preview(&fault.to_string(), 300))?;
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
    }

    fn read_line(&self, line: &str) -> Result<(String, Value), String> {
        let (label, value) = line.split_once([':', '=']).ok_or("each line must be `NAME: VALUE`")?;
        let label = label.trim_start_matches(['-', ' ']).trim();
        let is_called = |name: &str| name.eq_ignore_ascii_case(label);
        let found = self
            .fields()
            .into_iter()
            .find(|(name, field)| is_called(name) || field["title"].as_str().is_some_and(is_called));
        let (name, field) = found.ok_or_else(|| format!("nothing is called {:?}", text::preview(label, 60)))?;
        Ok((name.clone(), typed(field, value.trim())))
    }
}

fn describe(name: &str, field: &Value) -> String {
    let about = field["description"].as_str().or(field["title"].as_str()).map(|about| format!(": {about}"));
    let among =
        Some(options(field)).filter(|options| !options.is_empty()).map(|options| format!(" ({})", options.join(", ")));
    let default = field.get("default").map(|default| format!(" [default: {default}]"));
    format!("- {name}{}", [about, among, default].into_iter().flatten().collect::<String>())
}

fn options(field: &Value) -> Vec<String> {
    let field = field.get("items").unwrap_or(field);
    if field["type"] == "boolean" {
        return vec!["yes".into(), "no".into()];
    }
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    listed.filter_map(|option| option.as_str().or(option["const"].as_str())).map(String::from).collect()
}

fn truth(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "yes" | "y" | "true" | ACCEPT => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}

/// What does not convert stays text, for the schema to refuse.
fn typed(field: &Value, words: &str) -> Value {
    let converted = match field["type"].as_str() {
        Some("boolean") => truth(words).map(Value::Bool),
        Some("number" | "integer") => words.parse().ok().map(Value::Number),
        Some("array") => Some(words.split([',', ';']).map(|item| typed(&field["items"], item.trim())).collect()),
        _ => options(field).into_iter().find(|option| option.eq_ignore_ascii_case(words)).map(Value::String),
    };
    converted.unwrap_or_else(|| words.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_as_people_type_it_or_its_fault_is_named() {
        let properties = json!({
            "age": {"type": "integer", "title": "Your age"},
            "size": {"type": "string", "enum": ["Small", "Large"], "default": "Small"},
            "agrees": {"type": "boolean", "default": false},
        });
        let requested_schema = json!({"type": "object", "properties": properties, "required": ["age"]});
        let form = Form { requested_schema, ..Form::default() };
        for answer in
            ["Your Age = 7\r\n\r\n- SIZE: large\nagrees: Yes", r#"{"age": 7, "size": "Large", "agrees": true}"#]
        {
            assert_eq!(
                form.fill(Some(answer)).unwrap().content,
                Some(json!({"age": 7, "size": "Large", "agrees": true}))
            );
        }
        assert_eq!(
            form.fill(Some("age: 7")).unwrap().content,
            Some(json!({"age": 7, "size": "Small", "agrees": false}))
        );
        for (answer, fault) in
            [("ok", "\"age\" is a required"), ("age: old", "integer"), ("7", "NAME: VALUE"), ("aeg: 7", "aeg")]
        {
            assert!(form.fill(Some(answer)).unwrap_err().contains(fault), "{answer}");
        }
        assert_eq!(form.fill(Some("Decline")).unwrap().action, ElicitationAction::Decline);
        assert_eq!(form.fill(None).unwrap().action, ElicitationAction::Cancel);
    }

    #[test]
    fn a_form_that_cannot_be_checked_can_only_be_declined() {
        let to = |n: u32| json!({"$ref": format!("#/$defs/{}", n.min(25))});
        let doubling: Map<_, _> = (0..=25).map(|n| (n.to_string(), json!({"allOf": [to(n + 1), to(n + 1)]}))).collect();
        let unsound = json!({"properties": {"name": {"type": "string", "pattern": "("}}});
        for requested_schema in [unsound, json!({"properties": {"name": to(0)}, "$defs": doubling})] {
            let form = Form { requested_schema, ..Form::default() };
            assert!(form.fill(Some("Ada")).unwrap_err().contains("cannot be checked"));
            assert_eq!(form.fill(Some("decline")).unwrap().action, ElicitationAction::Decline);
        }
    }
}
