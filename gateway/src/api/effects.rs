//! The effect ledger, and a person's word on an effect whose outcome is unknown.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    CallId, Page, PageRequest,
    receipts::{Effect, EffectStatus, GetEffect, ListEffects, Resolution},
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EffectFilter {
    status: Option<EffectStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_effects(caller: Caller, Params(filter): Params<EffectFilter>) -> Reply<Page<Effect>> {
    let EffectFilter { status, cursor } = filter;
    caller.relay(&ListEffects { status, page: PageRequest { cursor } }).await
}

pub(super) async fn get_effect(caller: Caller, Id(id): Id<CallId>) -> Reply<Effect> {
    caller.relay(&GetEffect { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EffectReview {
    resolution: Resolution,
}

pub(super) async fn resolve_effect(
    caller: Caller,
    Id(id): Id<CallId>,
    JsonBody(EffectReview { resolution }): JsonBody<EffectReview>,
) -> Reply<Effect> {
    Ok(Json(caller.resolve_effect(id, resolution).await?))
}
