//! `/Users`. Attributes that a person here does not have are accepted and dropped, as directories expect.

use schemas::{
    ActorId, Problem,
    access::Role,
    people::{AddPerson, ChangePerson, GetPerson, ListPeople, Person, PersonFields, RemovePerson},
};
use serde_json::{Map, Value, json};

use super::{
    Answer, Directory, Document, Refusal, Resource, ResourceId,
    patch::{self, Edit, Verb},
    query::{Search, Selection},
    text,
};

pub(super) const USER: &str = "urn:ietf:params:scim:schemas:core:2.0:User";
pub(super) const ENTERPRISE: &str = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User";
pub(super) const NAME_PARTS: [&str; 4] = ["formatted", "givenName", "middleName", "familyName"];

pub(crate) async fn list_users(directory: Directory, selection: Selection, Search(matching, window): Search) -> Answer {
    let people = directory.caller.ask(&ListPeople { only_people: true, matching, window }).await?;
    Ok(Resource::list(people, |person| selection.apply(directory.user(&person))))
}

pub(crate) async fn get_user(
    directory: Directory,
    selection: Selection,
    ResourceId(id): ResourceId<ActorId>,
) -> Answer {
    Ok(Resource::Found(selection.apply(directory.user(&directory.person(id).await?))))
}

pub(crate) async fn add_user(directory: Directory, Document(user): Document) -> Answer {
    let request = AddPerson { ticket: directory.caller.gateway.ticket(), fields: whole(&user)? };
    Ok(Resource::Made(directory.user(&directory.caller.ask(&request).await?)))
}

pub(crate) async fn replace_user(
    directory: Directory,
    ResourceId(id): ResourceId<ActorId>,
    Document(user): Document,
) -> Answer {
    directory.change(directory.person(id).await?.id, whole(&user)?).await
}

/// Only what the operations name is sent on, so two changes that cross undo nothing of each other's.
pub(crate) async fn patch_user(
    directory: Directory,
    ResourceId(id): ResourceId<ActorId>,
    Document(patch): Document,
) -> Answer {
    let (person, mut fields) = (directory.person(id).await?, PersonFields::default());
    for Edit { verb, path, value } in patch::edits(&patch)? {
        let value = if verb == Verb::Remove { Value::Null } else { value };
        set(&mut fields, &person.name_parts, &path.to_lowercase(), &value)?;
    }
    directory.change(person.id, fields).await
}

pub(crate) async fn remove_user(directory: Directory, ResourceId(id): ResourceId<ActorId>) -> Answer {
    directory.caller.ask(&RemovePerson { id: directory.person(id).await?.id }).await?;
    Ok(Resource::Removed)
}

impl Directory {
    async fn person(&self, id: ActorId) -> Result<Person, Problem> {
        let person = self.caller.ask(&GetPerson { id }).await?;
        if person.is_service || person.id.is_built_in() {
            Err(Problem::not_found("person", person.id))
        } else {
            Ok(person)
        }
    }

    async fn change(&self, id: ActorId, fields: PersonFields) -> Answer {
        Ok(Resource::Found(self.user(&self.caller.ask(&ChangePerson { id, fields }).await?)))
    }

    fn user(&self, person: &Person) -> Value {
        let teams = person.groups.iter().filter_map(|group| group.as_str().strip_prefix("team:"));
        json!({
            "schemas": [USER, ENTERPRISE],
            "id": person.id,
            "externalId": person.external_id,
            "userName": person.login(),
            "displayName": person.name,
            "name": Some(&person.name_parts).filter(|parts| !parts.is_empty()),
            "emails": person.email.as_ref().map(|email| [json!({"value": email, "type": "work", "primary": true})]),
            "active": !person.disabled,
            "roles": [{"value": person.role, "primary": true}],
            "groups": Vec::from_iter(teams.map(|team| json!({"value": team}))),
            ENTERPRISE: person.manager.as_ref().map(|manager| json!({"manager": {"value": manager}})),
            "meta": self.meta("User", person.id.as_str(), person.created_at, person.updated_at),
        })
    }
}

/// What a whole resource leaves out is cleared, but for the role, the manager and `active`, which an admin may have set.
fn whole(user: &Value) -> Result<PersonFields, Refusal> {
    let (blank, name_parts) = (Some(String::new()), Some(Map::new()));
    let mut fields = PersonFields { email: blank.clone(), external_id: blank, name_parts, ..PersonFields::default() };
    for (path, value) in user.as_object().into_iter().flatten() {
        set(&mut fields, &Map::new(), path, value)?;
    }
    let user_name = fields.user_name.clone().ok_or_else(|| Problem::invalid("`userName` is missing"))?;
    let part = |name: &str| fields.name_parts.as_ref()?.get(name)?.as_str();
    let joined = Some(["givenName", "familyName"].into_iter().filter_map(part).collect::<Vec<_>>().join(" "));
    let from_parts = part("formatted").map(String::from).or(joined).filter(|name| !name.is_empty());
    fields.name = fields.name.take().or(from_parts).or(Some(user_name));
    Ok(fields)
}

/// `path` is in lower case, and a null `value` removes the attribute.
fn set(fields: &mut PersonFields, name_parts: &Map<String, Value>, path: &str, value: &Value) -> Result<(), Refusal> {
    let bare = [USER, ENTERPRISE].iter().find_map(|schema| path.strip_prefix(&schema.to_lowercase()));
    let path = bare.map_or(path, |rest| rest.trim_start_matches([':', '.']));
    let (attribute, part) = path.split_once(['[', '.']).unwrap_or((path, ""));
    let cleared = |name| Ok::<_, Refusal>(Some(text(primary(value), name)?.unwrap_or_default()));
    match attribute {
        // A whole schema, or a whole name.
        "" | "name" if part.is_empty() => {
            if value.is_null() && attribute == "name" {
                fields.name_parts = Some(Map::new());
            }
            for (inner, value) in value.as_object().into_iter().flatten() {
                set(fields, name_parts, format!("{attribute}.{inner}").trim_start_matches('.'), value)?;
            }
        }
        "name" => {
            let parts = fields.name_parts.get_or_insert_with(|| name_parts.clone());
            if let Some(name) = NAME_PARTS.into_iter().find(|name| name.eq_ignore_ascii_case(part)) {
                parts.remove(name);
                parts.extend(text(value, name)?.map(|text| (name.into(), text.into())));
            }
        }
        "username" => {
            fields.user_name = Some(text(value, "userName")?.ok_or_else(|| Problem::invalid("`userName` is empty"))?)
        }
        "displayname" => fields.name = text(value, "displayName")?,
        "externalid" => fields.external_id = cleared("externalId")?,
        "emails" if is_main_value(part) => fields.email = cleared("emails")?,
        "manager" if is_main_value(part) => fields.manager = cleared("manager")?,
        "active" if !value.is_null() => {
            fields.disabled = Some(!truth(value).ok_or_else(|| Problem::invalid("`active` must be true or false"))?)
        }
        "roles" if is_main_value(part) && !value.as_array().is_some_and(Vec::is_empty) => {
            let unknown = |_| Problem::invalid(format!("a role is one of {}", Role::NAMES.join(", ")));
            fields.role = Some(
                text(primary(value), "roles")?.map_or(Ok(Role::Member), |role| role.trim().parse()).map_err(unknown)?,
            );
        }
        _ => {}
    }
    Ok(())
}

/// Whether the rest of a path leads to the one value that is kept, and not to its label or to another address.
fn is_main_value(part: &str) -> bool {
    let is_other = ["\"home\"", "\"other\""].iter().any(|kind| part.contains(kind));
    !is_other && (part.is_empty() || part.ends_with(']') || part.ends_with("value"))
}

/// Of a list, the entry that is marked or else the first; of an entry, its value.
fn primary(value: &Value) -> &Value {
    match value {
        Value::Array(entries) => {
            let marked = entries.iter().find(|entry| truth(&entry["primary"]) == Some(true));
            marked.or(entries.first()).map_or(&Value::Null, primary)
        }
        Value::Object(_) => &value["value"],
        other => other,
    }
}

/// Some directories send `"False"`.
fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok())
}
