//! A client's call is a task. On the older revision the request waits for it; on the newer, a client whose call is held
//! is given a sealed state to come back with. Nothing that a client sends here can give leave.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult, ProtocolVersion,
    },
    service::RequestContext,
};
use schemas::{
    Digest, Problem, QuestionId, TaskId,
    artifact::Artifact,
    mcp::{HeldCall, OpenRequestState, SealRequestState},
    message::Part,
    outside::{DirectCall, SubmitCall},
    questions::AnswerQuestion,
    session::{CancelTask, GetTask, GetTranscript, SubmitTask},
    task::{NewTask, Surface, Task},
    text,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::exports::Target;
use crate::{
    Caller, Waiter,
    peers::progress::{Leash, Wanted, with_choices},
};

/// How long a request of the newer revision waits. It is under the minute that clients allow a request.
const ROUND: Duration = Duration::from_secs(50);
const LONG: Duration = Duration::from_hours(24);
const ANSWER: &str = "answer";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Brief {
    prompt: String,
    session_id: Option<schemas::SessionId>,
}

pub(super) async fn call(
    caller: &Caller,
    request: &CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, Problem> {
    let arguments = Value::Object(request.arguments.clone().unwrap_or_default());
    let digest = Digest::of_json(&(&request.name, &arguments));
    let begun = match &request.request_state {
        Some(sealed) => resume(caller, request, sealed, digest).await,
        None => start(caller, &request.name, arguments).await,
    };
    let task = match begun {
        Ok(task) => task,
        Err(problem) => {
            if problem.status < 500 {
                caller
                    .record_refusal(&format!("a call of {:?}: {}", text::preview(&request.name, 100), problem.code))
                    .await;
            }
            return Err(problem);
        }
    };
    let mut leash = Leash::new(caller, &task.id);
    let can_return =
        context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
    let can_elicit = |mode: &str| {
        let declared = &json!(context.client_capabilities())["elicitation"];
        declared.get(mode).is_some() || (mode == "form" && *declared == json!({}))
    };
    let end = Instant::now() + if can_return { ROUND } else { LONG };
    let left = || end.saturating_duration_since(Instant::now());
    let mut task = Waiter::new(caller, &task.id).until_settled(task.clone(), left()).await;
    let mut wanted = caller.wanted_by(&task).await;
    let is_first = request.request_state.is_none();
    let asks_client = |wanted: &Wanted| matches!(wanted, Wanted::Answer(_)) && can_elicit("form");
    if !(can_return && (is_first || asks_client(&wanted))) {
        task = Waiter::new(caller, &task.id).until_ended_within(task.clone(), left()).await;
        wanted = caller.wanted_by(&task).await;
    }
    if task.status.has_ended() {
        leash.release();
        return result(caller, task).await.map(Into::into);
    }
    if !can_return {
        // The client cannot come back for it, and would call again.
        if task.status.needs_person() {
            caller.ask(&CancelTask { id: task.id.clone() }).await?;
        }
        return Err(Problem::unavailable(format!("the wait was cut short; the task is {}", task.id)));
    }
    let (question, elicitation) = match wanted {
        Wanted::Answer(question) if can_elicit("form") => {
            let schema = json!({"type": "object", "properties": {ANSWER: {"type": "string"}}, "required": [ANSWER]});
            (
                Some(question.id.clone()),
                Some(json!({"mode": "form", "message": with_choices(&question), "requestedSchema": schema})),
            )
        }
        _ => {
            let link = || json!({"mode": "url", "message": "This call waits for a person to decide.", "url": caller.where_to_decide()});
            (None, (is_first && task.status.needs_person() && can_elicit("url")).then(link))
        }
    };
    let state =
        caller.ask(&SealRequestState { held: HeldCall { task_id: task.id, request: digest, question } }).await?;
    let requests = elicitation
        .map(|params| serde_json::from_value(json!({ANSWER: {"method": "elicitation/create", "params": params}})));
    let requests = requests.transpose().map_err(Problem::internal)?;
    leash.release();
    Ok(InputRequiredResult::new(requests, Some(state)).into())
}

async fn start(caller: &Caller, name: &str, arguments: Value) -> Result<Task, Problem> {
    let export = caller.exports().await?.into_iter().find(|export| export.tool.name == name);
    let id = TaskId::generate();
    match export.ok_or_else(|| Problem::not_found("tool", format_args!("{:?}", text::preview(name, 100))))?.target {
        Target::Tool(tool) => caller.ask(&SubmitCall { id, call: DirectCall { tool, arguments } }).await,
        Target::Agent(handle) => {
            let unfit = |error: serde_json::Error| Problem::invalid(text::preview(&error.to_string(), 300));
            let Brief { prompt, session_id } = Brief::deserialize(arguments).map_err(unfit)?;
            let task = NewTask { prompt, session_id, agent: Some(handle), ..NewTask::default() };
            caller.submit(&SubmitTask { id, keyed: false, task, surface: Surface::Mcp }).await
        }
    }
}

async fn resume(
    caller: &Caller,
    request: &CallToolRequestParams,
    sealed: &str,
    digest: Digest,
) -> Result<Task, Problem> {
    let opening = OpenRequestState { sealed: sealed.into(), request: digest, ticket: caller.gateway.ticket() };
    let HeldCall { task_id: id, question, .. } = caller.ask(&opening).await?;
    let response = request.input_responses.as_ref().and_then(|responses| responses.get(ANSWER)).unwrap_or(&Value::Null);
    // A question from another server's form can be answered with that form's own fields.
    let content = response.get("content").filter(|content| content.is_object() && response["action"] == "accept");
    let answer = content.map(|content| content[ANSWER].as_str().map_or_else(|| content.to_string(), String::from));
    match (question, answer) {
        (Some(question), Some(answer)) => pass_on(caller, &id, question, &answer).await,
        _ if matches!(response["action"].as_str(), Some("decline" | "cancel")) => return caller.cancel_task(id).await,
        _ => {}
    }
    caller.ask(&GetTask { id }).await
}

/// An answer that is not taken leaves the question open, and it is asked again.
async fn pass_on(caller: &Caller, task: &TaskId, id: QuestionId, answer: &str) {
    if let Ok(question) =
        caller.ask(&AnswerQuestion { id, answer: answer.into(), ticket: caller.gateway.ticket() }).await
    {
        Waiter::new(caller, task).until_taken_up(&question.call_id).await;
    }
}

async fn result(caller: &Caller, task: Task) -> Result<CallToolResult, Problem> {
    let Some(answer) = task.output else {
        let cause = task.error.map_or_else(|| "The call was cancelled.".into(), |error| error.detail);
        return Ok(CallToolResult::error(vec![ContentBlock::text(cause)]));
    };
    if task.usage.model_calls > 0 {
        return Ok(CallToolResult::success(
            [answer, format!("session_id: {}", task.session_id)].map(ContentBlock::text).into(),
        ));
    }
    let transcript = caller.ask(&GetTranscript { id: task.session_id }).await?;
    let mut parts = transcript.messages.into_iter().flat_map(|message| message.parts);
    let output = parts.find_map(|part| match part {
        Part::ToolResult { output, .. } => Some(output),
        _ => None,
    });
    let output = output.ok_or_else(|| Problem::not_found("result of", &task.id))?;
    let mut content = vec![ContentBlock::text(output.text)];
    for artifact in &output.artifacts {
        content.push(block(caller, artifact).await?);
    }
    Ok(if output.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) })
}

async fn block(caller: &Caller, artifact: &Artifact) -> Result<ContentBlock, Problem> {
    let (uri, kind) = (caller.link_to(artifact), &artifact.media_type);
    let block =
        match (caller.inline(artifact).await?.map(|content| BASE64_STANDARD.encode(content)), kind.split('/').next()) {
            (Some(data), Some(family @ ("image" | "audio"))) => json!({"type": family, "data": data, "mimeType": kind}),
            (Some(blob), _) => json!({"type": "resource", "resource": {"uri": uri, "mimeType": kind, "blob": blob}}),
            (None, _) => json!({"type": "resource_link", "uri": uri, "name": artifact.name, "mimeType": kind}),
        };
    ContentBlock::deserialize(block).map_err(Problem::internal)
}
