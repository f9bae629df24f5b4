//! A conversation in Chat Completions form.

use std::{borrow::Cow, collections::BTreeMap};

use schemas::{
    llm::{ArgumentSchema, Complete},
    message::{self, Part, Role},
};
use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::{Value, value::RawValue};

use crate::tool_names::wire_name;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    fields: &'a BTreeMap<String, Value>,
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
        content: String,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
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
    #[serde(serialize_with = "verbatim")]
    parameters: &'a ArgumentSchema,
}

fn verbatim<S: Serializer>(schema: &ArgumentSchema, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(&schema.json()).map_err(S::Error::custom)?.serialize(serializer)
}

pub(super) fn encode<'a>(request: &'a Complete, fields: &'a BTreeMap<String, Value>) -> Request<'a> {
    let system = unless_blank(request.system.as_str()).map(|content| Message::System { content });
    let messages = system.into_iter().chain(request.messages.iter().flat_map(messages)).collect();
    let tools = request.tools.iter().map(|tool| Tool {
        function: Definition {
            name: wire_name(&tool.name),
            description: &tool.description,
            parameters: &tool.parameters,
        },
    });
    Request { fields, messages, tools: tools.collect() }
}

/// Providers refuse blank content, so a blank message is left out and a blank result says so.
fn messages(message: &message::Message) -> Vec<Message<'_>> {
    let (mut messages, mut tool_calls) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match part {
            Part::Text { .. } | Part::Reasoning(_) | Part::File { .. } => {}
            Part::ToolCall { id, tool, arguments } => {
                let function = Invocation { name: wire_name(tool), arguments: arguments.to_string() };
                tool_calls.push(Call { id: id.as_str(), function });
            }
            Part::ToolResult { call_id, output, .. } => {
                let content = unless_blank(output.text.as_str()).unwrap_or("(no output)");
                messages.push(Message::Tool { tool_call_id: call_id.as_str(), content });
            }
        }
    }
    match (message.role, unless_blank(message.text())) {
        (_, None) if tool_calls.is_empty() => {}
        (Role::Assistant, content) => messages.push(Message::Assistant { content, tool_calls }),
        (Role::User | Role::Tool, content) => messages.extend(content.map(|content| Message::User { content })),
    }
    messages
}

fn unless_blank<T: AsRef<str>>(text: T) -> Option<T> {
    Some(text).filter(|text| !text.as_ref().trim().is_empty())
}
