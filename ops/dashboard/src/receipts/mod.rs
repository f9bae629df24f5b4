//! Receipts: browsing them, and verifying them in place.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    ActorId, CallId, Code, Page, PageRequest, Problem, SessionId, TaskId, Timestamp,
    access::Right,
    evidence::{AlarmState, ClearAlarm, GetAlarm, Selection},
    receipts::{ListReceipts, ReceiptKind, ReceiptRow, Verification, VerifyReceipts},
    session::GetTask,
};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::{
    frame::Section,
    input::{Query, unless_blank},
    show,
    visitor::Visitor,
};

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/receipts", get(list))
        .route("/receipts/verify", get(verify))
        .route("/receipts/clear-alarm", post(clear_alarm))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    #[serde(deserialize_with = "unless_blank")]
    session_id: Option<SessionId>,
    #[serde(deserialize_with = "unless_blank")]
    task_id: Option<TaskId>,
    #[serde(deserialize_with = "unless_blank")]
    call_id: Option<CallId>,
    #[serde(deserialize_with = "unless_blank")]
    tool: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    kind: Option<ReceiptKind>,
    #[serde(deserialize_with = "unless_blank")]
    person: Option<ActorId>,
    #[serde(deserialize_with = "unless_blank")]
    approver: Option<ActorId>,
    #[serde(deserialize_with = "unless_blank")]
    since: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    until: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    cursor: Option<String>,
}

impl Filter {
    /// The label, name and value of each field that is typed.
    fn fields(&self) -> [(&'static str, &'static str, &str); 8] {
        [
            ("Session", "session_id", self.session_id.as_ref().map_or("", SessionId::as_str)),
            ("Task", "task_id", self.task_id.as_ref().map_or("", TaskId::as_str)),
            ("Call", "call_id", self.call_id.as_ref().map_or("", CallId::as_str)),
            ("Tool", "tool", self.tool.as_deref().unwrap_or_default()),
            ("Person", "person", self.person.as_ref().map_or("", ActorId::as_str)),
            ("Approved by", "approver", self.approver.as_ref().map_or("", ActorId::as_str)),
            ("From (day or month)", "since", self.since.as_deref().unwrap_or_default()),
            ("To", "until", self.until.as_deref().unwrap_or_default()),
        ]
    }

    fn kind(&self) -> String {
        self.kind.map(|kind| kind.to_string()).unwrap_or_default()
    }

    /// Empty if nothing is filtered.
    fn query(&self) -> String {
        let kind = self.kind();
        let pairs = self.fields().map(|(_, name, value)| (name, value)).into_iter().chain([("kind", kind.as_str())]);
        Serializer::new(String::new()).extend_pairs(pairs.filter(|(_, value)| !value.is_empty())).finish()
    }

    async fn read(&self, visitor: &Visitor) -> Result<Page<ReceiptRow>, Problem> {
        let mut session_id = self.session_id.clone();
        if let (Some(id), None, None) = (&self.task_id, &session_id, &self.call_id) {
            match visitor.read(&GetTask { id: id.clone() }).await {
                Err(problem) if problem.code == Code::NotFound => return Ok(Page::whole(Vec::new())),
                task => session_id = Some(task?.session_id),
            }
        }
        let (task_id, call_id, tool) = (self.task_id.clone(), self.call_id.clone(), self.tool.clone());
        let page = PageRequest { cursor: self.cursor.clone() };
        let period = Selection::between(self.since.as_deref(), self.until.as_deref(), Timestamp::now())?;
        let selection = Selection { person: self.person.clone(), approver: self.approver.clone(), ..period };
        visitor.read(&ListReceipts { session_id, task_id, call_id, kind: self.kind, tool, selection, page }).await
    }
}

#[derive(Template)]
#[template(path = "receipts/list.html")]
struct List {
    filter: Filter,
    page: Page<ReceiptRow>,
    state: AlarmState,
    may_clear: bool,
    may_slice: bool,
}

impl List {
    /// The one chain that the page shows, which is then what its buttons verify and export.
    fn session(&self) -> Option<&SessionId> {
        let Filter { session_id, task_id, call_id, .. } = &self.filter;
        let is_one_chain = session_id.is_some() || task_id.is_some() || call_id.is_some();
        self.page.items.first().filter(|_| is_one_chain)?.session_id.as_ref()
    }
}

async fn list(visitor: Visitor, Query(filter): Query<Filter>) -> Response {
    let body = async {
        let (may_clear, may_slice) = (visitor.may(Right::Owner), visitor.may(Right::Audit));
        Ok(List {
            page: filter.read(&visitor).await?,
            state: visitor.read(&GetAlarm {}).await?,
            filter,
            may_clear,
            may_slice,
        })
    };
    visitor.show(Section::RECEIPTS, "Receipts", body).await
}

async fn clear_alarm(visitor: Visitor) -> Response {
    visitor.conclude(Section::RECEIPTS, visitor.caller.ask(&ClearAlarm {}).await.map(|_| "receipts".into())).await
}

#[derive(Deserialize)]
struct Scope {
    #[serde(default, deserialize_with = "unless_blank")]
    session_id: Option<SessionId>,
}

#[derive(Template)]
#[template(path = "receipts/verdict.html")]
struct Verdict {
    session: Option<SessionId>,
    verification: Verification,
}

async fn verify(visitor: Visitor, Query(Scope { session_id }): Query<Scope>) -> Response {
    let body = async {
        let verification = visitor.read(&VerifyReceipts { session_id: session_id.clone() }).await?;
        Ok(Verdict { session: session_id, verification })
    };
    visitor.show(Section::RECEIPTS, "Verification", body).await
}

/// The query that keeps a route to one session, if there is one.
fn scope(session: Option<&SessionId>) -> String {
    session.map(|id| format!("?session_id={id}")).unwrap_or_default()
}

fn tone(receipt: &ReceiptRow) -> &'static str {
    let holds = |member: &str| receipt.line.contains(member);
    match receipt.kind.as_str() {
        "decision" if holds(r#""decision":"deny""#) => "bad",
        "decision" if holds(r#""decision":"ask""#) => "warn",
        "outcome" if holds(r#""is_error":true"#) => "bad",
        "decision" | "outcome" => "good",
        "doubt" | "question" | "expiry" => "warn",
        "admission" | "resolution" | "answer" => "busy",
        "unreadable" => "bad",
        _ => "plain",
    }
}
