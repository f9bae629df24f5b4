//! Collections, their documents and their passages.

use schemars::JsonSchema;
use schemas::{
    CollectionId, DocumentId, Page, PageRequest, PassageId,
    knowledge::{
        AddDocument, Collection, CollectionFields, Document, DocumentStatus, GetCollection, GetDocument, GetPassage,
        ListCollections, ListDocuments, ListPassages, MAX_DOCUMENT_BYTES, Passage, RemoveCollection, RemoveDocument,
        SaveCollection, SearchKnowledge,
    },
    memory::{Found, SearchQuery},
};
use serde::Deserialize;

use crate::{
    body::{FileBody, JsonBody},
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

pub(super) async fn list_collections(caller: Caller) -> Reply<Page<Collection>> {
    caller.relay(&ListCollections {}).await
}

pub(super) async fn get_collection(caller: Caller, Id(id): Id<CollectionId>) -> Reply<Collection> {
    caller.relay(&GetCollection { id }).await
}

pub(super) async fn save_collection(
    caller: Caller,
    Id(id): Id<CollectionId>,
    JsonBody(fields): JsonBody<CollectionFields>,
) -> Reply<Collection> {
    caller.relay(&SaveCollection { id, fields }).await
}

pub(super) async fn remove_collection(caller: Caller, Id(id): Id<CollectionId>) -> Reply<Collection> {
    caller.relay(&RemoveCollection { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DocumentQuery {
    /// The file's name or path. Its extension decides how it is read.
    name: String,
    /// Rings, with commas between them, that narrow the collection's. Empty text clears them.
    access: Option<String>,
    /// Empty text clears it.
    label: Option<String>,
}

fn listed(names: &str) -> Vec<String> {
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

pub(super) async fn upload_document(
    caller: Caller,
    Id(collection): Id<CollectionId>,
    Params(DocumentQuery { name, access, label }): Params<DocumentQuery>,
    FileBody(content): FileBody<MAX_DOCUMENT_BYTES>,
) -> Reply<Document> {
    let fields = CollectionFields { access: access.as_deref().map(listed), label };
    caller.relay(&AddDocument { collection, name, content: Some(content), fields }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewUrl {
    url: String,
    /// Rings that narrow the collection's.
    access: Option<Vec<String>>,
    label: Option<String>,
}

pub(super) async fn add_url(
    caller: Caller,
    Id(collection): Id<CollectionId>,
    JsonBody(NewUrl { url, access, label }): JsonBody<NewUrl>,
) -> Reply<Document> {
    caller
        .relay(&AddDocument { collection, name: url, content: None, fields: CollectionFields { access, label } })
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DocumentFilter {
    status: Option<DocumentStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_documents(
    caller: Caller,
    Id(collection): Id<CollectionId>,
    Params(DocumentFilter { status, cursor }): Params<DocumentFilter>,
) -> Reply<Page<Document>> {
    caller.relay(&ListDocuments { collection, status, page: PageRequest { cursor } }).await
}

pub(super) async fn get_document(caller: Caller, Id(id): Id<DocumentId>) -> Reply<Document> {
    caller.relay(&GetDocument { id }).await
}

pub(super) async fn remove_document(caller: Caller, Id(id): Id<DocumentId>) -> Reply<Document> {
    caller.relay(&RemoveDocument { id }).await
}

pub(super) async fn list_passages(
    caller: Caller,
    Id(document): Id<DocumentId>,
    Params(paging): Params<Paging>,
) -> Reply<Page<Passage>> {
    caller.relay(&ListPassages { document, page: paging.into() }).await
}

pub(super) async fn get_passage(caller: Caller, Id(id): Id<PassageId>) -> Reply<Passage> {
    caller.relay(&GetPassage { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KnowledgeQuery {
    /// Plain words, at most 2,000 bytes.
    q: String,
    /// From 1 to 50. By default, 10.
    limit: Option<usize>,
    /// Names, with commas between them. By default, all that the caller reads.
    collection: Option<String>,
}

pub(super) async fn search_knowledge(
    caller: Caller,
    Params(KnowledgeQuery { q, limit, collection }): Params<KnowledgeQuery>,
) -> Reply<Found<Passage>> {
    let query = SearchQuery { text: q, limit, ..SearchQuery::default() };
    caller.relay(&SearchKnowledge { query, collections: listed(&collection.unwrap_or_default()) }).await
}
