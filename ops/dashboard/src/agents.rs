//! Agents: their list, their versions, and an editor for their files.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    Page, PageRequest, Problem,
    access::Right,
    agents::{
        Agent, AgentDiff, AgentVersion, DiffAgent, Finding, GetAgent, GetAgentVersion, ListAgentVersions, ListAgents,
        PromoteAgent, PushAgent, RetireAgent, RollBackAgent, StageAgent, ValidateAgent,
    },
};
use serde::Deserialize;

use crate::{
    approvals::cards,
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

const BLANK: &str =
    "---\nhandle: \"@helper\"\ndescription: What it is for, in one line\ntools: [fs_read, fs_list]\n---\nYou are …\n";

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/agents", get(list))
        .route("/agent-editor", get(edit).post(push))
        .route("/agents/{handle}", get(one))
        .route("/agents/{handle}/rollback", post(roll_back))
        .route("/agents/{handle}/promote", post(promote))
        .route("/agents/{handle}/retire", post(retire))
}

#[derive(Deserialize)]
struct View {
    cursor: Option<String>,
    handle: Option<String>,
    version: Option<u32>,
}

#[derive(Template)]
#[template(path = "agents/list.html")]
struct Agents {
    page: Page<Agent>,
    may_run: bool,
}

async fn list(visitor: Visitor, Query(View { cursor, .. }): Query<View>) -> Response {
    let (request, may_run) = (ListAgents { page: PageRequest { cursor } }, visitor.may(Right::Run));
    visitor.show(Section::AGENTS, "Agents", async { Ok(Agents { page: visitor.read(&request).await?, may_run }) }).await
}

#[derive(Template)]
#[template(path = "agents/agent.html")]
struct Detail {
    agent: Agent,
    shown: AgentVersion,
    change: AgentDiff,
    versions: Page<AgentVersion>,
    rings: Vec<(String, String)>,
    may_change: bool,
}

async fn one(
    visitor: Visitor,
    Path(handle): Path<String>,
    Query(View { cursor, version, .. }): Query<View>,
) -> Response {
    let body = async {
        let agent = visitor.read(&GetAgent { handle: handle.clone() }).await?;
        let shown = visitor.read(&GetAgentVersion { handle: handle.clone(), version }).await?;
        let change = visitor
            .read(&DiffAgent {
                handle: handle.clone(),
                from: (!shown.is_current && shown.version > agent.version).then_some(agent.version),
                to: Some(shown.version),
            })
            .await?;
        let versions = visitor.read(&ListAgentVersions { handle, page: PageRequest { cursor } }).await?;
        let may_change =
            visitor.may(Right::Run) && (visitor.may(Right::Admin) || agent.owner == visitor.caller.context.actor);
        Ok(Detail { agent, shown, change, versions, rings: visitor.rings(), may_change })
    };
    visitor.show(Section::AGENTS, "Agent", body).await
}

#[derive(Deserialize)]
struct Draft {
    source: String,
    #[serde(default, deserialize_with = "unless_blank")]
    visibility: Option<String>,
    /// Set by the button that only stages it.
    stage: Option<String>,
}

#[derive(Template)]
#[template(path = "agents/editor.html")]
struct Editor {
    draft: Draft,
    rings: Vec<(String, String)>,
    faults: Vec<Finding>,
    refusal: Option<Problem>,
}

async fn edit(visitor: Visitor, Query(View { handle, version, .. }): Query<View>) -> Response {
    let body = async {
        visitor.caller.context.require(Right::Run)?;
        let source = match handle {
            Some(handle) => visitor.read(&GetAgentVersion { handle, version }).await?.source,
            None => BLANK.into(),
        };
        Ok(Editor {
            draft: Draft { source, visibility: None, stage: None },
            rings: visitor.rings(),
            faults: Vec::new(),
            refusal: None,
        })
    };
    visitor.show(Section::AGENTS, "Edit an agent", body).await
}

/// Whatever goes wrong, the text comes back in its editor.
async fn push(visitor: Visitor, Form(draft): Form<Draft>) -> Response {
    let request = PushAgent { source: draft.source.clone(), visibility: draft.visibility.clone() };
    let stored = match draft.stage {
        Some(_) => visitor.caller.ask(&StageAgent { source: draft.source.clone() }).await,
        None => visitor.caller.ask(&request).await,
    };
    let refusal = match stored {
        Ok(agent) if draft.stage.is_none() => return visitor.redirect(&format!("agents/{}", agent.handle)),
        Ok(agent) => return visitor.redirect(&format!("agents/{}?version={}", agent.handle, agent.latest_version)),
        Err(problem) => problem,
    };
    let status = Some(refusal.status);
    let faults =
        visitor.read(&ValidateAgent { source: request.source }).await.map(|checked| checked.errors).unwrap_or_default();
    let editor = Editor { draft, rings: visitor.rings(), refusal: faults.is_empty().then_some(refusal), faults };
    Visitor::refused(visitor.show(Section::AGENTS, "Edit an agent", async { Ok(editor) }).await, status)
}

#[derive(Deserialize)]
struct Wanted {
    version: u32,
    #[serde(default, deserialize_with = "unless_blank")]
    visibility: Option<String>,
}

async fn roll_back(
    visitor: Visitor,
    Path(handle): Path<String>,
    Form(Wanted { version, .. }): Form<Wanted>,
) -> Response {
    let moved = visitor.caller.ask(&RollBackAgent { handle, version }).await;
    visitor.conclude(Section::AGENTS, moved.map(|agent| format!("agents/{}", agent.handle))).await
}

async fn promote(
    visitor: Visitor,
    Path(handle): Path<String>,
    Form(Wanted { version, visibility }): Form<Wanted>,
) -> Response {
    let moved = visitor.caller.ask(&PromoteAgent { handle, version, visibility }).await;
    visitor.conclude(Section::AGENTS, moved.map(|agent| format!("agents/{}", agent.handle))).await
}

async fn retire(visitor: Visitor, Path(handle): Path<String>) -> Response {
    visitor.conclude(Section::AGENTS, visitor.caller.ask(&RetireAgent { handle }).await.map(|_| "agents".into())).await
}
