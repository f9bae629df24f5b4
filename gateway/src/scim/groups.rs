//! `/Groups`.

use schemas::{
    ActorId, GroupId, Problem,
    groups::{AddGroup, ChangeGroup, GetGroup, Group, GroupFields, GroupKind::Team, ListGroups, RemoveGroup},
};
use serde_json::{Value, json};

use super::{
    Answer, Directory, Document, Refusal, Resource, ResourceId,
    patch::{self, Edit, Verb},
    query::{Search, Selection, equality},
    text,
};

pub(super) const GROUP: &str = "urn:ietf:params:scim:schemas:core:2.0:Group";

pub(crate) async fn list_groups(
    directory: Directory,
    selection: Selection,
    Search(matching, window): Search,
) -> Answer {
    let teams = directory.caller.ask(&ListGroups { kind: Team, matching, window }).await?;
    Ok(Resource::list(teams, |team| selection.apply(directory.group(&team))))
}

pub(crate) async fn get_group(
    directory: Directory,
    selection: Selection,
    ResourceId(id): ResourceId<GroupId>,
) -> Answer {
    Ok(Resource::Found(selection.apply(directory.group(&directory.caller.ask(&GetGroup { kind: Team, id }).await?))))
}

pub(crate) async fn add_group(directory: Directory, Document(group): Document) -> Answer {
    let request = AddGroup { ticket: directory.caller.gateway.ticket(), kind: Team, fields: whole(&group)? };
    Ok(Resource::Made(directory.group(&directory.caller.ask(&request).await?)))
}

pub(crate) async fn replace_group(
    directory: Directory,
    ResourceId(id): ResourceId<GroupId>,
    Document(group): Document,
) -> Answer {
    directory.change_group(id, whole(&group)?).await
}

pub(crate) async fn patch_group(
    directory: Directory,
    ResourceId(id): ResourceId<GroupId>,
    Document(patch): Document,
) -> Answer {
    let mut fields = GroupFields::default();
    for edit in patch::edits(&patch)? {
        apply(&mut fields, edit)?;
    }
    directory.change_group(id, fields).await
}

pub(crate) async fn remove_group(directory: Directory, ResourceId(id): ResourceId<GroupId>) -> Answer {
    directory.caller.ask(&RemoveGroup { kind: Team, id }).await?;
    Ok(Resource::Removed)
}

impl Directory {
    async fn change_group(&self, id: GroupId, fields: GroupFields) -> Answer {
        Ok(Resource::Found(self.group(&self.caller.ask(&ChangeGroup { kind: Team, id, fields }).await?)))
    }

    fn group(&self, team: &Group) -> Value {
        let member = |id| json!({"value": id, "type": "User", "$ref": format!("{}/Users/{id}", self.base)});
        json!({
            "schemas": [GROUP],
            "id": team.id,
            "externalId": team.external_id,
            "displayName": team.name,
            "members": Vec::from_iter(team.members.iter().map(member)),
            "meta": self.meta("Group", team.id.as_str(), team.created_at, team.updated_at),
        })
    }
}

fn whole(group: &Value) -> Result<GroupFields, Refusal> {
    Ok(GroupFields {
        name: Some(
            text(&group["displayname"], "displayName")?.ok_or_else(|| Problem::invalid("`displayName` is missing"))?,
        ),
        external_id: Some(text(&group["externalid"], "externalId")?.unwrap_or_default()),
        members: Some(members(&group["members"])?),
        ..GroupFields::default()
    })
}

fn members(value: &Value) -> Result<Vec<ActorId>, Problem> {
    let entries =
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|entry| !entry.is_null());
    entries.map(|entry| Ok(entry["value"].as_str().unwrap_or_default().parse()?)).collect()
}

/// Members are added and removed by name, so two changes that cross both stand.
fn apply(fields: &mut GroupFields, Edit { verb, path, value }: Edit) -> Result<(), Refusal> {
    let (attribute, filter) = path.split_once('[').unwrap_or((&path, ""));
    match attribute.to_lowercase().rsplit(':').next().unwrap_or_default() {
        "displayname" => fields.name = Some(text(&value, "displayName")?.unwrap_or_default()),
        "externalid" => fields.external_id = Some(text(&value, "externalId")?.unwrap_or_default()),
        "members" if !filter.is_empty() => {
            let named =
                equality(filter.trim_end_matches(']')).filter(|(name, _)| name == "value" && verb == Verb::Remove);
            let unfit =
                || Refusal(Problem::invalid("a filter on `members` removes one, by `value eq`"), Some("invalidPath"));
            fields.remove.push(named.ok_or_else(unfit)?.1.parse().map_err(Problem::from)?);
        }
        "members" if verb == Verb::Add => {
            let joining = members(&value)?;
            fields.remove.retain(|id| !joining.contains(id));
            fields.add.extend(joining);
        }
        "members" if verb == Verb::Remove && !value.is_null() => fields.remove.extend(members(&value)?),
        "members" => (fields.members, fields.add, fields.remove) = (Some(members(&value)?), Vec::new(), Vec::new()),
        _ => {}
    }
    Ok(())
}
