//! Organisations and their keys. Only a key's digest is ever stored or sent here.

mod store;

use std::sync::Arc;

use anyhow::Context as _;
use bus::Request;
use schemas::{
    Code, Problem, Timestamp,
    identity::{Authenticate, Principal},
};

use crate::store::Store;

pub async fn start(service: kit::Service) -> anyhow::Result<()> {
    let store = Store::new(service.database(store::MIGRATIONS).await?);
    if let Some(digest) = &service.credentials.owner_key_digest {
        store.seed(digest, Timestamp::now()).await.context("cannot store the owner's key")?;
    }
    service.bus.serve(&Arc::new(store), authenticate).await?;
    Ok(())
}

async fn authenticate(store: Arc<Store>, request: Request<Authenticate>) -> Result<Principal, Problem> {
    let holder = store.holder_of(&request.body.key_digest).await?;
    holder.ok_or_else(|| Problem::new(Code::Unauthorized, "this installation does not know that API key"))
}
