//! People and service accounts. No one gives a role above their own, or changes someone who has one.

use std::sync::Arc;

use bus::Request;
use schemas::{
    ActorId, Audience, Code, Context, Digest, Problem, Timestamp,
    access::{Access, Role},
    gateways::EnrolChatMember,
    groups::GroupKind,
    page::Listing,
    people::{
        ALL_TOOLS, AddPerson, ChangePerson, Clearance, GetClearance, GetPerson, ListPeople, Person, PersonFields,
        RemovePerson,
    },
};

use crate::{Identity, names, store::Change};

const MAX_TOOL_PATTERNS: usize = 200;
const MAX_NAME_PARTS_BYTES: usize = 2 << 10;

pub(crate) async fn list(identity: Arc<Identity>, request: Request<ListPeople>) -> Result<Listing<Person>, Problem> {
    identity.store.of(&request.context).people(&request.body).await
}

pub(crate) async fn get(identity: Arc<Identity>, request: Request<GetPerson>) -> Result<Person, Problem> {
    identity.store.of(&request.context).person(&request.body.id).await
}

pub(crate) async fn add(identity: Arc<Identity>, request: Request<AddPerson>) -> Result<Person, Problem> {
    let (directory, AddPerson { ticket, fields }) = (identity.store.of(&request.context), request.body);
    let mut change = directory.change().await?;
    let id = match change.person_with_ticket(&ticket).await? {
        Some(id) => id,
        None => enrol(&mut change, fields, Some(&ticket)).await?.id,
    };
    identity.commit(change).await?;
    directory.person(&id).await
}

pub(crate) async fn enrol_chat_member(
    identity: Arc<Identity>,
    request: Request<EnrolChatMember>,
) -> Result<ActorId, Problem> {
    let (context, EnrolChatMember { gateway, user_id }) = (&request.context, &request.body);
    let mut bots = identity.config.gateways.iter();
    let bot = bots.find(|bot| bot.name() == gateway && bot.org == context.org && bot.allow.contains(user_id));
    let platform = &bot.ok_or_else(|| Problem::forbidden("that id is not on the bot's `allow`"))?.platform;
    identity.store.org(&context.org).await?;
    let ticket = format!("chat:{}", Digest::of_json(&(platform, gateway, user_id)));
    let mut change = identity.store.of(context).change().await?;
    if let Some(id) = change.person_with_ticket(&ticket).await? {
        return Ok(id);
    }
    let name = format!("{gateway} {}", user_id.trim_start_matches('@'));
    let person =
        enrol(&mut change, PersonFields { name: Some(name), ..PersonFields::default() }, Some(&ticket)).await?;
    identity.commit(change).await.map(|()| person.id)
}

pub(crate) async fn change(identity: Arc<Identity>, request: Request<ChangePerson>) -> Result<Person, Problem> {
    let (directory, ChangePerson { id, fields }) = (identity.store.of(&request.context), request.body);
    let mut change = directory.change().await?;
    amend(&mut change, &id, fields).await?;
    identity.commit(change).await?;
    directory.person(&id).await
}

pub(crate) async fn remove(identity: Arc<Identity>, request: Request<RemovePerson>) -> Result<Person, Problem> {
    let (id, mut change) = (&request.body.id, identity.store.of(&request.context).change().await?);
    let person = amend(&mut change, id, PersonFields { disabled: Some(true), ..PersonFields::default() }).await?;
    change.remove_person(id).await?;
    change.note("person_removed", [("person", id.to_string())]).await?;
    identity.commit(change).await?;
    Ok(person)
}

pub(crate) async fn clearance(identity: Arc<Identity>, request: Request<GetClearance>) -> Result<Clearance, Problem> {
    let (context, directory) = (&request.context, identity.store.of(&request.context));
    let person = directory.find_person(&context.actor).await?.filter(|person| !person.disabled);
    let person = person.ok_or_else(|| Problem::forbidden(format!("the account {} is disabled", context.actor)))?;
    let mut instructions = String::new();
    if let Some(id) = &context.workspace {
        if person.role < Role::Admin && !person.groups.contains(&Audience::group(GroupKind::Workspace, id)) {
            return Err(Problem::not_found("workspace", id));
        }
        instructions = directory.group(GroupKind::Workspace, id).await?.instructions;
    }
    let manager = match &person.manager {
        Some(id) => {
            let can_approve =
                |manager: &Person| !manager.disabled && !manager.is_service && manager.role >= Role::Member;
            directory.find_person(id).await?.filter(can_approve)
        }
        None => None,
    };
    Ok(Clearance {
        access: access_of(&person),
        tools: person.tools,
        manager: manager.map(|manager| manager.id),
        instructions,
    })
}

pub(crate) fn access_of(person: &Person) -> Access {
    Access { groups: person.groups.clone(), is_person: !person.is_service, ..Access::of(person.role) }
}

pub(crate) fn require_rank(caller: &Context, role: Role) -> Result<(), Problem> {
    if role <= caller.role() {
        return Ok(());
    }
    Err(Problem::forbidden(format!("only an {role} may do that to, or for, an {role}")))
}

pub(crate) fn newcomer(id: ActorId, name: String, is_service: bool, role: Role) -> Person {
    let (email, manager, groups, user_name, external_id, name_parts) = Default::default();
    let (tools, created_at) = (vec![ALL_TOOLS.into()], Timestamp::now());
    let (disabled, updated_at) = (false, created_at);
    Person {
        id,
        name,
        is_service,
        role,
        email,
        manager,
        tools,
        disabled,
        groups,
        user_name,
        external_id,
        name_parts,
        created_at,
        updated_at,
    }
}

pub(crate) async fn enrol(
    change: &mut Change<'_>,
    mut fields: PersonFields,
    ticket: Option<&str>,
) -> Result<Person, Problem> {
    let name = names::required("name", fields.name.as_deref())?;
    let id = match fields.id.take() {
        Some(id) if change.is_actor_taken(&id).await? => {
            return Err(Problem::new(Code::NameTaken, format!("the id {id} is in use, or once was")));
        }
        Some(id) => id,
        None => free_id(change, &name).await?,
    };
    let mut person = newcomer(id, name, fields.is_service.take().unwrap_or(false), Role::Member);
    apply(change, &mut person, fields).await?;
    change.add_person(&person, ticket).await?;
    let action = if person.is_service { "service_account_added" } else { "person_added" };
    change.note(action, [("person", person.id.to_string())].into_iter().chain(facts(&person))).await?;
    Ok(person)
}

async fn free_id(change: &mut Change<'_>, name: &str) -> Result<ActorId, Problem> {
    // An id is on receipts for good, so it takes no more of an address than it needs.
    let (stem, mut attempt) = (name.split('@').next().unwrap_or(name), 1);
    while change.is_actor_taken(&names::id(stem, attempt)?).await? {
        attempt += 1;
    }
    names::id(stem, attempt)
}

pub(crate) async fn amend(change: &mut Change<'_>, id: &ActorId, fields: PersonFields) -> Result<Person, Problem> {
    let before = change.person(id).await?;
    require_rank(change.context(), before.role)?;
    if id.is_built_in() {
        return Err(Problem::forbidden(format!("{id} is built in, and cannot be changed")));
    }
    if fields.id.is_some() || fields.is_service.is_some() {
        return Err(Problem::invalid("`id` and `is_service` are only for a new account"));
    }
    let mut person = before.clone();
    apply(change, &mut person, fields).await?;
    if person == before {
        return Ok(person);
    }
    person.updated_at = Timestamp::now();
    change.update_person(&person).await?;
    if person.disabled {
        change.end_keys_of(id).await?;
    }
    let action = match (before.disabled, person.disabled) {
        (false, true) => "person_disabled",
        (true, false) => "person_enabled",
        _ => "person_changed",
    };
    let changed = facts(&person).into_iter().filter(|fact| !facts(&before).contains(fact));
    change.note(action, [("person", id.to_string())].into_iter().chain(changed)).await?;
    Ok(person)
}

/// Names and addresses stay off the chain, which cannot be erased.
fn facts(person: &Person) -> [(&'static str, String); 3] {
    let manager = person.manager.as_ref().map_or_else(|| "none".into(), ToString::to_string);
    [("role", person.role.to_string()), ("manager", manager), ("tools", person.tools.join(" "))]
}

async fn apply(change: &mut Change<'_>, person: &mut Person, fields: PersonFields) -> Result<(), Problem> {
    if let Some(name) = &fields.name {
        person.name = names::required("name", Some(name))?;
    }
    for (field, given, kept) in [
        ("email", &fields.email, &mut person.email),
        ("user_name", &fields.user_name, &mut person.user_name),
        ("external_id", &fields.external_id, &mut person.external_id),
    ] {
        if let Some(given) = given {
            *kept = names::optional(field, given)?;
        }
    }
    if person.email.as_ref().is_some_and(|email| !email.contains('@') || email.contains(char::is_whitespace)) {
        return Err(Problem::invalid("`email` is not an address, such as name@example.org"));
    }
    if let Some(manager) = fields.manager.as_deref().map(str::trim) {
        person.manager =
            if manager.is_empty() { None } else { Some(change.named_person("manager", &manager.parse()?).await?.id) };
        if person.manager.as_ref() == Some(&person.id) {
            return Err(Problem::invalid("no one is their own `manager`"));
        }
    }
    if let Some(tools) = fields.tools {
        person.tools = checked_tools(tools)?;
    }
    if let Some(parts) = fields.name_parts {
        if serde_json::json!(parts).to_string().len() > MAX_NAME_PARTS_BYTES {
            return Err(Problem::invalid(format!("`name_parts` has at most {MAX_NAME_PARTS_BYTES} bytes")));
        }
        person.name_parts = parts;
    }
    (person.role, person.disabled) = (fields.role.unwrap_or(person.role), fields.disabled.unwrap_or(person.disabled));
    require_rank(change.context(), person.role)?;
    change.require_unique(person).await
}

fn checked_tools(patterns: Vec<String>) -> Result<Vec<String>, Problem> {
    if patterns.len() > MAX_TOOL_PATTERNS {
        return Err(Problem::invalid(format!("`tools` has at most {MAX_TOOL_PATTERNS} names and globs")));
    }
    let check = |pattern: String| {
        let pattern = names::required("tools", Some(&pattern))?;
        let refusal = |_| Problem::invalid(format!("`tools`: {pattern:?} is not one name or glob, such as fs_*"));
        schemas::patterns::check(&pattern).map_err(refusal)?;
        Ok(pattern)
    };
    patterns.into_iter().map(check).collect()
}
