//! Knowledge: who reads which documents, and the passages that they find there.

pub(crate) mod collections;
pub(crate) mod documents;
mod folders;
pub(crate) mod ingest;

use std::sync::Arc;

use bus::Request;
use schemas::{
    Audience, CollectionId, Context, DocumentId, Page, Problem,
    access::Right,
    knowledge::{Collection, GetPassage, ListPassages, Passage, SearchKnowledge},
    memory::Found,
    text,
};

use crate::{
    Keeper,
    reach::Circles,
    search::Bar,
    store::{Body, Corpus, Stored, shelf_of},
};

impl Circles {
    /// An access list that is empty narrows nothing.
    fn read(&self, collection: &Collection, access: &[Audience]) -> bool {
        self.meet(&[Audience::private(&collection.owner)])
            || (self.meet(&collection.access) && (access.is_empty() || self.meet(access)))
    }
}

/// A collection's name, whatever its case.
fn lowered(id: &CollectionId) -> Result<CollectionId, Problem> {
    Ok(id.as_str().to_lowercase().parse()?)
}

fn require_charge(context: &Context, collection: &Collection) -> Result<(), Problem> {
    let refusal = || {
        Problem::forbidden(format!(
            "only its owner, or an admin whose key has the scope `manage`, may change {}",
            collection.id
        ))
    };
    (context.actor == collection.owner || context.may(Right::Admin)).then_some(()).ok_or_else(refusal)
}

/// A collection's label is read with each passage, so a change to it holds at once.
fn labelled(mut passage: Passage, collection: &Collection) -> Passage {
    passage.labels.extend(collection.label.clone());
    passage
}

impl Keeper {
    async fn collection(&self, context: &Context, id: &CollectionId) -> Result<Collection, Problem> {
        let (found, circles) =
            (self.store.of(&context.org).collection(&lowered(id)?).await?, self.circles(context).await?);
        found.filter(|collection| circles.read(collection, &[])).ok_or_else(|| Problem::not_found("collection", id))
    }

    async fn document(&self, context: &Context, id: &DocumentId) -> Result<(Collection, Stored), Problem> {
        let (store, unknown) = (self.store.of(&context.org), || Problem::not_found("document", id));
        let stored = store.document(id).await?.ok_or_else(unknown)?;
        let collection = store.collection(&stored.document.collection).await?.ok_or_else(unknown)?;
        self.circles(context)
            .await?
            .read(&collection, &stored.document.access)
            .then_some((collection, stored))
            .ok_or_else(unknown)
    }
}

pub(crate) async fn list_passages(
    keeper: Arc<Keeper>,
    request: Request<ListPassages>,
) -> Result<Page<Passage>, Problem> {
    let (collection, stored) = keeper.document(&request.context, &request.body.document).await?;
    let page =
        keeper.store.of(&request.context.org).passages(&stored.edition.unwrap_or_default(), &request.body.page).await?;
    Ok(Page { items: page.items.into_iter().map(|passage| labelled(passage, &collection)).collect(), next: page.next })
}

pub(crate) async fn get_passage(keeper: Arc<Keeper>, request: Request<GetPassage>) -> Result<Passage, Problem> {
    let unknown = || Problem::not_found("passage", format_args!("{}; its document may have changed", request.body.id));
    let passage = keeper.store.of(&request.context.org).passage(&request.body.id).await?.ok_or_else(unknown)?;
    match keeper.document(&request.context, &passage.document_id).await {
        Err(unseen) if unseen.code == schemas::Code::NotFound => Err(unknown()),
        found => Ok(labelled(passage, &found?.0)),
    }
}

pub(crate) async fn search(keeper: Arc<Keeper>, request: Request<SearchKnowledge>) -> Result<Found<Passage>, Problem> {
    let (context, SearchKnowledge { query, collections: wanted }) = (&request.context, &request.body);
    let (store, circles) = (keeper.store.of(&context.org), keeper.circles(context).await?);
    let is_wanted = |collection: &Collection| {
        wanted.is_empty() || wanted.iter().any(|name| name.trim().eq_ignore_ascii_case(collection.id.as_str()))
    };
    let mut collections = store.collections().await?;
    collections.retain(|collection| circles.read(collection, &[]) && is_wanted(collection));
    if collections.is_empty() && !wanted.is_empty() {
        return Err(Problem::not_found("collection", text::preview(&wanted.join(" or "), 200)));
    }
    let named = |id: &CollectionId| collections.iter().find(|collection| collection.id == *id);
    let mut shelves: Vec<_> = collections.iter().map(|collection| shelf_of(&collection.id, &[])).collect();
    for (id, access) in store.narrowings().await? {
        shelves
            .extend(named(&id).filter(|collection| circles.read(collection, &access)).map(|_| shelf_of(&id, &access)));
    }
    Ok(keeper.search(context, Corpus::Passages, Some(&shelves), query, Bar::ASKED).await?.found(|body| {
        let Body::Passage(passage) = body else { return None };
        named(&passage.collection).map(|collection| labelled(passage, collection))
    }))
}
