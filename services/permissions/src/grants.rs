//! Standing leave. Each grant and each revocation is stored together with the note that will receipt it.

use std::{collections::BTreeMap, sync::Arc};

use bus::Request;
use schemas::{
    ApprovalId, Context, GrantId, Page, PageRequest, Problem, Timestamp,
    permissions::Grant,
    receipts::RecordNote,
    schedules::{AddScheduleGrant, ScheduleGrants},
    text,
};

use crate::{
    gate::Gate,
    policy::{BLANKET_TIER, Leave, grant_holder},
    store::{Change, Store},
};

/// Adds nothing if the same leave stands already, so that revoking one grant really ends it.
pub(crate) async fn give(
    change: &mut Change<'_>,
    context: &Context,
    leave: &Leave,
    approval: &ApprovalId,
) -> Result<(), Problem> {
    if change.twin(leave).await?.is_some() {
        return Ok(());
    }
    change.add_grant(leave).await?;
    let mut note = note("grant_created", &leave.grant);
    note.facts.insert("approval".into(), approval.to_string());
    change.note(context, note, leave.grant.created_at).await
}

/// `scheduler` has checked that the caller is in charge of the schedule. A repeat gets the first grant.
pub(crate) async fn give_to_schedule(gate: Arc<Gate>, request: Request<AddScheduleGrant>) -> Result<Grant, Problem> {
    let (context, AddScheduleGrant { id, creator, tool }, now) = (&request.context, request.body, Timestamp::now());
    if gate.view_with(context, &tool).await?.policy.spec(&tool).is_none() {
        return Err(Problem::invalid(format!("there is no tool named {:?}", text::preview(&tool, 100))));
    }
    let grant = Grant {
        id: GrantId::generate(),
        tool,
        tier: BLANKET_TIER,
        session_id: None,
        schedule_id: Some(id),
        granted_by: context.actor.clone(),
        holder: grant_holder(&creator),
        created_at: now,
        expires_at: None,
    };
    let (leave, mut change) = (Leave { grant, fingerprint: None }, gate.store(context).change().await?);
    if let Some(twin) = change.twin(&leave).await? {
        return Ok(twin);
    }
    change.add_grant(&leave).await?;
    change.note(context, note("grant_created", &leave.grant), now).await?;
    change.commit().await?;
    gate.outbox.flush();
    Ok(leave.grant)
}

pub(crate) async fn of_schedule(gate: Arc<Gate>, request: Request<ScheduleGrants>) -> Result<Vec<Grant>, Problem> {
    let (context, store, now) = (&request.context, gate.store(&request.context), Timestamp::now());
    let grants = store.grants_of(&request.body.id, now).await?;
    for grant in grants.iter().filter(|_| request.body.revoke) {
        revoke(&store, context, &grant.id, now).await?;
        gate.outbox.flush();
    }
    Ok(grants)
}

/// A repeat changes nothing, and has the same reply.
pub(crate) async fn revoke(
    store: &Store<'_>,
    context: &Context,
    id: &GrantId,
    now: Timestamp,
) -> Result<Grant, Problem> {
    let mut change = store.change().await?;
    let grant = change.grant(id).await?.ok_or_else(|| Problem::not_found("grant", id))?;
    if change.revoke(id, now).await? {
        let mut note = note("grant_revoked", &grant);
        note.facts.insert("revoked_by".into(), context.actor.to_string());
        change.note(context, note, now).await?;
    }
    change.commit().await?;
    Ok(grant)
}

pub(crate) async fn list(store: &Store<'_>, page: &PageRequest, now: Timestamp) -> Result<Page<Grant>, Problem> {
    Ok(Page::newest_first(store.grants(page, now).await?, |grant| (grant.created_at, grant.id.as_str())))
}

fn note(topic: &str, grant: &Grant) -> RecordNote {
    let mut facts = BTreeMap::from([
        ("grant".into(), grant.id.to_string()),
        ("tool".into(), grant.tool.clone()),
        ("tier".into(), grant.tier.to_string()),
        ("holder".into(), grant.holder.to_string()),
        ("granted_by".into(), grant.granted_by.to_string()),
    ]);
    facts.extend(grant.expires_at.map(|end| ("expires_at".into(), end.to_string())));
    facts.extend(grant.schedule_id.as_ref().map(|id| ("schedule".into(), id.to_string())));
    RecordNote {
        key: format!("{topic}:{}", grant.id),
        session_id: grant.session_id.clone(),
        topic: topic.into(),
        facts,
    }
}
