//! A conversation in Chat Completions form.

use std::borrow::Cow;

use schemas::{
    llm::{ArgumentSchema, Complete},
    message::{self, Part, Role},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Dialect, reasoning::Reasoning};
use crate::{
    providers::fields::{self, Fields, unless_blank},
    reply::Reply,
    tool_names::wire_name,
};

const CEILING: &str = "max_completion_tokens";
const OLD_CEILING: &str = "max_tokens";

#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    fields: Fields,
    messages: Vec<Message<'a>>,
    /// Some servers refuse an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        /// Plain text unless there are files, since not every server takes a list of parts.
        content: Value,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(skip_serializing_if = "String::is_empty")]
        reasoning_content: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        reasoning_details: Vec<Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    /// Chancery's own id. The provider's was never kept, because providers reuse them.
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: Cow<'a, str>,
    arguments: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    #[serde(serialize_with = "fields::verbatim")]
    parameters: &'a ArgumentSchema,
}

/// Adds to the model's fields those that differ from one request to the next.
pub(super) fn fields(mut fields: Fields, dialect: Dialect, request: &Complete, reply: &mut Reply) -> Fields {
    if let Some(ceiling) = fields::ceiling(reply.ceiling, fields::configured_ceiling(&fields)) {
        // OpenAI's reasoning models refuse the old name, and some other servers silently ignore the new one.
        let mut names: Vec<_> = [CEILING, OLD_CEILING].into_iter().filter(|name| fields.contains_key(*name)).collect();
        if names.is_empty() {
            names.push(if dialect == Dialect::Compatible { OLD_CEILING } else { CEILING });
        }
        fields.extend(names.into_iter().map(|name| (name.into(), ceiling.into())));
    }
    if dialect == Dialect::Current {
        fields.entry("prompt_cache_key".into()).or_insert_with(|| fields::cache_key(request).into());
    }
    // Other servers hold the whole reply to the schema, which leaves the model no way to make a call.
    if (dialect != Dialect::Compatible || request.tools.is_empty())
        && let Some(schema) = reply.output_schema().filter(|schema| schema["type"] == "object")
    {
        let format = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        fields.insert("response_format".into(), format);
    }
    fields
}

pub(super) fn encode<'a>(
    request: &'a Complete,
    history: Vec<(&'a message::Message, Option<Reasoning>)>,
    fields: Fields,
) -> Request<'a> {
    let system = unless_blank(request.system.as_str()).map(|content| Message::System { content });
    let history = history.into_iter().flat_map(|(message, reasoning)| messages(message, reasoning.unwrap_or_default()));
    let tools = request.tools.iter().map(|tool| Tool {
        function: Definition {
            name: wire_name(&tool.name),
            description: &tool.description,
            parameters: &tool.parameters,
        },
    });
    Request { fields, messages: system.into_iter().chain(history).collect(), tools: tools.collect() }
}

/// A blank message is left out.
fn messages(message: &message::Message, reasoning: Reasoning) -> Vec<Message<'_>> {
    let (mut messages, mut tool_calls, mut files) = (Vec::new(), Vec::new(), Vec::new());
    let mut extras = reasoning.extras.into_iter();
    for part in &message.parts {
        match part {
            Part::Text { .. } | Part::Reasoning(_) => {}
            Part::File { artifact, content } => {
                let url = fields::data_url(&artifact.media_type, content);
                files.push(if artifact.media_type.starts_with("image/") {
                    json!({"type": "image_url", "image_url": {"url": url}})
                } else {
                    json!({"type": "file", "file": {"filename": artifact.name, "file_data": url}})
                });
            }
            Part::ToolCall { id, tool, arguments } => {
                let function = Invocation { name: wire_name(tool), arguments: arguments.to_string() };
                tool_calls.push(Call { id: id.as_str(), function, extra_content: extras.next().flatten() });
            }
            Part::ToolResult { call_id, output, .. } => {
                messages.push(Message::Tool { tool_call_id: call_id.as_str(), content: fields::result_text(output) });
            }
        }
    }
    messages.extend(match (message.role, unless_blank(message.text())) {
        (Role::Assistant, None) if tool_calls.is_empty() => None,
        (Role::Assistant, content) => Some(Message::Assistant {
            content,
            tool_calls,
            reasoning_content: reasoning.content,
            reasoning_details: reasoning.details,
        }),
        (Role::User | Role::Tool, text) if files.is_empty() => text.map(|text| Message::User { content: text.into() }),
        (Role::User | Role::Tool, text) => {
            let text = text.map(|text| json!({"type": "text", "text": text}));
            Some(Message::User { content: text.into_iter().chain(files).collect() })
        }
    });
    messages
}
