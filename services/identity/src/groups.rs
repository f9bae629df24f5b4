//! Teams and workspaces.

use std::{collections::BTreeSet, sync::Arc};

use bus::Request;
use schemas::{
    ActorId, Problem, Timestamp,
    access::Right,
    groups::{AddGroup, ChangeGroup, GetGroup, Group, GroupFields, GroupKind, ListGroups, RemoveGroup},
    page::Listing,
    tools::MAX_INSTRUCTION_BYTES,
};

use crate::{Identity, names, store::Change};

const MAX_MEMBERS: usize = 50_000;
/// So that every member fits in a note.
const MEMBERS_PER_NOTE: usize = 15;

pub(crate) async fn list(identity: Arc<Identity>, request: Request<ListGroups>) -> Result<Listing<Group>, Problem> {
    require_for(&request.context, request.body.kind, Right::Read)?;
    identity.store.of(&request.context).groups(&request.body).await
}

pub(crate) async fn get(identity: Arc<Identity>, request: Request<GetGroup>) -> Result<Group, Problem> {
    require_for(&request.context, request.body.kind, Right::Read)?;
    identity.store.of(&request.context).group(request.body.kind, &request.body.id).await
}

pub(crate) async fn add(identity: Arc<Identity>, request: Request<AddGroup>) -> Result<Group, Problem> {
    let (directory, AddGroup { ticket, kind, fields }) = (identity.store.of(&request.context), request.body);
    require_for(&request.context, kind, Right::Admin)?;
    let (name, mut change) = (names::required("name", fields.name.as_deref())?, directory.change().await?);
    if let Some(id) = change.group_with_ticket(&ticket).await? {
        return change.group(kind, &id).await;
    }
    let mut attempt = 1;
    while change.is_group_taken(kind, &names::id(&name, attempt)?).await? {
        attempt += 1;
    }
    let (id, now, (members, instructions, external_id)) =
        (names::id(&name, attempt)?, Timestamp::now(), Default::default());
    let group = Group { id, kind, name, members, instructions, external_id, created_at: now, updated_at: now };
    change.add_group(&group, &ticket).await?;
    change.note(&format!("{kind}_added"), [(kind.into(), group.id.to_string())]).await?;
    let group = apply(&mut change, group, fields).await?;
    identity.commit(change).await?;
    Ok(group)
}

pub(crate) async fn change(identity: Arc<Identity>, request: Request<ChangeGroup>) -> Result<Group, Problem> {
    let ChangeGroup { kind, id, fields } = request.body;
    require_for(&request.context, kind, Right::Admin)?;
    let mut change = identity.store.of(&request.context).change().await?;
    let group = change.group(kind, &id).await?;
    let group = apply(&mut change, group, fields).await?;
    identity.commit(change).await?;
    Ok(group)
}

pub(crate) async fn remove(identity: Arc<Identity>, request: Request<RemoveGroup>) -> Result<Group, Problem> {
    let RemoveGroup { kind, id } = request.body;
    require_for(&request.context, kind, Right::Admin)?;
    let mut change = identity.store.of(&request.context).change().await?;
    let group = change.group(kind, &id).await?;
    change.remove_group(&group).await?;
    change.note(&format!("{kind}_removed"), [(kind.into(), id.to_string())]).await?;
    identity.commit(change).await?;
    Ok(group)
}

/// A directory's key reaches teams, and no workspace.
fn require_for(caller: &schemas::Context, kind: GroupKind, right: Right) -> Result<(), Problem> {
    if kind == GroupKind::Workspace { caller.require(right) } else { Ok(()) }
}

async fn apply(change: &mut Change<'_>, before: Group, fields: GroupFields) -> Result<Group, Problem> {
    let GroupFields { name, instructions, external_id, members, add, remove } = fields;
    let (mut group, kind) = (before.clone(), before.kind);
    if name.is_some() {
        group.name = names::required("name", name.as_deref())?;
    }
    if let Some(external_id) = external_id {
        group.external_id = names::optional("external_id", &external_id)?;
    }
    if let Some(instructions) = instructions {
        group.instructions = instructions.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().into();
    }
    if group.instructions.len() > MAX_INSTRUCTION_BYTES || (kind == GroupKind::Team && !group.instructions.is_empty()) {
        return Err(Problem::invalid("only a workspace has `instructions`, of at most 16 KiB"));
    }
    let old: BTreeSet<_> = before.members.iter().cloned().collect();
    let new = members.unwrap_or_else(|| before.members.clone()).into_iter().chain(add).collect::<BTreeSet<_>>();
    let new = &new - &BTreeSet::from_iter(remove);
    if new.len() > MAX_MEMBERS {
        return Err(Problem::invalid(format!("a {kind} has at most {MAX_MEMBERS} members")));
    }
    let (joined, left) = (Vec::from_iter(new.difference(&old)), Vec::from_iter(old.difference(&new)));
    for id in &joined {
        change.named_person("members", id).await?;
        if **id == ActorId::service_account() {
            return Err(Problem::invalid("the built-in service account is in no group; add a service account that is"));
        }
    }
    change.move_members(&group, &joined, &left).await?;
    let about = || (kind.into(), group.id.to_string());
    for (action, people) in [("joined", &joined), ("left", &left)] {
        for people in people.chunks(MEMBERS_PER_NOTE) {
            let people = people.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(" ");
            change.note(&format!("{kind}_{action}"), [about(), ("people", people)]).await?;
        }
    }
    if group != before {
        let instructions = schemas::Digest::of(&group.instructions).to_string();
        let instructions = (group.instructions != before.instructions).then_some(("instructions_digest", instructions));
        change.note(&format!("{kind}_changed"), [about()].into_iter().chain(instructions)).await?;
    }
    group.members = new.into_iter().collect();
    if group != before {
        group.updated_at = Timestamp::now();
        change.update_group(&group).await?;
    }
    Ok(group)
}
