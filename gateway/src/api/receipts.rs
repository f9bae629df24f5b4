//! The receipts: to browse and check in place, and for an auditor to take away with the keys that verify them.

use axum::{
    Json,
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use schemas::{
    ActorId, CallId, Code, Page, PageRequest, Problem, SessionId, TaskId, Timestamp,
    evidence::*,
    receipts::{
        ExportReceipts, GetKeys, ListReceipts, PublicKeys, ReceiptKind, ReceiptRow, Verification, VerifyReceipts,
    },
    session::GetTask,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    caller::Caller,
    failure::{Failure, Reply},
    openapi::{Describe, Operation},
    paged::pieces,
    params::{Id, Name, Params},
};

const JSON_LINES: &str = "application/jsonl";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReceiptFilter {
    session_id: Option<SessionId>,
    task_id: Option<TaskId>,
    call_id: Option<CallId>,
    kind: Option<ReceiptKind>,
    /// A tool's exact name.
    tool: Option<String>,
    /// Who asked, approved, resolved, answered or acted.
    person: Option<ActorId>,
    approver: Option<ActorId>,
    /// The first day, month or year, in UTC, such as `2027-03`.
    since: Option<String>,
    /// The last, which is included.
    until: Option<String>,
    /// For a list, the `next` of the page before. A filtered page may be short, or empty, and still have one.
    cursor: Option<String>,
}

impl ReceiptFilter {
    fn selection(&self) -> Result<Selection, Problem> {
        Ok(Selection {
            person: self.person.clone(),
            approver: self.approver.clone(),
            tool: self.tool.clone(),
            kind: self.kind,
            task_id: self.task_id.clone(),
            call_id: self.call_id.clone(),
            ..Selection::between(self.since.as_deref(), self.until.as_deref(), Timestamp::now())?
        })
    }
}

pub(super) async fn list_receipts(caller: Caller, Params(filter): Params<ReceiptFilter>) -> Reply<Page<ReceiptRow>> {
    let (selection, ReceiptFilter { mut session_id, task_id, call_id, cursor, .. }) = (filter.selection()?, filter);
    // A task's receipts are on its session's chain, which is then the only one to search.
    if let (Some(id), None, None) = (&task_id, &session_id, &call_id) {
        match caller.ask(&GetTask { id: id.clone() }).await {
            Err(problem) if problem.code == Code::NotFound => return Ok(Json(Page::whole(Vec::new()))),
            task => session_id = Some(task?.session_id),
        }
    }
    caller.relay(&ListReceipts { session_id, selection, page: PageRequest { cursor }, ..ListReceipts::default() }).await
}

pub(super) async fn prove_task(caller: Caller, Id(task_id): Id<TaskId>) -> Result<Export, Failure> {
    let session_id = caller.ask(&GetTask { id: task_id.clone() }).await?.session_id;
    Ok(Export(caller.ask(&ProveTask { task_id, session_id }).await?.lines.into()))
}

pub(super) async fn get_checkpoint(caller: Caller) -> Result<Export, Failure> {
    Ok(Export(caller.ask(&CheckpointInstallation {}).await?.lines.into()))
}

pub(super) async fn compromise_key(caller: Caller, Name(keyid): Name) -> Reply<PublicKeys> {
    caller.relay(&CompromiseKey { keyid }).await
}

pub(super) async fn get_alarm(caller: Caller) -> Reply<AlarmState> {
    caller.relay(&GetAlarm {}).await
}

pub(super) async fn clear_alarm(caller: Caller) -> Reply<AlarmState> {
    caller.relay(&ClearAlarm {}).await
}

pub(super) async fn verify_receipts(caller: Caller, Params(scope): Params<Scope>) -> Reply<Verification> {
    caller.relay(&VerifyReceipts { session_id: scope.session_id }).await
}

pub(super) async fn get_keys(caller: Caller) -> Reply<PublicKeys> {
    caller.relay(&GetKeys {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scope {
    /// Only this session's chain.
    session_id: Option<SessionId>,
}

pub(super) struct Export(Body);

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, JSON_LINES)], self.0).into_response()
    }
}

impl Describe for Export {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("200", "One receipt or checkpoint on each line", JSON_LINES, json!({ "type": "string" }));
    }
}

pub(super) async fn export_receipts(caller: Caller, Params(filter): Params<ReceiptFilter>) -> Result<Export, Failure> {
    if filter.cursor.is_some() {
        return Err(Problem::invalid("an export comes whole, and takes no `cursor`").into());
    }
    let selection = filter.selection()?;
    let fetch = move |cursor| {
        let (caller, session_id, selection) = (caller.clone(), filter.session_id.clone(), selection.clone());
        async move { caller.ask(&ExportReceipts { session_id, selection, cursor }).await }
    };
    // The first page comes before the status line, so that most failures are ordinary problems.
    let first = fetch(None).await?;
    Ok(Export(Body::from_stream(pieces(first, fetch))))
}
