//! Requests for unit tests and fuzzing.

use schemas::{
    SessionId, TaskId,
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
    Complete {
        session_id: SessionId::generate(),
        task_id: TaskId::generate(),
        purpose: Purpose::Turn,
        system: "Be brief.".into(),
        messages,
        tools: tools.iter().map(|name| tool(name)).collect(),
        model: None,
        agent: None,
        lineage: Vec::new(),
        output_schema: None,
        delegators: Vec::new(),
        labels: Default::default(),
        leave: Vec::new(),
    }
}
