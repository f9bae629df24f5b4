//! Gemini, OpenAI's Responses and embeddings, against scripted servers. Each server fails its test if it is sent a
//! request that its maker would refuse.

mod embeddings;
mod refusals;
mod sdks;
mod turns;

use chancery_tests::{
    Builder, Installation, Model,
    wires::{Format, Said},
};
use schemas::{task::Task, usage::ModelCall};
use serde_json::{Value, json};

const KEY: &str = "key-0123456789abcdef";

/// An installation with a model in each format, named for its provider, beside the default one.
struct Bench {
    chancery: Installation,
    gemini: Model,
    responses: Model,
}

impl Bench {
    /// `settings` go in both models' tables.
    async fn start(builder: Builder, settings: &str) -> Self {
        let (gemini, responses) = (Format::Gemini.serve().await, Format::Responses.serve().await);
        let table = |format: Format, server: &Model, model| {
            let (name, url) = (format.provider(), server.url());
            format!(
                "[models.{name}]\nprovider = '{name}'\nbase_url = '{url}'\nmodel = '{model}'\napi_key_env = 'KEY'\n{settings}"
            )
        };
        let builder = builder.env("KEY", KEY).toml(&table(Format::Gemini, &gemini, "gemini-3-pro"));
        let chancery = builder.toml(&table(Format::Responses, &responses, "gpt-5")).start().await;
        Self { chancery, gemini, responses }
    }

    fn server(&self, format: Format) -> &Model {
        match format {
            Format::Gemini => &self.gemini,
            Format::Responses => &self.responses,
        }
    }

    /// Returns once the task has ended or needs a person.
    async fn ask(&self, format: Format, mut task: Value) -> Task {
        task["model"] = format.provider().into();
        self.chancery.settled(&self.chancery.post("/v1/tasks", task).await.parse()).await
    }

    async fn follow_up(&self, format: Format, earlier: &Task) -> Task {
        self.ask(format, json!({"prompt": "Go on", "session_id": earlier.session_id})).await
    }

    fn history(&self, format: Format) -> Vec<Said> {
        format.history(&self.server(format).last_request())
    }

    /// The signatures in the latest request.
    fn signatures(&self, format: Format) -> Vec<Said> {
        self.history(format).into_iter().filter(|said| matches!(said, Said::Signed(_))).collect()
    }
}

/// Oldest first.
async fn ledger(chancery: &Installation) -> Vec<ModelCall> {
    chancery.items("/v1/usage/calls").await.into_iter().rev().collect()
}

fn signed(signature: &str) -> Said {
    Said::Signed(signature.into())
}

fn text(text: &str) -> Said {
    Said::Text(text.into())
}

fn write(path: &str) -> Said {
    Said::Call("fs_write".into(), json!({"path": path, "content": "5 €"}))
}

fn list() -> Said {
    Said::Call("fs_list".into(), json!({}))
}
