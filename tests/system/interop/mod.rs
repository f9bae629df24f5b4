//! Chancery between the tools that people already have.

pub(crate) mod a2a;
mod clients;
mod conformance;
pub(crate) mod export;
pub(crate) mod openai;
mod replicas;
pub(crate) mod servers;
pub(crate) mod sign_in;
pub(crate) mod synadia;
mod with_sdk;
mod workers;

use chancery_tests::{Account, Builder, Installation, eventually};
use serde_json::{Value, json};

use crate::teams::{obey, order};

fn installation() -> Builder {
    Installation::builder().script(obey)
}

/// A key of the account's that cannot approve.
async fn runner(account: &Account) -> Account {
    account.with_key(&account.issue(json!({"name": "client", "scopes": ["run"]})).await.token)
}

/// Waits until a task is offered the tool, or is not. An offer can be two seconds old, so only `session`'s own refusal
/// counts: the gate's and that of `tools` come sooner.
pub(crate) async fn until_offered(account: &Account, tool: &str, is_offered: bool) {
    let probe = async || {
        let task = account
            .ask(&order(tool, json!({"note": 0, "message": 0, "uri": 0, "path": 0, "name": 0, "question": 0})))
            .await;
        account.cancel(&task).await;
        let is_unknown = task.output.is_some_and(|output| output.contains("The tools are:"));
        (is_unknown != is_offered).then_some(())
    };
    eventually(tool, probe).await;
}

async fn accept_all(account: &Account) -> Vec<Value> {
    let changes = eventually("a held tool", async || {
        Some(account.items::<Value>("/v1/tool-changes").await).filter(|it| !it.is_empty())
    })
    .await;
    for change in &changes {
        account.post(&format!("/v1/tool-changes/{}/accept", change["id"].as_str().unwrap()), json!({})).await.ok();
    }
    changes
}
