//! API keys. A key makes none that could do more than itself, or that outlasts it.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    ActorId, Context, Digest, KeyId, OrgId, Page, Problem, Timestamp,
    access::{KeyScope, Right},
    audit::Entrance,
    keys::{AddKey, ApiKey, ListKeys, NewKey, RevokeKey},
};

use crate::{Identity, names, people::require_rank};

const USUAL_LIFETIME: Duration = Duration::from_hours(90 * 24);
const LONGEST_LIFETIME: Duration = Duration::from_hours(3660 * 24);

/// Enough of a digest to tell keys apart. The whole of it stands for the key on the bus, so nothing else shows that.
pub(crate) fn id_of(digest: &Digest) -> KeyId {
    hex::encode(&digest.as_bytes()[..8]).parse().expect("hex digits are an id")
}

/// One that can do all that its holder can.
pub(crate) fn unscoped(digest: &Digest, holder: &ActorId, expires_at: Option<Timestamp>) -> ApiKey {
    let (name, scopes) = ("First key".into(), KeyScope::ALL.iter().copied().collect());
    ApiKey { id: id_of(digest), name, holder: holder.clone(), scopes, created_at: Timestamp::now(), expires_at }
}

pub(crate) async fn list(identity: Arc<Identity>, request: Request<ListKeys>) -> Result<Page<ApiKey>, Problem> {
    identity.store.of(&request.context).keys(&request.body.page).await
}

pub(crate) async fn add(identity: Arc<Identity>, request: Request<AddKey>) -> Result<ApiKey, Problem> {
    let (context, AddKey { key_digest, key }) = (&request.context, request.body);
    let key = describe(context, &key_digest, key, Timestamp::now())?;
    if key.holder != context.actor {
        context.require(Right::Admin)?;
    }
    let mut change = identity.store.of(context).change().await?;
    let holder = change.person(&key.holder).await?;
    require_rank(context, holder.role)?;
    // It sees the owner's sessions, as the login beside the owner's key always has.
    if context.org == OrgId::default() && key.holder == ActorId::service_account() {
        return Err(Problem::forbidden(
            "`service-account` is the host's own login; add another with `chancery people add NAME --service`",
        ));
    }
    if holder.disabled {
        return Err(Problem::invalid(format!("{} is disabled", holder.id)));
    }
    if key.holder != context.actor && !holder.is_service {
        return Err(Problem::forbidden(format!("{} is a person, and makes their own keys: invite them", holder.id)));
    }
    if change.add_key(&key_digest, &key, Entrance::Key).await? {
        change.note("key_added", facts(&key)).await?;
    }
    identity.commit(change).await?;
    Ok(key)
}

pub(crate) async fn revoke(identity: Arc<Identity>, request: Request<RevokeKey>) -> Result<ApiKey, Problem> {
    let context = &request.context;
    let mut change = identity.store.of(context).change().await?;
    let key = change.key(&request.body.id).await?;
    if key.holder != context.actor {
        context.require(Right::Admin)?;
        require_rank(context, change.find_person(&key.holder).await?.map_or(context.role(), |holder| holder.role))?;
    }
    // Without it, an organisation could be left with no way in.
    if key.expires_at.is_none() {
        return Err(Problem::invalid(if context.org == OrgId::default() {
            "that is the host's own key: replace it with `chancery owner reset`"
        } else {
            "that is the organisation's first key: have the host replace it with `chancery orgs reset-key`"
        }));
    }
    if change.revoke_key(&key.id).await? {
        change.note("key_revoked", facts(&key)).await?;
    }
    identity.commit(change).await?;
    Ok(key)
}

fn describe(caller: &Context, digest: &Digest, key: NewKey, now: Timestamp) -> Result<ApiKey, Problem> {
    let scopes = key.scopes.unwrap_or_else(|| KeyScope::USUAL.iter().copied().collect());
    if scopes.is_empty() {
        return Err(Problem::invalid(format!("`scopes` is empty: choose among {}", KeyScope::NAMES.join(", "))));
    }
    // `manage`, which the caller has, covers the other three.
    let lacks = |scope: &&KeyScope| caller.access.as_ref().is_some_and(|access| !access.scopes.contains(scope));
    if let Some(scope) = scopes.intersection(&[KeyScope::Run, KeyScope::Approve].into()).find(lacks) {
        return Err(Problem::forbidden(format!("a key without the scope `{scope}` cannot make one that has it")));
    }
    let own_end = caller.access.as_ref().and_then(|access| access.expires_at);
    let latest = own_end.into_iter().fold(now + LONGEST_LIFETIME, Timestamp::min);
    let expires_at = key.expires_at.unwrap_or(latest.min(now + USUAL_LIFETIME));
    if expires_at <= now || expires_at > latest {
        let bound = if own_end == Some(latest) { ", when the key that asks for it ends" } else { "" };
        return Err(Problem::invalid(format!("a key must end between now and {latest}{bound}")));
    }
    let (name, holder) =
        (names::required("name", Some(&key.name))?, key.holder.unwrap_or_else(|| caller.actor.clone()));
    Ok(ApiKey { id: id_of(digest), name, holder, scopes, created_at: now, expires_at: Some(expires_at) })
}

fn facts(key: &ApiKey) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let scopes = key.scopes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    let end = key.expires_at.map(|end| ("expires_at", end.to_string()));
    let named = [("key", key.id.to_string()), ("name", key.name.clone()), ("holder", key.holder.to_string())];
    named.into_iter().chain([("scopes", scopes)]).chain(end)
}
