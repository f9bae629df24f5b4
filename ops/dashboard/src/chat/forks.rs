//! Forking a chat and retrying an answer, and the messages that a fork started with.

use askama::Template;
use axum::response::Response;
use schemas::{
    SessionId, TaskId,
    fork::{ForkSession, NewFork, NewRetry, RetryAnswer},
    message::{Message, Origin, Part, Role},
    models::ListModels,
    task::Surface,
    text::preview,
};
use serde::Deserialize;

use super::parts::{PROMPT_BYTES_SHOWN, aside, excerpt, fork_button};
use crate::{
    frame::Section,
    input::{Form, Path, unless_blank},
    markdown, show,
    visitor::Visitor,
};

#[derive(Template)]
#[template(path = "chat/inherited.html")]
pub(super) struct Inherited {
    pub(super) messages: Vec<Message>,
}

impl askama::filters::HtmlSafe for Inherited {}

#[derive(Deserialize)]
pub(super) struct Fork {
    /// Tells a repeat of the form from a new wish.
    key: String,
    at: usize,
}

pub(super) async fn fork(
    visitor: Visitor,
    Path(from): Path<SessionId>,
    Form(Fork { key, at }): Form<Fork>,
) -> Response {
    let context = &visitor.caller.context;
    let id = SessionId::derive(&[context.org.as_str(), context.actor.as_str(), &key, from.as_str(), &at.to_string()]);
    let made = visitor.caller.ask(&ForkSession { id, from, fork: NewFork { at: Some(at), visibility: None } }).await;
    visitor.conclude(Section::CHAT, made.map(|fork| format!("chat/{}#end", fork.id))).await
}

/// Only suggestions, so the chat does without them while `llm` is down.
pub(super) async fn models(visitor: &Visitor) -> Vec<String> {
    let models = visitor.read(&ListModels {}).await.into_iter().flat_map(|page| page.items);
    models.filter(|model| !model.embeddings).map(|model| model.name).collect()
}

#[derive(Deserialize)]
pub(super) struct Retry {
    key: String,
    task: TaskId,
    #[serde(default, deserialize_with = "unless_blank")]
    model: Option<String>,
}

pub(super) async fn retry(visitor: Visitor, Path(session_id): Path<SessionId>, Form(form): Form<Retry>) -> Response {
    let (context, Retry { key, task, model }) = (&visitor.caller.context, form);
    let wish = [context.org.as_str(), context.actor.as_str(), &key, task.as_str(), model.as_deref().unwrap_or("")];
    let id = TaskId::derive(&wish);
    let request =
        RetryAnswer { id, session_id, retry: NewRetry { task_id: Some(task), model }, surface: Surface::Http };
    let task = visitor.caller.ask(&request).await;
    visitor.conclude(Section::CHAT, task.map(|task| format!("chat/{}#end", task.session_id))).await
}
