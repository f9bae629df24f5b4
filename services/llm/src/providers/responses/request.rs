//! A conversation as the input items of a response.

use std::borrow::Cow;

use schemas::{
    llm::{ArgumentSchema, Complete},
    message::{Message, Part, Role},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::event::Slots;
use crate::{
    providers::{
        fields::{self, Fields, unless_blank},
        layout::{self, Piece},
    },
    tool_names::wire_name,
};

#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

/// Only reasoning has an `id`. The provider would look any other up among items that it never stored.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: Role,
        content: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    FunctionCall {
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    #[serde(untagged)]
    Reasoning(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    #[serde(serialize_with = "fields::verbatim")]
    parameters: &'a ArgumentSchema,
    /// Left out, it would make every optional argument a required one.
    strict: bool,
}

pub(super) fn encode<'a>(
    request: &'a Complete,
    history: Vec<(&'a Message, Option<Slots>)>,
    fields: Fields,
) -> Request<'a> {
    let input = history.into_iter().flat_map(|(message, slots)| match message.role {
        Role::Assistant => output_items(message, slots.unwrap_or_default()),
        Role::User | Role::Tool => message.parts.iter().filter_map(call_item).chain(user_item(message)).collect(),
    });
    let tools = request.tools.iter().map(|tool| Tool {
        name: wire_name(&tool.name),
        description: &tool.description,
        parameters: &tool.parameters,
        strict: false,
    });
    let instructions = unless_blank(request.system.as_str());
    Request { fields, instructions, input: input.collect(), tools: tools.collect() }
}

fn output_items(message: &Message, slots: Slots) -> Vec<Item<'_>> {
    let item = |piece| match piece {
        Piece::Block(reasoning) => Some(Item::Reasoning(reasoning)),
        Piece::Text(text, phase) => Some(Item::Message { role: Role::Assistant, content: Value::String(text), phase }),
        Piece::Part(part, _) => call_item(part),
    };
    let mut items: Vec<_> = layout::arrange(message, slots).into_iter().filter_map(item).collect();
    // Reasoning that led to nothing is refused.
    while items.pop_if(|last| matches!(last, Item::Reasoning(_))).is_some() {}
    items
}

fn call_item(part: &Part) -> Option<Item<'_>> {
    match part {
        Part::ToolCall { id, tool, arguments } => {
            Some(Item::FunctionCall { call_id: id.as_str(), name: wire_name(tool), arguments: arguments.to_string() })
        }
        Part::ToolResult { call_id, output, .. } => {
            Some(Item::FunctionCallOutput { call_id: call_id.as_str(), output: fields::result_text(output) })
        }
        Part::Text { .. } | Part::Reasoning(_) | Part::File { .. } => None,
    }
}

fn user_item(message: &Message) -> Option<Item<'_>> {
    let text = unless_blank(message.text()).map(|text| json!({"type": "input_text", "text": text}));
    let content: Vec<_> = text.into_iter().chain(message.parts.iter().filter_map(file)).collect();
    (!content.is_empty()).then(|| Item::Message { role: Role::User, content: content.into(), phase: None })
}

fn file(part: &Part) -> Option<Value> {
    let Part::File { artifact, content } = part else { return None };
    let url = fields::data_url(&artifact.media_type, content);
    Some(if artifact.media_type.starts_with("image/") {
        json!({"type": "input_image", "image_url": url, "detail": "auto"})
    } else {
        json!({"type": "input_file", "filename": artifact.name, "file_data": url})
    })
}
