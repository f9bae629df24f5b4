//! Organisations and their quotas.

use axum::Json;
use schemas::{
    OrgId, Page,
    orgs::{FoundedOrg, ListOrgs, NewOrg, Org, Quotas, SetQuotas},
};

use crate::{body::JsonBody, caller::Caller, failure::Reply, params::Id};

pub(super) async fn list_orgs(caller: Caller) -> Reply<Page<Org>> {
    caller.relay(&ListOrgs {}).await
}

pub(super) async fn add_org(caller: Caller, JsonBody(org): JsonBody<NewOrg>) -> Reply<FoundedOrg> {
    Ok(Json(caller.found_org(org).await?))
}

pub(super) async fn set_quotas(caller: Caller, Id(id): Id<OrgId>, JsonBody(quotas): JsonBody<Quotas>) -> Reply<Org> {
    caller.relay(&SetQuotas { id, quotas }).await
}

pub(super) async fn reset_org_key(caller: Caller, Id(id): Id<OrgId>) -> Reply<FoundedOrg> {
    Ok(Json(caller.reset_org_key(id).await?))
}
