//! OpenAI's Chat Completions, with an agent as the model. Each request is one task.

mod request;

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::{HeaderMap, HeaderValue},
    response::{IntoResponse, Response, sse::Event},
};
use futures::{StreamExt, stream};
use schemas::{
    Code, Problem, TaskId,
    session::SubmitTask,
    task::{Surface, Task},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::request::ChatRequest;
use super::{
    Listed,
    progress::{Leash, PARAGRAPH, Progress, Wanted, with_choices},
};
use crate::{Caller, Failure, body::JsonBody, events, params::Name};

pub(super) const PATH: &str = "/v1/chat/completions";
/// Names the session of a reply. In a request, it goes on with that session, and only the last message is read.
const SESSION_HEADER: &str = "chancery-session";

const KEY_HEADER: &str = "idempotency-key";

/// A problem document, with the `error` that OpenAI's clients read.
pub(super) struct Refusal(Problem);

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<Failure> for Refusal {
    fn from(Failure(problem): Failure) -> Self {
        Self(problem)
    }
}

impl Refusal {
    fn body(&self) -> Value {
        let (Self(problem), mut body) = (self, json!(self.0));
        let kind = if problem.status < 500 { "invalid_request_error" } else { "server_error" };
        body["error"] = json!({"message": problem.detail, "type": kind, "param": null, "code": problem.code});
        body
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = self.body().to_string();
        Failure(self.0).into_response().map(|_| body.into())
    }
}

fn model(agent: &Listed) -> Value {
    json!({"id": agent.handle, "object": "model", "created": agent.updated_at.millis() / 1000, "owned_by": "chancery"})
}

pub(super) async fn list_models(caller: Result<Caller, Failure>) -> Result<Json<Value>, Refusal> {
    Ok(Json(json!({"object": "list", "data": Vec::from_iter(caller?.agents().await?.iter().map(model))})))
}

pub(super) async fn get_model(caller: Result<Caller, Failure>, Name(name): Name) -> Result<Json<Value>, Refusal> {
    let (agents, handle) = (caller?.agents().await?, schemas::agents::handle(&name));
    let agent = agents.iter().find(|agent| agent.handle == handle);
    Ok(Json(model(agent.ok_or_else(|| Problem::not_found("agent", schemas::text::preview(&handle, 80)))?)))
}

/// OpenAI's clients repeat a request that fails, and its task may have acted by then.
pub(super) async fn complete(caller: Result<Caller, Failure>, request: Request) -> Response {
    let is_keyed = request.headers().contains_key(KEY_HEADER);
    let mut response = start(caller, request).await.into_response();
    if !is_keyed {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

async fn start(caller: Result<Caller, Failure>, request: Request) -> Result<Response, Refusal> {
    let (caller, headers) = (caller?, request.headers().clone());
    let JsonBody(chat) = JsonBody::<ChatRequest>::from_request(request, &()).await?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let key = header(KEY_HEADER);
    if key.is_none() && header("x-stainless-retry-count").is_some_and(|count| count != "0") {
        let detail = "this repeats a request whose reply was lost, and its task may be running; send an `Idempotency-Key` to repeat safely";
        return Err(Problem::new(Code::IdempotencyConflict, detail).into());
    }
    let id = key.map_or_else(TaskId::generate, |key| caller.keyed_task(key));
    let session = header(SESSION_HEADER).map(str::parse).transpose().map_err(Problem::from)?;
    let task = chat.task(&caller, &id, session).await?;
    let is_structured = task.output_schema.is_some();
    let task = caller.submit(&SubmitTask { id, keyed: key.is_some(), task, surface: Surface::Openai }).await?;

    let mut headers = HeaderMap::new();
    headers.insert(SESSION_HEADER, task.session_id.as_str().try_into().map_err(Problem::internal)?);
    let mut leash = Leash::new(&caller, &task.id);
    if key.is_some() {
        leash.release();
    }
    let head = json!({"id": task.id, "created": task.created_at.millis() / 1000, "model": chat.model});
    let answer =
        Answer { news: caller.follow(task), caller, leash, head, is_structured, tells_usage: chat.wants_usage() };
    Ok((headers, if chat.stream == Some(true) { answer.stream() } else { answer.whole().await.into_response() })
        .into_response())
}

struct Answer {
    caller: Caller,
    news: mpsc::Receiver<Progress>,
    leash: Leash,
    head: Value,
    /// Only the checked JSON is sent, at the end.
    is_structured: bool,
    tells_usage: bool,
}

impl Answer {
    fn object(&self, kind: &str, choices: Value, task: Option<&Task>) -> Value {
        let mut object = self.head.clone();
        (object["object"], object["choices"]) = (kind.into(), choices);
        if let Some(Task { usage, .. }) = task {
            object["usage"] = json!({"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.tokens()});
        }
        object
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        self.object(
            "chat.completion.chunk",
            json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
            None,
        )
        .to_string()
    }

    fn conclude(&mut self, last: Option<Progress>) -> Result<Task, Refusal> {
        self.leash.release();
        match last {
            Some(Progress::Ended(task)) if task.output.is_some() => Ok(*task),
            Some(Progress::Ended(task)) => {
                Err(task.error.unwrap_or_else(|| Problem::invalid("the task was cancelled")).into())
            }
            Some(Progress::Lost(problem)) => Err(problem.into()),
            _ => Err(Problem::unavailable("the task cannot be followed").into()),
        }
    }

    async fn whole(mut self) -> Result<Json<Value>, Refusal> {
        let task = loop {
            match self.news.recv().await {
                Some(Progress::Text(_) | Progress::Waiting(_)) => {}
                last => break self.conclude(last)?,
            }
        };
        let choice =
            json!({"index": 0, "message": {"role": "assistant", "content": task.output}, "finish_reason": "stop"});
        Ok(Json(self.object("chat.completion", json!([choice]), Some(&task))))
    }

    /// The next events, and whether more follow.
    async fn next(&mut self) -> (Vec<String>, bool) {
        let text = match self.news.recv().await {
            Some(Progress::Text(_) | Progress::Waiting(_)) if self.is_structured => return (Vec::new(), true),
            Some(Progress::Text(text)) => text,
            Some(Progress::Waiting(task)) => match self.caller.wanted_by(&task).await {
                Wanted::Answer(question) => {
                    format!(
                        "{PARAGRAPH}{} (Answer at {}){PARAGRAPH}",
                        with_choices(&question),
                        self.caller.where_to_decide()
                    )
                }
                Wanted::Leave => format!("{PARAGRAPH}({}){PARAGRAPH}", self.caller.plea_for_leave()),
            },
            last => {
                return (
                    self.conclude(last)
                        .map_or_else(|refusal| vec![refusal.body().to_string()], |task| self.ending(&task)),
                    false,
                );
            }
        };
        (vec![self.chunk(json!({"content": text}), None)], true)
    }

    fn ending(&self, task: &Task) -> Vec<String> {
        let whole = self.is_structured.then(|| self.chunk(json!({"content": task.output}), None));
        let usage = self.tells_usage.then(|| self.object("chat.completion.chunk", json!([]), Some(task)).to_string());
        [whole, Some(self.chunk(json!({}), Some("stop"))), usage, Some("[DONE]".into())].into_iter().flatten().collect()
    }

    fn stream(self) -> Response {
        let first = self.chunk(json!({"role": "assistant", "content": ""}), None);
        let rest = stream::unfold(Some(self), |answer| async {
            let mut answer = answer?;
            let (events, goes_on) = answer.next().await;
            Some((stream::iter(events), goes_on.then_some(answer)))
        });
        events::respond_to_the_end(
            stream::iter([first]).chain(rest.flatten()).map(|data| Ok(Event::default().data(data))),
        )
    }
}
