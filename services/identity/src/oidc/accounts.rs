//! From a provider's claims to a person and their role.

use kit::config::Oidc;
use schemas::{
    Code, Context, Digest,
    access::Role,
    audit::Entrance,
    people::{Person, PersonFields},
};
use serde_json::Value;

use crate::{Identity, authenticate::Refusal, people};

/// A claim that is one text or a list of them.
pub(super) fn texts(claim: &Value) -> Vec<&str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

/// Finds the person, or adds them, and brings their role up to date.
pub(super) async fn account(
    identity: &Identity,
    settings: &Oidc,
    claims: &Value,
    entrance: Entrance,
) -> Result<Person, Refusal> {
    let (context, sub) = (Context::system(settings.org.clone()), claims["sub"].as_str().unwrap_or_default());
    let (directory, subject) = (identity.store.of(&context), Digest::of_json(&(&claims["iss"], sub)));
    let refuse =
        |person: Option<&Person>, reason: &str| Refusal::in_org(&context.org, person.map(|person| &person.id), reason);
    identity.store.org(&context.org).await?;

    let is_verified = settings.trust_email || claims["email_verified"] == true || claims["email_verified"] == "true";
    let email = claims["email"].as_str().filter(|_| is_verified);
    let mut linked = directory.person_with_subject(&subject).await?;
    let mut known = linked.clone();
    // Someone who was removed and then added anew has a second account.
    if linked.as_ref().is_none_or(|person| person.disabled)
        && let Some(added) = directory.unlinked_person(sub, email).await?
    {
        (known, linked) = (Some(added), None);
    }
    if known.as_ref().is_some_and(|person| person.disabled) {
        return Err(refuse(known.as_ref(), "that account is disabled"));
    }
    let role = role_of(settings, claims, known.as_ref().map(|person| person.role), entrance);
    let role = role.ok_or_else(|| refuse(known.as_ref(), "none of your groups has a role here; ask an admin"))?;
    if let Some(person) = linked.filter(|person| person.role == role) {
        return Ok(person);
    }

    let mut change = directory.change().await?;
    let fields = PersonFields { role: Some(role), ..PersonFields::default() };
    // Another request may have added them meanwhile.
    let stored = match change.actor_with_subject(&subject).await?.or(known.map(|person| person.id)) {
        Some(id) => people::amend(&mut change, &id, fields).await,
        None => {
            let name =
                ["name", "preferred_username", "email", "sub"].into_iter().find_map(|claim| claims[claim].as_str());
            let fields = PersonFields { name: name.map(Into::into), email: email.map(Into::into), ..fields };
            people::enrol(&mut change, fields, None).await
        }
    };
    let person = stored.map_err(|problem| match problem.code {
        Code::NameTaken | Code::InvalidRequest => refuse(None, &problem.detail),
        _ => problem.into(),
    })?;
    if change.link(&person.id, &subject).await? {
        change.note("person_linked", [("person", person.id.to_string()), ("issuer", settings.issuer.clone())]).await?;
    }
    identity.commit(change).await?;
    Ok(directory.person(&person.id).await?)
}

/// With `roles`, the provider decides. Without, or from a bearer token that names no groups, a known person keeps theirs.
fn role_of(settings: &Oidc, claims: &Value, known: Option<Role>, entrance: Entrance) -> Option<Role> {
    let nested = || claims.pointer(&format!("/{}", settings.groups_claim.replace('.', "/")));
    let groups = claims.get(&settings.groups_claim).or_else(nested);
    if settings.roles.is_empty() || (groups.is_none() && entrance == Entrance::Token) {
        return known.or(settings.default_role);
    }
    let roles = groups.into_iter().flat_map(texts).filter_map(|group| settings.roles.get(group));
    roles.max().copied().or(settings.default_role)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_highest_group_gives_the_role_and_leaving_it_takes_the_role_away() {
        let roles = json!({"staff": "member", "ops": "admin"});
        let settings = json!({"issuer": "", "client_id": "", "groups_claim": "realm.roles", "roles": roles});
        let settings: Oidc = serde_json::from_value(settings).unwrap();
        let check = |claims, entrance| role_of(&settings, &claims, Some(Role::Approver), entrance);
        assert_eq!(check(json!({"realm": {"roles": ["staff", "ops", "x"]}}), Entrance::Oidc), Some(Role::Admin));
        assert_eq!(check(json!({"realm.roles": "staff"}), Entrance::Token), Some(Role::Member));
        assert_eq!(check(json!({"realm": {"roles": []}}), Entrance::Token), None);
        assert_eq!(check(json!({}), Entrance::Oidc), None);
        assert_eq!(check(json!({}), Entrance::Token), Some(Role::Approver));
    }
}
