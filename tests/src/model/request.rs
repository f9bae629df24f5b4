//! What the model was sent.

use axum::http::{HeaderMap, Uri};
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct ModelRequest {
    /// How many requests this model had before.
    pub index: usize,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

/// These read Chat Completions and Anthropic's Messages alike.
impl ModelRequest {
    #[cfg(test)]
    pub(crate) fn of(path: &'static str, body: Value) -> Self {
        Self { index: 0, uri: Uri::from_static(path), headers: HeaderMap::new(), body }
    }

    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    /// The text of each message with this role. Each result is a message with the role `tool`.
    pub fn texts(&self, role: &str) -> Vec<String> {
        texts(&self.said(), role)
    }

    pub fn system(&self) -> String {
        self.texts("system").join("\n")
    }

    /// The latest user message.
    pub fn prompt(&self) -> String {
        self.texts("user").pop().unwrap_or_default()
    }

    /// The results that follow the latest user message.
    pub fn tool_results(&self) -> Vec<String> {
        texts(self.said().rsplit(|(role, _)| *role == "user").next().unwrap_or_default(), "tool")
    }

    /// The names of the tools on offer, in order.
    pub fn tools(&self) -> Vec<&str> {
        let tools = list(&self.body["tools"]).iter();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// The most output that the request allows.
    pub fn ceiling(&self) -> Option<u64> {
        self.body["max_tokens"].as_u64().or(self.body["max_completion_tokens"].as_u64())
    }

    /// Each role with its content.
    fn said(&self) -> Vec<(&str, &Value)> {
        let mut said = Vec::from_iter(self.body.get("system").map(|system| ("system", system)));
        for message in self.messages() {
            let blocks = list(&message["content"]);
            let results = blocks.iter().filter(|block| block["type"] == "tool_result");
            said.extend(results.map(|result| ("tool", &result["content"])));
            if blocks.last().is_none_or(|last| last["type"] != "tool_result") {
                said.push((message["role"].as_str().unwrap_or_default(), &message["content"]));
            }
        }
        said
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => list(parts).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n\n"),
    }
}

fn texts(said: &[(&str, &Value)], wanted: &str) -> Vec<String> {
    said.iter().filter(|(role, _)| *role == wanted).map(|(_, content)| text(content)).collect()
}
