//! Collections, their documents, and the passages that citations lead to.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    CollectionId, DocumentId, Page, PageRequest, PassageId, Problem,
    access::Right,
    knowledge::{
        AddDocument, Collection, CollectionFields, Document, GetCollection, GetDocument, GetPassage, ListCollections,
        ListDocuments, ListPassages, Passage, RemoveCollection, RemoveDocument, SaveCollection, SearchKnowledge,
    },
    memory::Found,
};
use serde::Deserialize;

use super::{View, tab};
use crate::{
    frame::Section,
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

const TAB: &str = "Knowledge";

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/knowledge", get(list).post(save))
        .route("/collections/{id}", get(collection).post(add_url))
        .route("/collections/{id}/remove", post(remove_collection))
        .route("/documents/{id}", get(document))
        .route("/documents/{id}/remove", post(remove_document))
        .route("/passages/{id}", get(passage))
}

#[derive(Template)]
#[template(path = "memory/knowledge.html")]
struct Collections {
    q: Option<String>,
    found: Option<Found<Passage>>,
    collections: Vec<Collection>,
    may_run: bool,
}

async fn list(visitor: Visitor, Query(View { q, .. }): Query<View>) -> Response {
    let body = async {
        let found = visitor.search(&q, |query| SearchKnowledge { query, collections: Vec::new() }).await?;
        Ok(Collections {
            q,
            found,
            collections: visitor.read(&ListCollections {}).await?.items,
            may_run: visitor.may(Right::Run),
        })
    };
    tab(&visitor, TAB, body).await
}

/// A form has one `access` field for each ring that is ticked.
async fn save(visitor: Visitor, Form(fields): Form<Vec<(String, String)>>) -> Response {
    let values = |wanted: &'static str| {
        fields.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value.trim().to_owned())
    };
    let (access, label) =
        (Some(Vec::from_iter(values("access"))).filter(|rings| !rings.is_empty()), values("label").next());
    let saved = async {
        let id = values("name").next().unwrap_or_default().replace(' ', "-").parse()?;
        visitor.caller.ask(&SaveCollection { id, fields: CollectionFields { access, label } }).await
    };
    visitor.conclude(Section::MEMORY, saved.await.map(|saved| format!("collections/{}", saved.id))).await
}

#[derive(Template)]
#[template(path = "memory/collection.html")]
struct Documents {
    collection: Collection,
    page: Page<Document>,
    /// What a form sends for each, what it shows, and whether the collection has it.
    rings: Vec<(String, String, bool)>,
    may_change: bool,
}

async fn collection(
    visitor: Visitor,
    Path(id): Path<CollectionId>,
    Query(View { cursor, .. }): Query<View>,
) -> Response {
    let body = async {
        let collection = visitor.read(&GetCollection { id: id.clone() }).await?;
        let page = visitor.read(&ListDocuments { collection: id, status: None, page: PageRequest { cursor } }).await?;
        let shared = collection.access.iter().filter(|ring| !ring.as_str().starts_with("private"));
        let mut rings: Vec<_> = shared.map(|ring| (ring.to_string(), show::ring(ring), true)).collect();
        for (ring, name) in visitor.rings().into_iter().filter(|(ring, _)| ring != "private") {
            if rings.iter().all(|(known, ..)| *known != ring) {
                rings.push((ring, name, false));
            }
        }
        let may_change =
            visitor.may(Right::Run) && (visitor.may(Right::Admin) || collection.owner == visitor.caller.context.actor);
        Ok(Documents { collection, page, rings, may_change })
    };
    tab(&visitor, TAB, body).await
}

#[derive(Deserialize)]
struct Address {
    url: String,
}

async fn add_url(
    visitor: Visitor,
    Path(collection): Path<CollectionId>,
    Form(Address { url }): Form<Address>,
) -> Response {
    let added = visitor
        .caller
        .ask(&AddDocument { collection, name: url, content: None, fields: CollectionFields::default() })
        .await;
    to_its_collection(&visitor, added).await
}

async fn remove_document(visitor: Visitor, Path(id): Path<DocumentId>) -> Response {
    to_its_collection(&visitor, visitor.caller.ask(&RemoveDocument { id }).await).await
}

async fn to_its_collection(visitor: &Visitor, document: Result<Document, Problem>) -> Response {
    visitor.conclude(Section::MEMORY, document.map(|document| format!("collections/{}", document.collection))).await
}

async fn remove_collection(visitor: Visitor, Path(id): Path<CollectionId>) -> Response {
    visitor
        .conclude(Section::MEMORY, visitor.caller.ask(&RemoveCollection { id }).await.map(|_| "knowledge".into()))
        .await
}

#[derive(Template)]
#[template(path = "memory/passages.html")]
struct Passages {
    document: Document,
    page: Page<Passage>,
}

async fn document(visitor: Visitor, Path(id): Path<DocumentId>, Query(View { cursor, .. }): Query<View>) -> Response {
    let body = async {
        let page = visitor.read(&ListPassages { document: id.clone(), page: PageRequest { cursor } }).await?;
        Ok(Passages { document: visitor.read(&GetDocument { id }).await?, page })
    };
    tab(&visitor, TAB, body).await
}

async fn passage(visitor: Visitor, Path(id): Path<PassageId>) -> Response {
    let body = async {
        let passage = visitor.read(&GetPassage { id }).await?;
        Ok(Passages {
            document: visitor.read(&GetDocument { id: passage.document_id.clone() }).await?,
            page: Page::whole(vec![passage]),
        })
    };
    tab(&visitor, TAB, body).await
}
