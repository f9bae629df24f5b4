//! A person's memories: reading, correcting and forgetting them.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    MemoryId, Page, PageRequest, Problem,
    access::Right,
    memory::{
        ChangeMemory, Forget, GetMemory, GetMemoryState, ListMemories, Memory, MemoryChange, MemoryKind, MemoryState,
        MemoryStatus, NewMemory, SearchMemories, SetLearning,
    },
};
use serde::Deserialize;

use super::tab;
use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/memories", get(list).post(add))
        .route("/memories/{id}", get(one).post(change))
        .route("/memories/{id}/forget", post(forget))
        .route("/memory-learning", post(set_learning))
        .route("/memory-reset", post(forget_all))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    #[serde(deserialize_with = "unless_blank")]
    q: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    status: Option<MemoryStatus>,
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "memory/memories.html")]
struct Memories {
    filter: Filter,
    page: Page<Memory>,
    notice: Option<String>,
    state: MemoryState,
    workspaces: Vec<String>,
    may_run: bool,
    /// What was typed, and why it was not kept.
    refusal: Option<(String, Problem)>,
}

async fn page(visitor: &Visitor, filter: Filter, refusal: Option<(String, Problem)>) -> Response {
    let body = async {
        let state = visitor.read(&GetMemoryState {}).await?;
        let (page, notice) = match visitor.search(&filter.q, |query| SearchMemories { query }).await? {
            Some(recalled) => (
                Page::whole(recalled.found.items.into_iter().map(|scored| scored.item).collect()),
                recalled.found.notice,
            ),
            None => {
                let request = ListMemories {
                    kind: None,
                    status: filter.status,
                    page: PageRequest { cursor: filter.cursor.clone() },
                };
                (visitor.read(&request).await?, state.notice.clone())
            }
        };
        Ok(Memories {
            filter,
            page,
            notice,
            state,
            workspaces: visitor.workspaces(),
            may_run: visitor.may(Right::Run),
            refusal,
        })
    };
    tab(visitor, "Memories", body).await
}

async fn list(visitor: Visitor, Query(filter): Query<Filter>) -> Response {
    page(&visitor, filter, None).await
}

#[derive(Deserialize)]
struct Typed {
    text: String,
    /// A kind, and for a pool `:` and its workspace.
    kind: String,
}

async fn add(visitor: Visitor, Form(Typed { text, kind }): Form<Typed>) -> Response {
    let (kind, workspace) = kind.split_once(':').map_or((kind.as_str(), None), |(kind, id)| (kind, id.parse().ok()));
    let new = NewMemory { text, kind: kind.parse::<MemoryKind>().ok(), workspace, ..NewMemory::default() };
    match visitor.caller.ask(&new).await {
        Ok(_) => visitor.redirect("memories"),
        Err(problem) => {
            let status = Some(problem.status);
            Visitor::refused(page(&visitor, Filter::default(), Some((new.text, problem))).await, status)
        }
    }
}

#[derive(Template)]
#[template(path = "memory/memory.html")]
struct Detail {
    memory: Memory,
    earlier: Vec<Memory>,
    may_run: bool,
    refusal: Option<(String, Problem)>,
}

async fn detail(visitor: &Visitor, id: MemoryId, refusal: Option<(String, Problem)>) -> Response {
    let body = async {
        let (memory, mut earlier) = (visitor.read(&GetMemory { id }).await?, Vec::new());
        for id in memory.replaces.iter().cloned() {
            earlier.extend(visitor.read(&GetMemory { id }).await.ok());
        }
        Ok(Detail { memory, earlier, may_run: visitor.may(Right::Run), refusal })
    };
    tab(visitor, "Memories", body).await
}

async fn one(visitor: Visitor, Path(id): Path<MemoryId>) -> Response {
    detail(&visitor, id, None).await
}

async fn change(visitor: Visitor, Path(id): Path<MemoryId>, Form(change): Form<MemoryChange>) -> Response {
    let request = ChangeMemory { id, change };
    match (visitor.caller.ask(&request).await, request.change.text) {
        (Err(problem), Some(typed)) => {
            let status = Some(problem.status);
            Visitor::refused(detail(&visitor, request.id, Some((typed, problem))).await, status)
        }
        (outcome, _) => back(&visitor, outcome).await,
    }
}

async fn back<T>(visitor: &Visitor, outcome: Result<T, Problem>) -> Response {
    visitor.conclude(Section::MEMORY, outcome.map(|_| "memories".into())).await
}

async fn forget(visitor: Visitor, Path(id): Path<MemoryId>) -> Response {
    back(&visitor, visitor.caller.ask(&Forget { id: Some(id) }).await).await
}

async fn forget_all(visitor: Visitor) -> Response {
    back(&visitor, visitor.caller.ask(&Forget { id: None }).await).await
}

async fn set_learning(visitor: Visitor, Form(wish): Form<SetLearning>) -> Response {
    back(&visitor, visitor.caller.ask(&wish).await).await
}
