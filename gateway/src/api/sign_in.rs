//! One-time links to the dashboard.

use axum::{Json, http::request::Parts};
use schemas::{
    Code, Problem,
    identity::{IssueLink, SignInLink},
};

use crate::{
    caller::Caller,
    credential::Credential,
    failure::Reply,
    openapi::{Describe, Operation},
};

/// A sign-in that could make links would never have to end.
pub(super) async fn issue_link(caller: Caller, request: Parts) -> Reply<SignInLink> {
    let site = caller.gateway.site();
    let Credential::Key(key_digest) = Credential::of(&request, site)? else {
        return Err(Problem::new(Code::Forbidden, "only an API key can make a link: run `chancery dashboard`").into());
    };
    Ok(Json(caller.link(&request, |link_digest| IssueLink { key_digest, link_digest }).await?))
}

impl Describe for Parts {
    fn describe(_: &mut Operation<'_>) {}
}
