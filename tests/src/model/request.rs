//! What the model was sent.

use std::collections::HashSet;

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct ModelRequest {
    /// How many requests this model had before.
    pub index: usize,
    pub headers: HeaderMap,
    pub body: Value,
}

impl ModelRequest {
    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    /// The text of each message with this role.
    pub fn texts(&self, role: &str) -> Vec<String> {
        texts(self.messages(), role)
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
        let turn = self.messages().rsplit(|message| message["role"] == "user").next();
        texts(turn.unwrap_or_default(), "tool")
    }

    /// The names of the tools on offer, in order.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"]).iter().filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    /// The faults for which providers refuse a conversation, and go on refusing it.
    pub(super) fn check_history(&self) -> Result<(), String> {
        let (mut seen, mut open) = (HashSet::new(), HashSet::new());
        for (index, message) in self.messages().iter().enumerate() {
            let calls = list(&message["tool_calls"]);
            if calls.is_empty() && text(message).trim().is_empty() {
                return Err(format!("message {index} is blank"));
            }
            if message["role"] == "tool" {
                if !open.remove(&message["tool_call_id"]) {
                    return Err(format!("message {index} is a result that no call waits for"));
                }
            } else if !open.is_empty() {
                break;
            }
            for id in calls.iter().map(|call| &call["id"]) {
                if id.as_str().is_none_or(str::is_empty) || !seen.insert(id) {
                    return Err(format!("the call id {id} is missing or repeated"));
                }
                open.insert(id);
            }
        }
        open.iter().next().map_or(Ok(()), |id| Err(format!("the call {id} has no result")))
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(message: &Value) -> String {
    match &message["content"] {
        Value::String(text) => text.clone(),
        parts => list(parts).iter().filter_map(|part| part["text"].as_str()).collect(),
    }
}

fn texts(messages: &[Value], role: &str) -> Vec<String> {
    messages.iter().filter(|message| message["role"] == role).map(text).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_invalid_history_is_noticed() {
        let check = |messages: &[&Value]| {
            ModelRequest { index: 0, headers: HeaderMap::new(), body: json!({"messages": messages}) }.check_history()
        };
        let user = &json!({"role": "user", "content": [{"type": "text", "text": "Hello"}]});
        let blank = &json!({"role": "assistant", "content": " \n"});
        let call = &json!({"role": "assistant", "content": null, "tool_calls": [{"id": "a"}]});
        let result = &json!({"role": "tool", "tool_call_id": "a", "content": "done"});
        assert_eq!(check(&[user, call, result, user]), Ok(()));
        for (history, fault) in [
            (&[user, blank][..], "blank"),
            (&[user, call], "no result"),
            (&[user, call, user, result], "no result"),
            (&[user, call, result, result], "no call waits"),
            (&[user, call, result, call, result], "repeated"),
        ] {
            assert!(check(history).unwrap_err().contains(fault), "{history:?}");
        }
    }
}
