//! The gate that every tool call passes: policy, approvals, grants and containment. It knows nothing of the conversation.

mod approvals;
mod authority;
mod chats;
mod gate;
mod grants;
mod incidents;
mod policies;
pub mod policy;
mod revocations;
mod store;
mod switches;
mod trials;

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

pub use crate::store::MIGRATIONS;
use crate::{authority::Authority, gate::Gate, policy::Rules};

/// Lets `up` refuse a bad rule, or a bad authority, before it starts anything.
pub fn check_rules(config: &kit::config::Config) -> anyhow::Result<()> {
    Rules::new(&config.rules).and(Authority::of(config)).map(drop)
}

pub fn start(service: kit::Service) -> kit::Starting {
    Box::pin(wire(service))
}

async fn wire(service: kit::Service) -> anyhow::Result<()> {
    let database = service.database(MIGRATIONS).await?;
    store::watch(&database);
    let bus = service.bus;
    let gate = Arc::new(Gate::new(bus.clone(), database, &service.config).await?);
    bus.serve(&gate, get_offer).await?;
    bus.serve(&gate, decide).await?;
    bus.serve(&gate, withdraw).await?;
    bus.serve(&gate, get_approval).await?;
    bus.serve(&gate, list_approvals).await?;
    bus.serve(&gate, resolve_approval).await?;
    bus.serve(&gate, chats::resolve).await?;
    bus.serve(&gate, preview_edit).await?;
    bus.serve(&gate, list_grants).await?;
    bus.serve(&gate, revoke_grant).await?;
    bus.serve(&gate, grants::give_to_schedule).await?;
    bus.serve(&gate, grants::of_schedule).await?;
    bus.serve(&gate, list_rules).await?;
    bus.serve(&gate, revoke_rule).await?;
    bus.serve(&gate, restore_rule).await?;
    bus.serve(&gate, erase_approvals).await?;
    bus.serve(&gate, policies::get_safeguards).await?;
    bus.serve(&gate, policies::list).await?;
    bus.serve(&gate, policies::get).await?;
    bus.serve(&gate, policies::list_versions).await?;
    bus.serve(&gate, policies::save).await?;
    bus.serve(&gate, policies::remove).await?;
    bus.serve(&gate, trials::explain).await?;
    bus.serve(&gate, trials::simulate).await?;
    bus.serve(&gate, trials::suggest).await?;
    bus.serve(&gate, trials::simulate_dlp).await?;
    bus.serve(&gate, switches::list).await?;
    bus.serve(&gate, switches::throw).await?;
    bus.serve(&gate, switches::lift).await?;
    bus.serve(&gate, incidents::list).await?;
    bus.serve(&gate, incidents::get).await?;
    bus.serve(&gate, incidents::close).await?;
    bus.serve(&gate, incidents::report).await?;
    Ok(())
}

async fn get_offer(gate: Arc<Gate>, request: Request<GetOffer>) -> Result<Offer, Problem> {
    gate.offer(&request.context, request.body.granted.as_deref()).await
}

async fn decide(gate: Arc<Gate>, request: Request<Decide>) -> Result<Verdict, Problem> {
    gate.decide(&request.context, &request.body.call).await
}

async fn withdraw(gate: Arc<Gate>, request: Request<Withdraw>) -> Result<(), Problem> {
    gate.withdraw(&request.context, &request.body.calls).await
}

async fn get_approval(gate: Arc<Gate>, request: Request<GetApproval>) -> Result<Approval, Problem> {
    approvals::get(&gate.store(&request.context), &request.body.id, Timestamp::now()).await
}

async fn list_approvals(gate: Arc<Gate>, request: Request<ListApprovals>) -> Result<Page<Approval>, Problem> {
    approvals::list(&gate.store(&request.context), &request.body, Timestamp::now()).await
}

async fn resolve_approval(gate: Arc<Gate>, request: Request<ResolveApproval>) -> Result<Approval, Problem> {
    gate.resolve(&request.context, &request.body).await
}

async fn preview_edit(gate: Arc<Gate>, request: Request<PreviewEdit>) -> Result<EditPreview, Problem> {
    gate.preview(&request.context, &request.body).await
}

async fn erase_approvals(gate: Arc<Gate>, request: Request<EraseApprovals>) -> Result<(), Problem> {
    approvals::erase(&gate.store(&request.context), &request.body.calls).await
}

async fn list_grants(gate: Arc<Gate>, request: Request<ListGrants>) -> Result<Page<Grant>, Problem> {
    grants::list(&gate.store(&request.context), &request.body.page, Timestamp::now()).await
}

async fn revoke_grant(gate: Arc<Gate>, request: Request<RevokeGrant>) -> Result<Grant, Problem> {
    let Request { context, body, .. } = request;
    let grant = grants::revoke(&gate.store(&context), &context, &body.id, Timestamp::now()).await?;
    gate.outbox.flush();
    Ok(grant)
}

async fn list_rules(gate: Arc<Gate>, request: Request<ListRules>) -> Result<Page<Rule>, Problem> {
    revocations::list(&gate.store(&request.context), &gate.rules).await
}

async fn revoke_rule(gate: Arc<Gate>, request: Request<RevokeRule>) -> Result<Rule, Problem> {
    set_revoked(&gate, &request.context, &request.body.id, true).await
}

async fn restore_rule(gate: Arc<Gate>, request: Request<RestoreRule>) -> Result<Rule, Problem> {
    set_revoked(&gate, &request.context, &request.body.id, false).await
}

async fn set_revoked(gate: &Gate, context: &Context, id: &RuleId, is_revoked: bool) -> Result<Rule, Problem> {
    let rule = revocations::set(&gate.store(context), &gate.rules, context, id, is_revoked, Timestamp::now()).await?;
    gate.outbox.flush();
    Ok(rule)
}
