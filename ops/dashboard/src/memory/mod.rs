//! Memories, the graph, knowledge, and the search of conversations.

mod drawing;
mod graph;
mod knowledge;
mod memories;

use askama::Template;
use axum::{response::Response, routing::get};
use gateway::Pages;
use schemas::{
    Endpoint, Problem,
    access::Right,
    memory::{Found, SearchQuery, SearchTurns, TurnExcerpt},
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Query, unless_blank},
    show,
    tabs::Tabs,
    visitor::Visitor,
};

const TABS: Tabs = Tabs {
    section: Section::MEMORY,
    pages: &[
        ("Memories", "memories", Right::Read),
        ("Graph", "graph", Right::Read),
        ("Knowledge", "knowledge", Right::Read),
        ("Conversations", "conversation-search", Right::Read),
    ],
};

pub(crate) fn routes() -> Pages {
    memories::routes()
        .merge(graph::routes())
        .merge(knowledge::routes())
        .route("/conversation-search", get(conversations))
}

#[derive(Template)]
#[template(ext = "html", source = "<h1>Memory</h1>")]
struct Heading;

async fn tab<T: Template>(visitor: &Visitor, tab: &str, body: impl Future<Output = Result<T, Problem>>) -> Response {
    TABS.show(visitor, Heading, tab, body).await
}

#[derive(Deserialize)]
struct View {
    #[serde(default, deserialize_with = "unless_blank")]
    q: Option<String>,
    cursor: Option<String>,
}

impl Visitor {
    /// There is nothing until something has been typed.
    async fn search<E: Endpoint>(
        &self,
        typed: &Option<String>,
        request: fn(SearchQuery) -> E,
    ) -> Result<Option<E::Reply>, Problem> {
        let Some(text) = typed.clone() else { return Ok(None) };
        self.read(&request(SearchQuery { text, limit: Some(20), ..SearchQuery::default() })).await.map(Some)
    }
}

#[derive(Template)]
#[template(path = "memory/conversations.html")]
struct Conversations {
    q: Option<String>,
    found: Option<Found<TurnExcerpt>>,
}

async fn conversations(visitor: Visitor, Query(View { q, .. }): Query<View>) -> Response {
    let body = async { Ok(Conversations { found: visitor.search(&q, |query| SearchTurns { query }).await?, q }) };
    tab(&visitor, "Conversations", body).await
}
