//! Reading and editing policies. Each change is a new version, stored with its note.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Code, Context, Digest, OrgId, Page, PolicyName, Problem, Timestamp,
    access::Right,
    containment::{GetSafeguards, Safeguards},
    policy::*,
};

use crate::{
    gate::{Gate, PATIENCE, compile},
    policy::{Rulebook, checks, warnings},
    store::Change,
};

/// Each can be half a mebibyte.
const VERSIONS_PER_PAGE: usize = 20;

pub(crate) async fn get_safeguards(
    gate: Arc<Gate>,
    request: Request<GetSafeguards>,
) -> Result<Option<Safeguards>, Problem> {
    let book = gate.rulebook(&request.context, Duration::ZERO).await?;
    Ok((request.body.known_epoch != Some(book.epoch())).then(|| book.guard().safeguards().clone()))
}

pub(crate) async fn list(gate: Arc<Gate>, request: Request<ListPolicies>) -> Result<Page<PolicyRow>, Problem> {
    gate.store(&request.context).policies().await.map(Page::whole)
}

/// The organisation's own, or else the installation's.
pub(crate) async fn get(gate: Arc<Gate>, request: Request<GetPolicy>) -> Result<PolicyRow, Problem> {
    let (in_force, name) = (gate.store(&request.context).policies().await?, &request.body.name);
    in_force.into_iter().rfind(|row| row.name == *name).ok_or_else(|| Problem::not_found("policy", name))
}

pub(crate) async fn list_versions(
    gate: Arc<Gate>,
    request: Request<ListPolicyVersions>,
) -> Result<Page<PolicyRow>, Problem> {
    let ListPolicyVersions { name, page } = &request.body;
    let items = gate
        .store(&request.context)
        .policy_versions(name, page.number()?.unwrap_or(u64::MAX), VERSIONS_PER_PAGE)
        .await?;
    let oldest = items.last().ok_or_else(|| Problem::not_found("policy", name))?.version;
    Ok(Page { items, next: (oldest > 1).then(|| oldest.to_string()) })
}

pub(crate) async fn save(gate: Arc<Gate>, request: Request<SavePolicy>) -> Result<SavedPolicy, Problem> {
    let Request { context, body: SavePolicy { name, draft, replaces }, .. } = request;
    require_reach(&context, &draft.scope)?;
    let Drafted { mut row, warnings, .. } = gate.draft(&context, &name, draft).await?;
    let mut change = gate.store(&context).change().await?;
    let latest = change.latest_policy(&name).await?;
    row.version = latest.as_ref().map_or(1, |latest| latest.version + 1);
    let current = latest.filter(|latest| !latest.removed);
    current.iter().try_for_each(|current| require_reach(&context, &current.draft.scope))?;
    let everywhere = current.iter().chain([&row]).any(|it| it.draft.scope == PolicyScope::Installation);
    let version = current.as_ref().map_or(0, |current| current.version);
    match current.filter(|current| current.draft == row.draft) {
        Some(same) => row = same,
        None if replaces.is_some_and(|replaces| replaces != version) => {
            let state = if version == 0 { "is no longer in force".into() } else { format!("is at version {version}") };
            return Err(Problem::new(Code::Outdated, format!("the policy {name} {state}: read it, and edit that")));
        }
        None => add(&mut change, &context, &row).await?,
    }
    gate.enact(&context, change, everywhere).await?;
    Ok(SavedPolicy { policy: row, warnings })
}

pub(crate) async fn remove(gate: Arc<Gate>, request: Request<RemovePolicy>) -> Result<PolicyRow, Problem> {
    let (context, name) = (&request.context, &request.body.name);
    let mut change = gate.store(context).change().await?;
    let mut row = change.latest_policy(name).await?.ok_or_else(|| Problem::not_found("policy", name))?;
    require_reach(context, &row.draft.scope)?;
    if !row.removed {
        row = PolicyRow {
            version: row.version + 1,
            author: context.actor.clone(),
            created_at: Timestamp::now(),
            removed: true,
            ..row
        };
        add(&mut change, context, &row).await?;
    }
    gate.enact(context, change, row.draft.scope == PolicyScope::Installation).await?;
    Ok(row)
}

fn require_reach(context: &Context, scope: &PolicyScope) -> Result<(), Problem> {
    context.require(if *scope == PolicyScope::Installation { Right::Installation } else { Right::Admin })
}

async fn add(change: &mut Change<'_>, context: &Context, row: &PolicyRow) -> Result<(), Problem> {
    change.add_policy(row).await?;
    let facts = [
        ("policy", row.name.to_string()),
        ("version", row.version.to_string()),
        ("kind", row.draft.terms.kind().into()),
        ("scope", row.draft.scope.to_string()),
        ("digest", Digest::of_json(&row.draft).to_string()),
    ];
    change.audit(context, if row.removed { "policy_removed" } else { "policy_saved" }, facts).await
}

/// A draft that has passed its checks.
pub(crate) struct Drafted {
    pub(crate) row: PolicyRow,
    /// With the draft in force.
    pub(crate) book: Rulebook,
    pub(crate) warnings: Vec<PolicyWarning>,
}

impl Gate {
    /// Those in force, but for the caller's own of this name.
    pub(crate) async fn policies_but(&self, context: &Context, name: &PolicyName) -> Result<Vec<PolicyRow>, Problem> {
        let is_own = |row: &PolicyRow| row.draft.scope != PolicyScope::Installation || context.org == OrgId::default();
        let mut policies = self.store(context).policies().await?;
        policies.retain(|row| row.name != *name || !is_own(row));
        Ok(policies)
    }

    pub(crate) async fn draft(
        &self,
        context: &Context,
        name: &PolicyName,
        draft: PolicyDraft,
    ) -> Result<Drafted, Problem> {
        if let PolicyScope::Workspace(id) = &draft.scope {
            self.require_workspace(context, Some(id)).await?;
        }
        let version =
            self.store(context).policy_versions(name, u64::MAX, 1).await?.pop().map_or(1, |it| it.version + 1);
        let (name, author, created_at) = (name.clone(), context.actor.clone(), Timestamp::now());
        let mut row = PolicyRow { name, version, draft, author, created_at, removed: false };
        let (others, view, models) = (
            self.policies_but(context, &row.name).await?,
            self.fresh_view(context, PATIENCE).await?,
            self.models.clone(),
        );
        compile(move || {
            let book = checks::admit(&mut row, others, &view.policy)?;
            Ok(Drafted { warnings: warnings::of(&row, &book, &view.policy, &models), row, book })
        })
        .await
    }
}
