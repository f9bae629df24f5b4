//! Held calls, and the standing leave that deciding them can give.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    ApprovalId, GrantId, Page, PageRequest, SessionId,
    permissions::{
        Approval, ApprovalStatus, Choice, GetApproval, Grant, ListApprovals, ListGrants, ResolveApproval, RevokeGrant,
    },
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
    waiting::Waiter,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApprovalFilter {
    status: Option<ApprovalStatus>,
    session_id: Option<SessionId>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_approvals(caller: Caller, Params(filter): Params<ApprovalFilter>) -> Reply<Page<Approval>> {
    let ApprovalFilter { status, session_id, cursor } = filter;
    caller.relay(&ListApprovals { status, session_id, page: PageRequest { cursor } }).await
}

pub(super) async fn get_approval(caller: Caller, Id(id): Id<ApprovalId>) -> Reply<Approval> {
    caller.relay(&GetApproval { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApprovalDecision {
    decision: Choice,
}

pub(super) async fn resolve_approval(
    caller: Caller,
    Id(id): Id<ApprovalId>,
    JsonBody(ApprovalDecision { decision }): JsonBody<ApprovalDecision>,
) -> Reply<Approval> {
    let approval = caller.ask(&ResolveApproval { id, decision, ticket: caller.gateway.ticket() }).await?;
    Waiter::new(&caller, &approval.task_id).until_taken_up(&approval.call_id).await;
    Ok(Json(approval))
}

pub(super) async fn list_grants(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Grant>> {
    caller.relay(&ListGrants { page: paging.into() }).await
}

pub(super) async fn revoke_grant(caller: Caller, Id(id): Id<GrantId>) -> Reply<Grant> {
    caller.relay(&RevokeGrant { id }).await
}
