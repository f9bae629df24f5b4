//! The configuration in force, laid out as its file would be.

use askama::Template;
use axum::response::Response;
use serde_json::Value;

use crate::{frame::Section, show, visitor::Visitor};

#[derive(Template)]
#[template(path = "system/configuration.html")]
struct Configuration {
    file: Option<String>,
    names_a_default_model: bool,
    tables: Vec<Table>,
}

struct Table {
    header: String,
    /// A key that is not set has no value.
    settings: Vec<(String, Option<String>)>,
}

pub(super) async fn read(visitor: Visitor) -> Response {
    let body = async {
        let (config, mut tables) = (visitor.caller.gateway.config(), Vec::new());
        for (name, section) in visitor.caller.configuration()? {
            lay_out(&name, &section, &mut tables);
        }
        let file = config.source.as_ref().map(|file| file.display().to_string());
        let names_a_default_model = config.models.contains_key("default") || config.routing.model.is_some();
        Ok(Configuration { file, names_a_default_model, tables })
    };
    visitor.show(Section::SYSTEM, "Configuration", body).await
}

fn lay_out(path: &str, section: &Value, tables: &mut Vec<Table>) {
    let (header, entries) = match section {
        Value::Array(entries) => (format!("[[{path}]]"), entries.as_slice()),
        table => (format!("[{path}]"), std::slice::from_ref(table)),
    };
    for members in entries.iter().filter_map(Value::as_object) {
        let (inner, plain): (Vec<_>, Vec<_>) = members.iter().partition(|(_, value)| value.is_object());
        if !plain.is_empty() {
            let setting =
                |(key, value): (&String, &Value)| (key.clone(), (!value.is_null()).then(|| value.to_string()));
            tables.push(Table { header: header.clone(), settings: plain.into_iter().map(setting).collect() });
        }
        for (key, table) in inner {
            lay_out(&format!("{path}.{key}"), table, tables);
        }
    }
}
