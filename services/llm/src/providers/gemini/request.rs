//! A conversation in Gemini's form.

use std::borrow::Cow;

use schemas::{
    llm::{Complete, ToolDefinition},
    message::{self, Message, Role},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    chunk::{Slots, Thought},
    schema,
};
use crate::{
    providers::{
        fields::{self, Fields, unless_blank},
        layout::{self, Piece},
    },
    tool_names::wire_name,
};

/// Gemini refuses a step whose first call is unsigned. This is Google's stand-in for a step that it did not write.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Value>,
    contents: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tools<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters_json_schema: Value,
}

#[derive(Serialize)]
struct Content<'a> {
    #[serde(serialize_with = "role_name")]
    role: Role,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Payload<'a> {
    Text(String),
    InlineData { mime_type: &'a str, data: String },
    FunctionCall { id: &'a str, name: Cow<'a, str>, args: &'a Value },
    FunctionResponse { id: &'a str, name: Cow<'a, str>, response: Outcome<'a> },
}

/// Always text: in an object, Gemini would take a `$ref` for the name of a file.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

pub(super) fn encode<'a>(
    request: &'a Complete,
    history: Vec<(&'a Message, Option<Slots>)>,
    fields: Fields,
) -> Request<'a> {
    let function_declarations: Vec<_> = request.tools.iter().map(declaration).collect();
    Request {
        fields,
        system_instruction: unless_blank(&request.system).map(|text| json!({"parts": [{"text": text}]})),
        contents: contents(history),
        tools: Vec::from_iter((!function_declarations.is_empty()).then_some(Tools { function_declarations })),
    }
}

fn declaration(tool: &ToolDefinition) -> Declaration<'_> {
    let mut parameters = schema::simplify(&serde_json::from_str(&tool.parameters.json()).unwrap_or_default()).schema;
    parameters["type"] = "object".into();
    Declaration { name: wire_name(&tool.name), description: &tool.description, parameters_json_schema: parameters }
}

/// Calls must follow a turn of the user's, and their results must have the next turn to themselves.
fn contents(history: Vec<(&Message, Option<Slots>)>) -> Vec<Content<'_>> {
    let mut contents: Vec<Content> = Vec::with_capacity(history.len());
    for (message, slots) in history {
        let is_foreign = slots.is_none();
        let mut parts: Vec<_> =
            layout::arrange(message, slots.unwrap_or_default()).into_iter().flat_map(part).collect();
        if is_foreign
            && let Some(call) = parts.iter_mut().find(|part| matches!(part.data, Payload::FunctionCall { .. }))
        {
            call.thought_signature = Some(UNSIGNED.into());
        }
        match contents.last_mut() {
            Some(last) if last.role == message.role => last.parts.extend(parts),
            _ if parts.is_empty() => {}
            _ => contents.push(Content { role: message.role, parts }),
        }
    }
    // After compaction, the oldest message may be a reply.
    if contents.first().is_some_and(|first| first.role == Role::Assistant) {
        let parts = Vec::from_iter(part(Piece::Text("(The conversation goes on.)".into(), None)));
        contents.insert(0, Content { role: Role::User, parts });
    }
    contents
}

fn part(piece: Piece<'_, Thought>) -> Option<Part<'_>> {
    let thought = matches!(piece, Piece::Block(_));
    let (data, thought_signature) = match piece {
        Piece::Block(Thought { text, signature }) => (Payload::Text(text), Some(signature)),
        Piece::Text(text, signature) => (Payload::Text(text), signature),
        Piece::Part(part, signature) => (data(part)?, signature),
    };
    Some(Part { data, thought, thought_signature })
}

fn data(part: &message::Part) -> Option<Payload<'_>> {
    Some(match part {
        message::Part::Text { .. } | message::Part::Reasoning(_) => return None,
        message::Part::File { artifact, .. } if artifact.media_type == "image/gif" => {
            Payload::Text(format!("(You cannot see {}: your provider takes no GIF.)", artifact.id))
        }
        message::Part::File { artifact, content } => {
            Payload::InlineData { mime_type: &artifact.media_type, data: fields::base64(content) }
        }
        message::Part::ToolCall { id, tool, arguments } => {
            Payload::FunctionCall { id: id.as_str(), name: wire_name(tool), args: arguments }
        }
        message::Part::ToolResult { call_id, tool, output } => {
            let text = fields::result_text(output);
            let response = if output.is_error { Outcome::Error(text) } else { Outcome::Output(text) };
            Payload::FunctionResponse { id: call_id.as_str(), name: wire_name(tool), response }
        }
    })
}

fn role_name<S: serde::Serializer>(role: &Role, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *role == Role::Assistant { "model" } else { "user" })
}
