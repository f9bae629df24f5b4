//! The tools that agents can call.

use askama::Template;
use axum::response::Response;
use schemas::tools::{Catalogue, GetCatalogue, ToolSpec};

use crate::{frame::Section, show, visitor::Visitor};

#[derive(Template)]
#[template(path = "system/tools.html")]
struct Tools {
    catalogue: Catalogue,
}

struct Argument<'a> {
    name: &'a str,
    is_required: bool,
    description: &'a str,
}

/// The required ones first.
fn arguments(tool: &ToolSpec) -> Vec<Argument<'_>> {
    let required = tool.parameters["required"].as_array();
    let properties = tool.parameters["properties"].as_object().into_iter().flatten();
    let mut arguments: Vec<_> = properties
        .map(|(name, schema)| Argument {
            name,
            is_required: required.is_some_and(|names| names.iter().any(|required| required == name)),
            description: schema["description"].as_str().unwrap_or_default(),
        })
        .collect();
    arguments.sort_by_key(|argument| !argument.is_required);
    arguments
}

pub(super) async fn list(visitor: Visitor) -> Response {
    let body = async { Ok(Tools { catalogue: visitor.read(&GetCatalogue {}).await? }) };
    visitor.show(Section::SYSTEM, "Tools", body).await
}
