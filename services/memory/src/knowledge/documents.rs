//! Queuing, listing and removing documents.

use std::sync::Arc;

use bus::Request;
use bytes::Bytes;
use schemas::{
    Audience, CollectionId, Context, Digest, DocumentId, MessageId, OrgId, Page, Problem, Timestamp,
    knowledge::{
        self, AddDocument, Document, DocumentOrigin, DocumentStatus, GetDocument, ListDocuments, RemoveDocument,
    },
    text,
};

use super::{collections::access_list, require_charge};
use crate::{
    Keeper,
    store::{Job, Stored},
};

const MAX_NAME_BYTES: usize = 2000;

/// A wish for a collection to hold a document.
pub(super) struct Offer<'a> {
    pub(super) collection: &'a CollectionId,
    pub(super) name: String,
    pub(super) origin: DocumentOrigin,
    /// A URL has none yet. A file that cannot be had has the reason.
    pub(super) content: Option<Result<Bytes, String>>,
    /// Without these, the document keeps its own.
    pub(super) access: Option<Vec<Audience>>,
    pub(super) label: Option<Option<String>>,
}

pub(super) fn id_of(org: &OrgId, collection: &CollectionId, name: &str) -> DocumentId {
    DocumentId::derive(&[org.as_str(), collection.as_str(), name])
}

async fn digest_of(content: Bytes) -> Result<Digest, Problem> {
    tokio::task::spawn_blocking(move || Digest::of(content)).await.map_err(Problem::internal)
}

pub(crate) async fn add(keeper: Arc<Keeper>, request: Request<AddDocument>) -> Result<Document, Problem> {
    let (context, AddDocument { collection, name, content, fields }) = (&request.context, request.body);
    let collection = keeper.collection(context, &collection).await?;
    require_charge(context, &collection)?;
    let (name, origin) = match &content {
        Some(content) => {
            knowledge::check_size(content.len() as u64).map(|()| (name.trim().to_owned(), DocumentOrigin::Upload))?
        }
        None => (
            outbound::parse_url(name.trim()).map_err(|error| Problem::invalid(error.to_string()))?.into(),
            DocumentOrigin::Url,
        ),
    };
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Problem::invalid(format!("a document's `name` takes 1 to {MAX_NAME_BYTES} bytes")));
    }
    let access = fields.access.map(|wishes| access_list(context, &collection, &wishes)).transpose()?;
    let label = keeper.label(context, fields.label.as_deref()).await?;
    let offer = Offer {
        collection: &collection.id,
        name,
        origin,
        content: content.map(Ok),
        access,
        label: fields.label.map(|_| label),
    };
    keeper.offer(context, offer).await
}

impl Keeper {
    /// The document is queued when this returns, unless nothing about it has changed.
    pub(super) async fn offer(&self, context: &Context, offer: Offer<'_>) -> Result<Document, Problem> {
        let Offer { collection, name, origin, content, access, label } = offer;
        let (store, id) = (self.store.of(&context.org), id_of(&context.org, collection, &name));
        let before = store.document(&id).await?.map(|stored| stored.document);
        let mut document = before.clone().unwrap_or_else(|| Document {
            id: id.clone(),
            collection: collection.clone(),
            name: text::escape_controls(&name).replace(['\n', '\t'], " "),
            origin,
            status: DocumentStatus::Queued,
            reason: None,
            digest: None,
            size: 0,
            passages: 0,
            access: Vec::new(),
            label: None,
            updated_at: Timestamp::now(),
        });
        (document.access, document.label) = (access.unwrap_or(document.access), label.unwrap_or(document.label));
        match &content {
            Some(Ok(content)) => {
                (document.digest, document.size) = (Some(digest_of(content.clone()).await?), content.len() as u64)
            }
            Some(Err(reason)) => {
                (document.digest, document.status, document.reason) =
                    (None, DocumentStatus::Failed, Some(reason.clone()))
            }
            None => {}
        }
        // A person who sends a failed file again wants it tried again. A folder offers it at every start.
        let is_retry = document.status == DocumentStatus::Failed && origin == DocumentOrigin::Upload;
        if before.as_ref() == Some(&document) && content.is_some() && !is_retry {
            return Ok(document);
        }
        if before.as_ref().is_some_and(|before| before.passages > 0) {
            // Its passages would be erased.
            self.guards.of(&context.org).await?.require_no_hold()?;
        }
        let request = MessageId::generate().to_string();
        if let Some(Ok(content)) = &content {
            self.store.put_file(&request, content).await?;
        }

        let mut change = store.change().await?;
        change.collection(collection).await?.ok_or_else(|| Problem::not_found("collection", collection))?;
        let (mut edition, mut passages) = (None, 0);
        if let Some(earlier) = change.document(&id).await? {
            change.end_request(&earlier).await?;
            // What it held must not stay open to more people, or under a lower label, than it now says.
            if (&earlier.document.access, &earlier.document.label) == (&document.access, &document.label) {
                (edition, passages) = (earlier.edition, earlier.document.passages);
            } else {
                change.retire(&earlier).await?;
            }
        }
        if !matches!(content, Some(Err(_))) {
            // A page is read again unless its passages are known to come from the bytes that have this digest.
            let is_current = edition.is_some() && before.is_some_and(|before| before.status == DocumentStatus::Ready);
            document.digest = document.digest.filter(|_| content.is_some() || is_current);
            document.reason = document.reason.filter(|_| content.is_none() && is_current);
            document.status = DocumentStatus::Queued;
            change.queue(&Job::Ingest(id)).await?;
        }
        let document = Document { origin, passages, updated_at: Timestamp::now(), ..document };
        change.save_document(&Stored { document: document.clone(), request, edition }).await?;
        change.commit().await.map(|()| document)
    }

    pub(super) async fn remove_document(&self, context: &Context, id: &DocumentId) -> Result<(), Problem> {
        self.guards.of(&context.org).await?.require_no_hold()?;
        let mut change = self.store.of(&context.org).change().await?;
        if let Some(stored) = change.document(id).await? {
            change.remove_document(&stored).await?;
            change
                .note(
                    context,
                    "document_removed",
                    vec![("collection", stored.document.collection.to_string()), ("document", id.to_string())],
                )
                .await?;
        }
        change.commit().await
    }
}

pub(crate) async fn list(keeper: Arc<Keeper>, request: Request<ListDocuments>) -> Result<Page<Document>, Problem> {
    let (context, store) = (&request.context, keeper.store.of(&request.context.org));
    let (collection, circles) =
        (keeper.collection(context, &request.body.collection).await?, keeper.circles(context).await?);
    let lists = store
        .narrowings()
        .await?
        .into_iter()
        .filter(|(id, access)| *id == collection.id && circles.read(&collection, access));
    let open = Vec::from_iter(lists.map(|(_, access)| access));
    store.documents(&ListDocuments { collection: collection.id, ..request.body }, &open).await
}

pub(crate) async fn get(keeper: Arc<Keeper>, request: Request<GetDocument>) -> Result<Document, Problem> {
    Ok(keeper.document(&request.context, &request.body.id).await?.1.document)
}

pub(crate) async fn remove(keeper: Arc<Keeper>, request: Request<RemoveDocument>) -> Result<Document, Problem> {
    let (collection, stored) = keeper.document(&request.context, &request.body.id).await?;
    require_charge(&request.context, &collection)?;
    keeper.remove_document(&request.context, &request.body.id).await.map(|()| stored.document)
}
