//! Organisations, their keys and their sign-ins. Only the digest of a key, link or cookie is ever stored or sent here.

mod owner;
mod sign_in;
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
    service.bus.serve(&identity, sign_in::issue_link).await?;
    service.bus.serve(&identity, sign_in::sign_in).await?;
    service.bus.serve(&identity, sign_in::sign_out).await?;
    Ok(())
}

async fn authenticate(identity: Arc<Identity>, request: Request<Authenticate>) -> Result<Principal, Problem> {
    let digest = &request.body.key_digest;
    match identity.store.holder_of(digest).await? {
        Some(holder) => Ok(holder),
        None => identity.store.signed_in_with(digest, Timestamp::now()).await?.ok_or_else(unknown_key),
    }
}

fn unknown_key() -> Problem {
    Problem::new(Code::Unauthorized, "this installation does not know that API key")
}
