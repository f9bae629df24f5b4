//! The audit log and the sign-in log.

use schemars::JsonSchema;
use schemas::{
    ActorId, Page, PageRequest,
    audit::{AuditEntry, ListSignIns, SearchAudit, SignInRecord},
};
use serde::Deserialize;

use crate::{
    caller::Caller,
    failure::Reply,
    params::{Paging, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AuditFilter {
    actor: Option<ActorId>,
    /// Such as `key_revoked`.
    action: Option<String>,
    /// Words that the actor, the action and the facts must hold between them, whatever their case.
    search: Option<String>,
    /// The `next` of the page before. A filtered page may be short, or empty, and still have one.
    cursor: Option<String>,
}

pub(super) async fn search_audit(caller: Caller, Params(filter): Params<AuditFilter>) -> Reply<Page<AuditEntry>> {
    let AuditFilter { actor, action, search, cursor } = filter;
    caller.relay(&SearchAudit { actor, action, search, page: PageRequest { cursor } }).await
}

pub(super) async fn list_sign_ins(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<SignInRecord>> {
    caller.relay(&ListSignIns { page: paging.into() }).await
}
