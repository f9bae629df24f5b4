//! One-time links to the dashboard.

use axum::{Json, http::request::Parts};
use schemas::{
    Code, Digest, Problem,
    identity::{IssueLink, SignInLink},
};

use crate::{
    caller::Caller,
    credential::{Credential, new_secret},
    failure::Reply,
    openapi::{Describe, Operation},
};

/// A sign-in that could make links would never have to end.
pub(super) async fn issue_link(caller: Caller, request: Parts) -> Reply<SignInLink> {
    let site = caller.gateway.site();
    let Credential::Key(key_digest) = Credential::of(&request, site)? else {
        return Err(Problem::new(Code::Forbidden, "only an API key can make a link: run `chancery dashboard`").into());
    };
    let code = new_secret();
    let url = site.whole_link(&request, &format!("sign-in?code={code}"))?;
    let issued = caller.ask(&IssueLink { key_digest, link_digest: Digest::of(code) }).await?;
    Ok(Json(SignInLink { url, expires_at: issued.expires_at }))
}

impl Describe for Parts {
    fn describe(_: &mut Operation<'_>) {}
}
