//! The dashboard's sign-ins. A key or an invitation issues a link, and the link is spent on one cookie.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    ActorId, Problem, Timestamp,
    audit::Entrance,
    identity::{IssueLink, IssuedLink, SignIn, SignOut, SignedIn},
    people::Invite,
};

use crate::{Identity, authenticate::Refusal, people::require_rank};

const LINK_LIFETIME: Duration = Duration::from_mins(15);
const INVITATION_LIFETIME: Duration = Duration::from_hours(7 * 24);
const SIGN_IN_LIFETIME: Duration = Duration::from_hours(30 * 24);

pub(crate) async fn issue_link(identity: Arc<Identity>, request: Request<IssueLink>) -> Result<IssuedLink, Problem> {
    identity.holder_of(&request.body.key_digest).await.map_err(|refusal| refusal.problem)?;
    let now = Timestamp::now();
    let expires_at = now + LINK_LIFETIME;
    identity.store.add_link(&request.body, now, expires_at).await?;
    Ok(IssuedLink { expires_at })
}

pub(crate) async fn invite(identity: Arc<Identity>, request: Request<Invite>) -> Result<IssuedLink, Problem> {
    let (context, Invite { id, link_digest }) = (&request.context, &request.body);
    let mut change = identity.store.of(context).change().await?;
    let person = change.person(id).await?;
    require_rank(context, person.role)?;
    if person.is_service || person.disabled || *id == ActorId::owner() {
        return Err(Problem::invalid(format!("{id} cannot be invited: it is disabled, built in or a service account")));
    }
    // That sign-in would have none of the bounds of the key that asks for it.
    if *id == context.actor {
        return Err(Problem::forbidden("you cannot invite yourself: `chancery dashboard` makes a link from your key"));
    }
    let expires_at = Timestamp::now() + INVITATION_LIFETIME;
    if change.invite(id, link_digest, expires_at, expires_at + SIGN_IN_LIFETIME).await? {
        change.note("person_invited", [("person", id.to_string())]).await?;
    }
    identity.commit(change).await?;
    Ok(IssuedLink { expires_at })
}

pub(crate) async fn sign_in(identity: Arc<Identity>, request: Request<SignIn>) -> Result<SignedIn, Problem> {
    let (store, client, now) = (&identity.store, &request.body.client, Timestamp::now());
    let attempt = async {
        let spent = || Refusal::of_stranger("that link has been used, or has expired");
        let expires_at = store.spend_link(&request.body, now, now + SIGN_IN_LIFETIME).await?.ok_or_else(spent)?;
        let key = store.key_of_sign_in(&request.body.cookie_digest, now).await?.ok_or_else(spent)?;
        let entrance = if key.entrance == Entrance::Key { Entrance::Link } else { key.entrance };
        let holder = identity.holder(Some(key)).await?;
        store.log_sign_in(&holder.org, Some(&holder.actor), entrance, client, None).await?;
        Ok(SignedIn { expires_at })
    };
    identity.unless_refused(Entrance::Link, Some(client), attempt).await
}

pub(crate) async fn sign_out(identity: Arc<Identity>, request: Request<SignOut>) -> Result<(), Problem> {
    identity.store.end_sign_in(&request.body.cookie_digest).await
}
