//! What a request shows to say whose it is: an API key, or the cookie of a sign-in.

use std::sync::Arc;

use axum::http::{header, request::Parts};
use schemas::{
    Code, Context, Digest, Endpoint, OrgId, Problem,
    identity::{Authenticate, Principal},
};

use crate::{Gateway, Site, caller::PATIENCE};

pub(crate) const COOKIE: &str = "sign-in";

#[derive(Clone, Copy)]
pub(crate) enum Credential {
    Key(Digest),
    Cookie(Digest),
}

impl Credential {
    /// A key comes first. Another scheme may be meant for a proxy in front, so it leaves the cookie its turn.
    pub(crate) fn of(request: &Parts, site: &Site) -> Result<Self, Problem> {
        let value = request.headers.get(header::AUTHORIZATION);
        if let Some((scheme, key)) = value.and_then(|value| value.to_str().ok()?.split_once(' '))
            && scheme.eq_ignore_ascii_case("bearer")
        {
            return Ok(Self::Key(Digest::of(key.trim())));
        }
        site.cookie(request, COOKIE).map(|secret| Self::Cookie(cookie_digest(&secret))).ok_or_else(|| {
            let cause = value.map_or("the request has no key", |_| "the Authorization header holds no bearer key");
            let remedy = "send `Authorization: Bearer KEY`; the owner's key is the `token` in endpoint.json";
            Problem::new(Code::Unauthorized, format!("{cause}: {remedy}"))
        })
    }
}

/// No header can hold a line break, so a cookie never passes for a key, nor a key for a cookie.
pub(crate) fn cookie_digest(secret: &str) -> Digest {
    Digest::of(format!("cookie\n{secret}"))
}

/// A link's code, or a cookie's value.
pub(crate) fn new_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Gateway {
    pub(crate) async fn authenticate(&self, credential: Credential) -> Result<Arc<Principal>, Problem> {
        let (Credential::Key(key_digest) | Credential::Cookie(key_digest)) = credential;
        let ask = || async { self.ask_for_anyone(&Authenticate { key_digest }).await };
        self.principals.get(&key_digest, ask).await.map_err(|problem| match (credential, problem.code) {
            (Credential::Cookie(_), Code::Unauthorized) => {
                Problem::new(Code::Unauthorized, "the sign-in has ended: run `chancery dashboard` for a new link")
            }
            _ => problem,
        })
    }

    /// Asks on behalf of someone who is not known yet.
    pub(crate) async fn ask_for_anyone<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        self.bus.call(&Context::system(OrgId::default()), request, PATIENCE).await
    }
}
