//! Chat Completions, Azure and Anthropic, each against the scripted server, which refuses what its provider would.

mod faults;
mod requests;
mod thinking;

use chancery_tests::{Builder, Installation, Reply};
use schemas::{SessionId, task::Task};
use serde_json::{Value, json};

const KEY: &str = "sk-test-0123456789abcdef";
/// The names of the models that [`start`] configures.
const WIRES: [&str; 4] = ["chat", "azure", "dated", "claude"];

async fn start(builder: Builder) -> Installation {
    start_with(builder, "").await
}

/// `more` goes on with `[models.claude]`.
async fn start_with(builder: Builder, more: &str) -> Installation {
    let mut chancery = builder.env("MY_KEY", KEY).prepare().await;
    chancery.configure(&models(&chancery, more));
    chancery.start().await;
    chancery
}

fn models(chancery: &Installation, more: &str) -> String {
    let (origin, common) = (chancery.model.origin(), "api_key_env = 'MY_KEY'\nimages = true\npdfs = true\nretries = 2");
    format!(
        "[models.chat]\nprovider = 'openai'\nbase_url = '{origin}/v1'\nmodel = 'm1'\n{common}\n\
         [models.azure]\nprovider = 'azure'\nbase_url = '{origin}'\nmodel = 'm2'\n{common}\n\
         [models.dated]\nprovider = 'azure'\nbase_url = '{origin}'\nmodel = 'm3'\napi_version = '2024-10-21'\n{common}\n\
         [models.claude]\nprovider = 'anthropic'\nbase_url = '{origin}'\nmodel = 'm4'\n{common}\n{more}"
    )
}

/// From now on, the model gives these replies in order. The last repeats.
fn next<const N: usize>(chancery: &Installation, replies: [Reply; N]) -> usize {
    let first = chancery.model.requests().len();
    chancery.model.set_script(move |request| replies[(request.index - first).min(N - 1)].clone());
    first
}

async fn ask(chancery: &Installation, model: &str, session: Option<&SessionId>, prompt: &str) -> Task {
    send(chancery, json!({"model": model, "session_id": session, "prompt": prompt})).await
}

async fn send(chancery: &Installation, task: Value) -> Task {
    chancery.post("/v1/tasks?wait=100", task).await.parse()
}

#[track_caller]
fn answer(task: &Task) -> &str {
    task.output.as_deref().unwrap_or_else(|| panic!("no answer: {task:?}"))
}

fn read(path: &str) -> (&'static str, Value) {
    ("fs_read", json!({"path": path}))
}
