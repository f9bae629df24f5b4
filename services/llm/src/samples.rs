//! Requests for unit tests and fuzzing.

use schemas::{
    llm::{ArgumentSchema, Complete, Purpose, ToolDefinition},
    message::Message,
};

pub(crate) fn tool(name: &str) -> ToolDefinition {
    ToolDefinition {
        name: name.into(),
        description: "A tool.".into(),
        parameters: ArgumentSchema::of(&serde_json::json!({"type": "object"})),
    }
}

pub(crate) fn request(messages: Vec<Message>, tools: &[&str]) -> Complete {
    let tools = tools.iter().map(|name| tool(name)).collect();
    Complete { messages, tools, ..Complete::aside(Purpose::Turn, "Be brief.", &serde_json::Value::Null) }
}
