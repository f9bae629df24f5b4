//! The requests about calls, approvals, grants and rules, as they come off the bus.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Context, Page, Problem, RuleId, Timestamp,
    erasure::EraseApprovals,
    permissions::{
        Approval, Decide, EditPreview, GetApproval, GetOffer, Grant, ListApprovals, ListGrants, ListRules, Offer,
        PreviewEdit, ResolveApproval, RestoreRule, RevokeGrant, RevokeRule, Rule, Verdict, Withdraw,
    },
};

use crate::{approvals, gate::Gate, grants, revocations};

pub(crate) async fn get_offer(gate: Arc<Gate>, request: Request<GetOffer>) -> Result<Offer, Problem> {
    gate.offer(&request.context, request.body.granted.as_deref()).await
}

pub(crate) async fn decide(gate: Arc<Gate>, request: Request<Decide>) -> Result<Verdict, Problem> {
    gate.decide(&request.context, &request.body.call).await
}

pub(crate) async fn withdraw(gate: Arc<Gate>, request: Request<Withdraw>) -> Result<(), Problem> {
    gate.withdraw(&request.context, &request.body.calls).await
}

pub(crate) async fn get_approval(gate: Arc<Gate>, request: Request<GetApproval>) -> Result<Approval, Problem> {
    approvals::get(&gate.store(&request.context), &request.body.id, Timestamp::now()).await
}

pub(crate) async fn list_approvals(
    gate: Arc<Gate>,
    request: Request<ListApprovals>,
) -> Result<Page<Approval>, Problem> {
    approvals::list(&gate.store(&request.context), &request.body, Timestamp::now()).await
}

pub(crate) async fn resolve_approval(gate: Arc<Gate>, request: Request<ResolveApproval>) -> Result<Approval, Problem> {
    gate.resolve(&request.context, &request.body).await
}

pub(crate) async fn preview_edit(gate: Arc<Gate>, request: Request<PreviewEdit>) -> Result<EditPreview, Problem> {
    gate.preview(&request.context, &request.body).await
}

pub(crate) async fn erase_approvals(gate: Arc<Gate>, request: Request<EraseApprovals>) -> Result<(), Problem> {
    approvals::erase(&gate.store(&request.context), &request.body.calls).await
}

pub(crate) async fn list_grants(gate: Arc<Gate>, request: Request<ListGrants>) -> Result<Page<Grant>, Problem> {
    grants::list(&gate.store(&request.context), &request.body.page, Timestamp::now()).await
}

pub(crate) async fn revoke_grant(gate: Arc<Gate>, request: Request<RevokeGrant>) -> Result<Grant, Problem> {
    let Request { context, body, .. } = request;
    let grant = grants::revoke(&gate.store(&context), &context, &body.id, Timestamp::now()).await?;
    gate.outbox.flush();
    Ok(grant)
}

pub(crate) async fn list_rules(gate: Arc<Gate>, request: Request<ListRules>) -> Result<Page<Rule>, Problem> {
    revocations::list(&gate.store(&request.context), &gate.rules).await
}

pub(crate) async fn revoke_rule(gate: Arc<Gate>, request: Request<RevokeRule>) -> Result<Rule, Problem> {
    set_revoked(&gate, &request.context, &request.body.id, true).await
}

pub(crate) async fn restore_rule(gate: Arc<Gate>, request: Request<RestoreRule>) -> Result<Rule, Problem> {
    set_revoked(&gate, &request.context, &request.body.id, false).await
}

async fn set_revoked(gate: &Gate, context: &Context, id: &RuleId, is_revoked: bool) -> Result<Rule, Problem> {
    let rule = revocations::set(&gate.store(context), &gate.rules, context, id, is_revoked, Timestamp::now()).await?;
    gate.outbox.flush();
    Ok(rule)
}
