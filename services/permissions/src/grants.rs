//! Standing leave. Each grant and each revocation is stored together with the note that will receipt it.

use std::collections::BTreeMap;

use schemas::{
    ApprovalId, Context, GrantId, Page, PageRequest, Problem, Timestamp, permissions::Grant, receipts::RecordNote,
};

use crate::{
    policy::Leave,
    store::{Change, Store},
};

/// Adds nothing if the same leave stands already, so that revoking one grant really ends it.
pub(crate) async fn give(
    change: &mut Change<'_>,
    context: &Context,
    leave: &Leave,
    approval: &ApprovalId,
) -> Result<(), Problem> {
    if change.has_twin(leave).await? {
        return Ok(());
    }
    change.add_grant(leave).await?;
    let mut note = note("grant_created", &leave.grant);
    note.facts.insert("approval".into(), approval.to_string());
    change.note(context, note, leave.grant.created_at).await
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
    RecordNote {
        key: format!("{topic}:{}", grant.id),
        session_id: grant.session_id.clone(),
        topic: topic.into(),
        facts,
    }
}
