//! Several models in one installation: which answers, what happens when one fails, and their providers' limits.

mod choice;
mod failover;
mod limits;

use chancery_tests::{Daemon, Installation, Model, Reply, eventually, status};
use schemas::{
    SessionId,
    models::{NamedModel, Routing},
    task::Task,
};
use serde_json::json;

fn table(name: &str, provider: &str, server: &Model) -> String {
    let key = if provider == "openai" { "" } else { "api_key_env = 'MODEL_KEY'\n" };
    format!("[models.{name}]\nprovider = '{provider}'\nbase_url = '{}'\nmodel = '{name}-1'\n{key}", server.url())
}

fn refusal(code: u16, message: &str) -> Reply {
    status(code, json!({"error": {"message": message}}))
}

async fn ask(chancery: &Installation, model: &str, prompt: &str, session: Option<&SessionId>) -> Task {
    let task = json!({"prompt": prompt, "model": model, "session_id": session});
    chancery.finished(&chancery.post("/v1/tasks", task).await.parse()).await
}

async fn listed(chancery: &Installation, name: &str) -> NamedModel {
    let models: Vec<NamedModel> = chancery.items("/v1/llm/models").await;
    models.into_iter().find(|model| model.name == name).unwrap()
}

/// What the log says of each reply to a session's first task.
async fn routings(chancery: &Installation, task: &Task) -> Vec<Routing> {
    let events = chancery.events(&task.session_id).await.through(|event| event.name == "task_ended").await;
    let replies = events.into_iter().filter(|event| event.name == "model_replied");
    replies.map(|reply| serde_json::from_value(reply.data["routing"].clone()).unwrap()).collect()
}

/// Returns once it serves beside the one that `up` runs.
pub(crate) async fn second_llm(chancery: &Installation, env: &[(&str, &str)]) -> Daemon {
    let mut serve = chancery.command(&["serve", "llm", "--config", "chancery.toml"]);
    serve.envs(env.iter().copied());
    let replica = Daemon::new("replica", serve.into_std(), chancery.home());
    replica.start();
    let serving = async || chancery.get("/v1/status").await.text.matches(r#""service":"llm""#).count();
    eventually("both to serve", async || (serving().await == 2).then_some(())).await;
    replica
}
