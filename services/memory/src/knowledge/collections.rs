//! Making, sharing and removing collections.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Audience, Code, Context, Page, Problem, Timestamp,
    knowledge::{Collection, CollectionFields, GetCollection, ListCollections, RemoveCollection, SaveCollection},
};

use super::{lowered, require_charge};
use crate::Keeper;

const MAX_COLLECTIONS: usize = 1000;
const MAX_RINGS: usize = 100;

/// `private` is the collection's owner's ring, whoever says so.
pub(super) fn access_list(
    context: &Context,
    collection: &Collection,
    wishes: &[String],
) -> Result<Vec<Audience>, Problem> {
    if wishes.len() > MAX_RINGS {
        return Err(Problem::new(Code::TooLarge, format!("`access` takes at most {MAX_RINGS} rings")));
    }
    let ring = |wish: &String| match collection.access.iter().find(|known| known.as_str() == wish) {
        Some(known) => Ok(known.clone()),
        None => Audience::chosen(wish, context)
            .map(|ring| if ring == context.ring() { Audience::private(&collection.owner) } else { ring })
            .map_err(|problem| Problem::new(problem.code, problem.detail.replace("`visibility`", "`access`"))),
    };
    let mut rings = wishes.iter().map(ring).collect::<Result<Vec<_>, _>>()?;
    rings.sort();
    rings.dedup();
    Ok(rings)
}

pub(crate) async fn save(keeper: Arc<Keeper>, request: Request<SaveCollection>) -> Result<Collection, Problem> {
    keeper.save_collection(&request.context, &request.body).await
}

impl Keeper {
    pub(super) async fn save_collection(
        &self,
        context: &Context,
        request: &SaveCollection,
    ) -> Result<Collection, Problem> {
        let (id, CollectionFields { access, label }) = (lowered(&request.id)?, &request.fields);
        let (store, circles) = (self.store.of(&context.org), self.circles(context).await?);
        let (chosen_label, is_full) =
            (self.label(context, label.as_deref()).await?, store.collections().await?.len() >= MAX_COLLECTIONS);
        let mut change = store.change().await?;
        let before = change.collection(&id).await?;
        let mut collection = match before.clone() {
            Some(known) if circles.read(&known, &[]) => require_charge(context, &known).map(|()| known)?,
            Some(_) => {
                return Err(Problem::new(Code::NameTaken, format!("the name {id} is someone else's; choose another")));
            }
            None if is_full => {
                return Err(Problem::new(
                    Code::TooLarge,
                    format!("an organisation has at most {MAX_COLLECTIONS} collections"),
                ));
            }
            None => Collection {
                id,
                owner: context.actor.clone(),
                access: vec![context.ring()],
                label: None,
                created_at: Timestamp::now(),
            },
        };
        if let Some(wishes) = access {
            collection.access = access_list(context, &collection, wishes)?;
        }
        if label.is_some() {
            collection.label = chosen_label;
        }
        if before.as_ref() != Some(&collection) {
            let access = Vec::from_iter(collection.access.iter().map(Audience::as_str)).join(" ");
            let facts = vec![
                ("collection", collection.id.to_string()),
                ("access", access),
                ("label", collection.label.clone().unwrap_or_default()),
            ];
            change.save_collection(&collection).await?;
            change.note(context, "collection_saved", facts).await?;
        }
        change.commit().await.map(|()| collection)
    }
}

pub(crate) async fn list(keeper: Arc<Keeper>, request: Request<ListCollections>) -> Result<Page<Collection>, Problem> {
    let (circles, mut all) =
        (keeper.circles(&request.context).await?, keeper.store.of(&request.context.org).collections().await?);
    all.retain(|collection| circles.read(collection, &[]));
    Ok(Page::whole(all))
}

pub(crate) async fn get(keeper: Arc<Keeper>, request: Request<GetCollection>) -> Result<Collection, Problem> {
    keeper.collection(&request.context, &request.body.id).await
}

pub(crate) async fn remove(keeper: Arc<Keeper>, request: Request<RemoveCollection>) -> Result<Collection, Problem> {
    let (context, collection) = (&request.context, keeper.collection(&request.context, &request.body.id).await?);
    require_charge(context, &collection)?;
    keeper.guards.of(&context.org).await?.require_no_hold()?;
    loop {
        let mut change = keeper.store.of(&context.org).change().await?;
        if change.remove_collection(&collection.id).await? {
            change.note(context, "collection_removed", vec![("collection", collection.id.to_string())]).await?;
            return change.commit().await.map(|()| collection);
        }
        change.commit().await?;
    }
}
