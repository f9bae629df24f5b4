//! The graph, drawn and listed.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    EdgeId, GroupId, NodeId, Page, PageRequest, Problem,
    access::Right,
    graph::{ChangeEdge, ChangeNode, Edge, ListEdges, NewEdge, NodeFields, NodeKind, RemoveEdge},
    memory::{MemoryStatus, SearchMemories},
};
use serde::Deserialize;

use super::{View, drawing::Drawing, tab};
use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    visitor::Visitor,
};

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/graph", get(draw).post(link))
        .route("/graph/edges/{id}", post(relate))
        .route("/graph/edges/{id}/remove", post(unlink))
        .route("/graph/node", post(change_node))
}

#[derive(Template)]
#[template(path = "memory/graph.html")]
struct Graph {
    q: Option<String>,
    page: Page<Edge>,
    drawing: Drawing,
    workspaces: Vec<String>,
    may_run: bool,
}

async fn draw(visitor: Visitor, Query(View { q, cursor }): Query<View>) -> Response {
    let body = async {
        let mut page = match visitor.search(&q, |query| SearchMemories { query }).await? {
            Some(recalled) => Page::whole(recalled.edges),
            None => visitor.read(&ListEdges { page: PageRequest { cursor } }).await?,
        };
        page.items.retain(|edge| edge.status.is_in_use() || edge.status == MemoryStatus::Proposed);
        Ok(Graph {
            q,
            drawing: Drawing::of(&page.items),
            page,
            workspaces: visitor.workspaces(),
            may_run: visitor.may(Right::Run),
        })
    };
    tab(&visitor, "Graph", body).await
}

async fn back<T>(visitor: &Visitor, outcome: Result<T, Problem>) -> Response {
    visitor.conclude(Section::MEMORY, outcome.map(|_| "graph".into())).await
}

#[derive(Deserialize)]
struct Typed {
    from: String,
    relation: String,
    to: String,
    #[serde(default, deserialize_with = "unless_blank")]
    workspace: Option<GroupId>,
}

async fn link(visitor: Visitor, Form(Typed { from, relation, to, workspace }): Form<Typed>) -> Response {
    let [from, to] = [from, to].map(|name| NodeFields { name, kind: None });
    back(&visitor, visitor.caller.ask(&NewEdge { from, relation, to, workspace }).await).await
}

#[derive(Deserialize)]
struct Relation {
    relation: String,
}

async fn relate(visitor: Visitor, Path(id): Path<EdgeId>, Form(Relation { relation }): Form<Relation>) -> Response {
    back(&visitor, visitor.caller.ask(&ChangeEdge { id, relation }).await).await
}

async fn unlink(visitor: Visitor, Path(id): Path<EdgeId>) -> Response {
    back(&visitor, visitor.caller.ask(&RemoveEdge { id }).await).await
}

#[derive(Deserialize)]
struct NodeChange {
    id: NodeId,
    name: String,
    kind: NodeKind,
}

async fn change_node(visitor: Visitor, Form(NodeChange { id, name, kind }): Form<NodeChange>) -> Response {
    back(&visitor, visitor.caller.ask(&ChangeNode { id, fields: NodeFields { name, kind: Some(kind) } }).await).await
}
