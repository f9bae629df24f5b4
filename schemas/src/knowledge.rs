//! Collections of documents, and the passages that are cited from them.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, Audience, Code, CollectionId, Digest, DocumentId, PageRequest, PassageId, Problem, Timestamp,
    memory::SearchQuery, perimeter::Labels, text,
};

pub const MAX_DOCUMENT_BYTES: usize = 100_000_000;

pub fn check_size(size: u64) -> Result<(), Problem> {
    let refusal = || Problem::new(Code::TooLarge, "it is over the limit of 100 MB for a document");
    (size <= MAX_DOCUMENT_BYTES as u64).then_some(()).ok_or_else(refusal)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Collection {
    /// Its name, in lower case.
    pub id: CollectionId,
    /// They and admins may change it.
    pub owner: ActorId,
    /// Who reads it, beside its owner.
    pub access: Vec<Audience>,
    /// Of all its passages.
    pub label: Option<String>,
    pub created_at: Timestamp,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectionFields {
    /// Each is `private`, `team:ID`, `workspace:ID` or `organisation`. A new collection is private.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<Vec<String>>,
    /// Empty text clears it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// Makes a collection, or changes it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SaveCollection {
    pub id: CollectionId,
    pub fields: CollectionFields,
}

/// In the order of their names.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListCollections {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetCollection {
    pub id: CollectionId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoveCollection {
    pub id: CollectionId,
}

named! {
    pub enum DocumentStatus {
        /// What it held before, if anything, is searched meanwhile.
        Queued,
        Ready,
        /// What it held before, if anything, is still searched.
        Failed,
    }
}

named! {
    pub enum DocumentOrigin {
        Upload,
        Url,
        Folder,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub id: DocumentId,
    pub collection: CollectionId,
    /// A file's path, or a URL. It is unique in its collection.
    pub name: String,
    pub origin: DocumentOrigin,
    pub status: DocumentStatus,
    /// Why it failed or, if it is ready, what part of it could not be read.
    pub reason: Option<String>,
    /// Of its latest content. Null until a URL has been fetched.
    pub digest: Option<Digest>,
    pub size: u64,
    pub passages: u64,
    /// Narrows its collection's, unless it is empty.
    pub access: Vec<Audience>,
    /// Beside its collection's.
    pub label: Option<String>,
    pub updated_at: Timestamp,
}

/// Replies once it is queued. A name that the collection has already is replaced, unless nothing has changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddDocument {
    pub collection: CollectionId,
    pub name: String,
    /// Without it, `name` is a URL to fetch.
    pub content: Option<Bytes>,
    /// The document's own. What is left out stays as it is.
    pub fields: CollectionFields,
}

/// In the order of their names.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListDocuments {
    pub collection: CollectionId,
    pub status: Option<DocumentStatus>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetDocument {
    pub id: DocumentId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoveDocument {
    pub id: DocumentId,
}

/// A stretch of a document that lies under one heading and on one page.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Extract {
    pub text: String,
    /// Outermost first.
    pub headings: Vec<String>,
    /// Of a PDF, from 1.
    pub page: Option<u32>,
    /// The first and the last of a table's, from 1, without its header and its empty rows.
    pub rows: Option<[u32; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    /// It stays the same when other parts of the document change.
    pub id: PassageId,
    pub collection: CollectionId,
    pub document_id: DocumentId,
    pub document: String,
    #[serde(flatten)]
    pub extract: Extract,
    /// A session that reads it has them too.
    pub labels: Labels,
}

impl Passage {
    pub fn citation(&self) -> Citation {
        let Extract { headings, page, rows, .. } = &self.extract;
        let place = match (page, rows, headings.last()) {
            (Some(page), ..) => format!(", page {page}"),
            (_, Some([first, last]), _) if first == last => format!(", row {first}"),
            (_, Some([first, last]), _) => format!(", rows {first}–{last}"),
            (.., Some(heading)) => format!(", {}", text::preview(heading, 80)),
            _ => String::new(),
        };
        Citation { passage_id: self.id.clone(), title: format!("{}{place}", self.document) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    pub passage_id: PassageId,
    /// Such as `handbook.pdf, page 3`. An answer cites it in square brackets.
    pub title: String,
}

/// In the document's order.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListPassages {
    pub document: DocumentId,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetPassage {
    pub id: PassageId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SearchKnowledge {
    pub query: SearchQuery,
    /// Without any, all that the caller reads.
    pub collections: Vec<String>,
}
