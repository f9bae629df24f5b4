//! Organisations and their keys. Only a key's digest is ever stored or sent here.

mod owner;
mod store;

use std::sync::Arc;

use anyhow::Context as _;
use bus::Request;
use kit::outbox::Outbox;
use schemas::{
    Code, Problem, Timestamp,
    identity::{Authenticate, Principal},
};

use crate::store::Store;

struct Identity {
    store: Store,
    outbox: Outbox,
}

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let database = service.database(store::MIGRATIONS).await?;
    let store = Store::new(database.clone());
    if let Some(digest) = &service.credentials.owner_key_digest {
        store.seed(digest, Timestamp::now()).await.context("cannot store the owner's key")?;
    }
    let identity = Arc::new(Identity { store, outbox: Outbox::start(database, service.bus.clone()) });
    service.bus.serve(&identity, authenticate).await?;
    service.bus.serve(&identity, owner::reset).await?;
    Ok(())
}

async fn authenticate(identity: Arc<Identity>, request: Request<Authenticate>) -> Result<Principal, Problem> {
    let holder = identity.store.holder_of(&request.body.key_digest).await?;
    holder.ok_or_else(|| Problem::new(Code::Unauthorized, "this installation does not know that API key"))
}
