//! The dashboard's sign-ins. A key issues a link, and the link is spent on one cookie that acts as the key's holder.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Code, Problem, Timestamp,
    identity::{IssueLink, IssuedLink, SignIn, SignOut, SignedIn},
};

use crate::{Identity, unknown_key};

const LINK_LIFETIME: Duration = Duration::from_mins(15);
const SIGN_IN_LIFETIME: Duration = Duration::from_hours(30 * 24);

pub(crate) async fn issue_link(identity: Arc<Identity>, request: Request<IssueLink>) -> Result<IssuedLink, Problem> {
    identity.store.holder_of(&request.body.key_digest).await?.ok_or_else(unknown_key)?;
    let now = Timestamp::now();
    let expires_at = now + LINK_LIFETIME;
    identity.store.add_link(&request.body, now, expires_at).await?;
    Ok(IssuedLink { expires_at })
}

pub(crate) async fn sign_in(identity: Arc<Identity>, request: Request<SignIn>) -> Result<SignedIn, Problem> {
    let now = Timestamp::now();
    let expires_at = identity.store.spend_link(&request.body, now, now + SIGN_IN_LIFETIME).await?;
    let refusal = || Problem::new(Code::Unauthorized, "that link has been used, or has expired");
    Ok(SignedIn { expires_at: expires_at.ok_or_else(refusal)? })
}

pub(crate) async fn sign_out(identity: Arc<Identity>, request: Request<SignOut>) -> Result<(), Problem> {
    identity.store.end_sign_in(&request.body.cookie_digest).await
}
