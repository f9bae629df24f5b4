//! Several organisations and many people in one installation.

mod approvals;
pub(crate) mod bus;
mod cli;
mod crashes;
mod keys;
mod oidc;
mod pages;
mod quotas;
mod scim;
mod secrets;
mod sharing;
mod walk;

use chancery_tests::{Account, ModelRequest, Reply, call, echo, eventually, say};
use schemas::{audit::AuditEntry, task::Task};
use serde_json::{Value, json};

/// A model that makes the call which its prompt spells out, and answers with the result. It echoes any other prompt.
pub(crate) fn obey(request: &ModelRequest) -> Reply {
    // A note of its attachments can follow.
    let ordered = serde_json::Deserializer::from_str(&request.prompt()).into_iter::<(String, Value)>().next();
    match (request.tool_results().pop(), ordered) {
        (Some(result), _) => say(&result),
        (None, Some(Ok((tool, arguments)))) => call(&tool, arguments),
        (None, _) => echo(request),
    }
}

/// The prompt that has [`obey`] make a call.
pub(crate) fn order(tool: &str, arguments: Value) -> String {
    json!([tool, arguments]).to_string()
}

pub(crate) fn write(path: &str, content: &str) -> String {
    order("fs_write", json!({"path": path, "content": content}))
}

/// Submits a task, and returns once it has ended or needs a person.
pub(crate) async fn start(account: &Account, task: Value) -> Task {
    account.settled(&account.post("/v1/tasks", task).await.parse()).await
}

pub(crate) async fn answer(account: &Account, task: Value) -> String {
    account.output(&account.post("/v1/tasks", task).await.parse()).await
}

/// Waits for the audit log to have a match.
pub(crate) async fn audited(account: &Account, query: &str) -> AuditEntry {
    eventually(query, async || account.items(&format!("/v1/audit?{query}")).await.pop()).await
}

/// Waits until `path` gives `status`. A gateway remembers a key's rights for a second.
pub(crate) async fn comes_to(account: &Account, path: &str, status: u16) {
    eventually(&format!("{status} from {path}"), async || (account.get(path).await.status == status).then_some(()))
        .await;
}

fn requester(task: &Task) -> &str {
    task.requester.as_ref().unwrap().as_str()
}
