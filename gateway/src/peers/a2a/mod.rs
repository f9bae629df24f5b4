//! A2A 1.0, over JSON-RPC. A context is a session, and `tenant` names the agent.

mod card;
mod messages;
mod streaming;
mod view;

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use schemas::{
    Code, PageRequest, Problem, TaskId, Timestamp,
    a2a::{TaskState, VERSION, VERSION_HEADER},
    session::{GetTask, ListTasks},
    task::{Task, TaskStatus},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub(crate) use self::card::CardKey;
pub(super) use self::card::{KEYS_PATH, card, keys};
use crate::{Caller, Failure, body::JsonBody};

pub(super) const PATH: &str = "/a2a";
/// How far back `ListTasks` looks.
const MAX_LISTED: usize = 1000;

/// An error, with its code and its reason.
struct Fault((i32, &'static str), String);

const PARSE_ERROR: (i32, &str) = (-32700, "PARSE_ERROR");
const INVALID_REQUEST: (i32, &str) = (-32600, "INVALID_REQUEST");
const METHOD_NOT_FOUND: (i32, &str) = (-32601, "METHOD_NOT_FOUND");
const INVALID_PARAMS: (i32, &str) = (-32602, "INVALID_PARAMS");
const INTERNAL: (i32, &str) = (-32603, "INTERNAL");
const TASK_NOT_FOUND: (i32, &str) = (-32001, "TASK_NOT_FOUND");
const NOT_CANCELABLE: (i32, &str) = (-32002, "TASK_NOT_CANCELABLE");
const NO_PUSH: (i32, &str) = (-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED");
const UNSUPPORTED: (i32, &str) = (-32004, "UNSUPPORTED_OPERATION");
const NO_SUCH_CONTENT: (i32, &str) = (-32005, "CONTENT_TYPE_NOT_SUPPORTED");
const NO_SUCH_VERSION: (i32, &str) = (-32009, "VERSION_NOT_SUPPORTED");

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self(if problem.status < 500 { INVALID_PARAMS } else { INTERNAL }, problem.detail)
    }
}

impl Fault {
    fn envelope(self, id: &Value) -> Value {
        let Self((code, reason), message) = self;
        let info = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"});
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, "data": [info]}})
    }
}

enum Outcome {
    Result(Value),
    Stream(Box<Task>),
}

fn typed<T: DeserializeOwned>(params: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| Fault(INVALID_PARAMS, schemas::text::preview(&error.to_string(), 300)))
}

pub(super) async fn serve(caller: Caller, request: Request) -> Response {
    let version =
        request.headers().get(VERSION_HEADER).and_then(|version| version.to_str().ok()).unwrap_or_default().to_owned();
    let is_json = request
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .is_none_or(|kind| kind.contains("json"));
    let call = match JsonBody::<Value>::from_request(request, &()).await {
        Ok(JsonBody(call)) => call,
        Err(Failure(problem)) => {
            let kind = match problem.code {
                Code::MalformedJson if is_json => PARSE_ERROR,
                Code::MalformedJson => NO_SUCH_CONTENT,
                _ => INVALID_REQUEST,
            };
            return Json(Fault(kind, problem.detail).envelope(&Value::Null)).into_response();
        }
    };
    let id = call["id"].clone();
    match caller.dispatch(&call, &version).await {
        Ok(Outcome::Result(result)) => Json(json!({"jsonrpc": "2.0", "id": id, "result": result})).into_response(),
        Ok(Outcome::Stream(task)) => caller.stream(*task, id).await,
        Err(fault) => Json(fault.envelope(&id)).into_response(),
    }
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    context_id: String,
    status: Option<TaskState>,
    page_size: Option<usize>,
    page_token: String,
    status_timestamp_after: Option<Timestamp>,
    include_artifacts: bool,
}

impl Caller {
    async fn dispatch(&self, call: &Value, version: &str) -> Result<Outcome, Fault> {
        let method = call["method"].as_str().filter(|_| call["jsonrpc"] == "2.0");
        let method =
            method.ok_or_else(|| Fault(INVALID_REQUEST, "it needs `\"jsonrpc\": \"2.0\"` and a `method`".into()))?;
        if !version.is_empty() && version.split('.').take(2).ne(VERSION.split('.')) {
            return Err(Fault(NO_SUCH_VERSION, format!("this agent speaks A2A {VERSION}")));
        }
        let params = call.get("params").cloned().unwrap_or_else(|| json!({}));
        let named = async || self.task_named(&typed::<Named>(&params)?.id).await;
        let ended = |kind| Fault(kind, "the task has ended".into());
        Ok(match method {
            "SendMessage" => Outcome::Result(json!({"task": self.send(typed(&params)?).await?})),
            "SendStreamingMessage" => Outcome::Stream(self.take_message(&typed(&params)?).await?.into()),
            "GetTask" => Outcome::Result(self.view(&named().await?, true).await?),
            "ListTasks" => Outcome::Result(self.list(typed(&params)?).await?),
            "SubscribeToTask" => match named().await? {
                task if task.status.has_ended() => return Err(ended(UNSUPPORTED)),
                task => Outcome::Stream(task.into()),
            },
            "CancelTask" => match named().await? {
                task if task.status.has_ended() && task.status != TaskStatus::Cancelled => {
                    return Err(ended(NOT_CANCELABLE));
                }
                Task { id, .. } => Outcome::Result(self.view(&self.cancel_task(id).await?, true).await?),
            },
            "GetExtendedAgentCard" => return Err(Fault(UNSUPPORTED, "there is no extended card".into())),
            push if push.contains("PushNotificationConfig") => {
                return Err(Fault(NO_PUSH, "stream a task, or poll it".into()));
            }
            _ => return Err(Fault(METHOD_NOT_FOUND, format!("A2A {VERSION} has no such method"))),
        })
    }

    async fn task_named(&self, id: &str) -> Result<Task, Fault> {
        let missing = || Fault(TASK_NOT_FOUND, "there is no such task".into());
        let id: TaskId = id.parse().map_err(|_| missing())?;
        self.ask(&GetTask { id })
            .await
            .map_err(|problem| if problem.code == Code::NotFound { missing() } else { problem.into() })
    }

    async fn list(&self, filter: Filter) -> Result<Value, Fault> {
        let (size, token) =
            (filter.page_size.unwrap_or(50), Some(filter.page_token.as_str()).filter(|token| !token.is_empty()));
        let skip = token.map_or(Ok(0), str::parse::<usize>).ok().filter(|_| (1..=100).contains(&size));
        let skip = skip
            .ok_or_else(|| Fault(INVALID_PARAMS, "`pageSize` is 1 to 100, and `pageToken` a `nextPageToken`".into()))?;
        let session_id = Some(filter.context_id)
            .filter(|id| !id.is_empty())
            .map(TryInto::try_into)
            .transpose()
            .map_err(Problem::from)?;
        let (mut tasks, mut request) = (Vec::new(), ListTasks { session_id, ..ListTasks::default() });
        loop {
            let page = self.ask(&request).await?;
            tasks.extend(page.items);
            request.page = PageRequest { cursor: page.next };
            if request.page.cursor.is_none() || tasks.len() >= MAX_LISTED {
                break;
            }
        }
        let state = filter.status.filter(|state| *state != TaskState::Unspecified);
        tasks.retain(|task| state.is_none_or(|state| state == view::state(task)));
        tasks.retain(|task| filter.status_timestamp_after.is_none_or(|after| view::changed_at(task) >= after));
        tasks.sort_by_key(|task| std::cmp::Reverse(view::changed_at(task)));
        let mut shown = Vec::new();
        for task in tasks.iter().skip(skip).take(size) {
            shown.push(self.view(task, filter.include_artifacts).await?);
        }
        let next = Some(skip.saturating_add(size)).filter(|next| *next < tasks.len()).map(|next| next.to_string());
        Ok(
            json!({"tasks": shown, "nextPageToken": next.unwrap_or_default(), "pageSize": size, "totalSize": tasks.len()}),
        )
    }
}
