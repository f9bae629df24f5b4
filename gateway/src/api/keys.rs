//! API keys.

use axum::Json;
use schemas::{
    KeyId, Page,
    keys::{ApiKey, IssuedKey, ListKeys, NewKey, RevokeKey},
};

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

pub(super) async fn list_keys(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<ApiKey>> {
    caller.relay(&ListKeys { page: paging.into() }).await
}

pub(super) async fn add_key(caller: Caller, JsonBody(key): JsonBody<NewKey>) -> Reply<IssuedKey> {
    Ok(Json(caller.issue_key(key).await?))
}

pub(super) async fn revoke_key(caller: Caller, Id(id): Id<KeyId>) -> Reply<ApiKey> {
    caller.relay(&RevokeKey { id }).await
}
