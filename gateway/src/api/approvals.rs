//! Held calls, and the standing leave of grants and rules.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    ApprovalId, GrantId, Page, PageRequest, RuleId, SessionId,
    permissions::{
        Approval, ApprovalStatus, Choice, EditPreview, GetApproval, Grant, ListApprovals, ListGrants, ListRules,
        PreviewEdit, RestoreRule, RevokeGrant, RevokeRule, Rule,
    },
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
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
    /// All of the arguments that the call is to have instead. The reply is then the approval of that new call.
    arguments: Option<Map<String, Value>>,
}

pub(super) async fn resolve_approval(
    caller: Caller,
    Id(id): Id<ApprovalId>,
    JsonBody(ApprovalDecision { decision, arguments }): JsonBody<ApprovalDecision>,
) -> Reply<Approval> {
    Ok(Json(caller.decide(id, decision, arguments.map(Value::Object)).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ArgumentEdit {
    arguments: Map<String, Value>,
}

pub(super) async fn preview_edit(
    caller: Caller,
    Id(id): Id<ApprovalId>,
    JsonBody(ArgumentEdit { arguments }): JsonBody<ArgumentEdit>,
) -> Reply<EditPreview> {
    caller.relay(&PreviewEdit { id, arguments: arguments.into() }).await
}

pub(super) async fn list_grants(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Grant>> {
    caller.relay(&ListGrants { page: paging.into() }).await
}

pub(super) async fn revoke_grant(caller: Caller, Id(id): Id<GrantId>) -> Reply<Grant> {
    caller.relay(&RevokeGrant { id }).await
}

pub(super) async fn list_rules(caller: Caller) -> Reply<Page<Rule>> {
    caller.relay(&ListRules {}).await
}

pub(super) async fn revoke_rule(caller: Caller, Id(id): Id<RuleId>) -> Reply<Rule> {
    caller.relay(&RevokeRule { id }).await
}

pub(super) async fn restore_rule(caller: Caller, Id(id): Id<RuleId>) -> Reply<Rule> {
    caller.relay(&RestoreRule { id }).await
}
