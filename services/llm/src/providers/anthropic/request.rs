//! A conversation in Messages form.

use std::borrow::Cow;

use schemas::{
    llm::{ArgumentSchema, Complete, Purpose},
    message::{self, Part, Role},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    schema,
    thinking::{Layout, Thought},
};
use crate::{
    providers::{
        fields::{self, Fields, unless_blank},
        layout::{Piece, arrange},
    },
    reply::Reply,
    tool_names::wire_name,
};

/// For when nothing sets a ceiling, which this format requires.
const DEFAULT_CEILING: u64 = 16_384;
const LEAST_THINKING_BUDGET: u64 = 1024;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Entry<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: Cow<'a, str> },
    Image { source: Source<'a> },
    Document { source: Source<'a> },
    Thinking { thinking: String, signature: String },
    RedactedThinking { data: String },
    ToolUse { id: &'a str, name: Cow<'a, str>, input: &'a Value },
    ToolResult { tool_use_id: &'a str, content: &'a str, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: String,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    #[serde(serialize_with = "fields::verbatim")]
    input_schema: &'a ArgumentSchema,
}

pub(super) fn encode<'a, 'r: 'a>(
    request: &'a Complete,
    reply: &mut Reply<'r>,
    source: &str,
    mut fields: Fields,
) -> Request<'a> {
    let mut messages = conversation(reply.history(source));
    let mut system = Vec::from_iter(text(request.system.as_str()).map(Entry::from));
    let is_cached = fields.remove("cache_control") != Some(false.into());
    // Writing to the cache costs extra, and a summary's request never comes again.
    if is_cached && request.purpose == Purpose::Turn {
        // The tools and the system prompt are shared between sessions. The last message is the next request's prefix,
        // and the one before finds this request's, which a reply with many calls puts beyond the provider's search.
        let latest = messages.iter_mut().rev().filter(|message| message.role == Role::User).take(2);
        let ends = latest.filter_map(|message| message.content.last_mut()).chain(system.last_mut());
        ends.for_each(|entry| entry.cache_control = Some(json!({"type": "ephemeral"})));
    }
    limit_output(&mut fields, reply.ceiling, &messages);
    if let Some(schema) = reply.output_schema().and_then(schema::enforceable)
        && let Value::Object(config) = fields.entry("output_config".into()).or_insert_with(|| json!({}))
    {
        config.insert("format".into(), json!({"type": "json_schema", "schema": schema}));
    }
    let tools = request.tools.iter().map(|tool| Tool {
        name: wire_name(&tool.name),
        description: &tool.description,
        input_schema: &tool.parameters,
    });
    Request { fields, system, messages, tools: tools.collect() }
}

/// Sets `max_tokens`, and keeps a fixed thinking budget valid under it.
fn limit_output(fields: &mut Fields, reserved: Option<u64>, messages: &[Message]) {
    let budget = fields.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
    let ceiling = fields::ceiling(reserved, fields::configured_ceiling(fields));
    let ceiling = ceiling.unwrap_or(DEFAULT_CEILING.saturating_add(budget.unwrap_or(0)));
    fields.insert("max_tokens".into(), ceiling.into());
    let Some(budget) = budget.map(|budget| if budget < ceiling { budget } else { ceiling / 2 }) else { return };
    if budget < LEAST_THINKING_BUDGET || !turn_may_think(messages) {
        fields.remove("thinking");
    } else if let Some(thinking) = fields.get_mut("thinking") {
        thinking["budget_tokens"] = budget.into();
    }
}

/// With a fixed budget, a turn that is under way must have begun with thinking. It has not if another model began it,
/// or if its thinking went stale.
fn turn_may_think(messages: &[Message]) -> bool {
    let is_prompt =
        |message: &Message| message.role == Role::User && !matches!(message.lead(), Some(Block::ToolResult { .. }));
    let first_reply = messages.rsplit(is_prompt).next().and_then(<[_]>::first);
    first_reply
        .is_none_or(|reply| matches!(reply.lead(), Some(Block::Thinking { .. } | Block::RedactedThinking { .. })))
}

/// Results are the user's, roles alternate, and no message is empty.
fn conversation(history: Vec<(&message::Message, Option<Layout>)>) -> Vec<Message<'_>> {
    let mut messages: Vec<Message> = Vec::with_capacity(history.len());
    for (message, layout) in history {
        let role = if message.role == Role::Assistant { Role::Assistant } else { Role::User };
        let blocks: Vec<_> = match layout {
            Some(layout) => arrange(message, layout.0).into_iter().filter_map(placed).collect(),
            None => message.parts.iter().filter_map(block).collect(),
        };
        let content = blocks.into_iter().map(Entry::from);
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.len() == 0 => {}
            _ => messages.push(Message { role, content: content.collect() }),
        }
    }
    // After compaction, the oldest message may be a reply.
    if messages.first().is_some_and(|first| first.role == Role::Assistant) {
        let content = Vec::from_iter(text("(The conversation goes on.)").map(Entry::from));
        messages.insert(0, Message { role: Role::User, content });
    }
    messages
}

fn placed(piece: Piece<'_, Thought>) -> Option<Block<'_>> {
    match piece {
        Piece::Block(Thought::Signed { thinking, signature }) => Some(Block::Thinking { thinking, signature }),
        Piece::Block(Thought::Redacted(data)) => Some(Block::RedactedThinking { data }),
        Piece::Text(words, _) => text(words),
        Piece::Part(part, _) => block(part),
    }
}

fn block(part: &Part) -> Option<Block<'_>> {
    Some(match part {
        Part::Text { text: words, .. } => return text(words.as_str()),
        Part::Reasoning(_) => return None,
        Part::File { artifact, content } => {
            let source = Source { media_type: &artifact.media_type, data: fields::base64(content) };
            if source.media_type.starts_with("image/") { Block::Image { source } } else { Block::Document { source } }
        }
        Part::ToolCall { id, tool, arguments } => {
            Block::ToolUse { id: id.as_str(), name: wire_name(tool), input: arguments }
        }
        Part::ToolResult { call_id, output, .. } => Block::ToolResult {
            tool_use_id: call_id.as_str(),
            content: fields::result_text(output),
            is_error: output.is_error,
        },
    })
}

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Option<Block<'a>> {
    unless_blank(text.into()).map(|text| Block::Text { text })
}

impl Message<'_> {
    fn lead(&self) -> Option<&Block<'_>> {
        self.content.first().map(|entry| &entry.block)
    }
}

impl<'a> From<Block<'a>> for Entry<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { block, cache_control: None }
    }
}
