//! Who is asking. A handler reaches the services only through a [`Caller`], so every request names its organisation.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use schemas::{Code, Context, Digest, Endpoint, OrgId, Problem, identity::Authenticate};
use serde_json::json;

use crate::{
    Gateway,
    failure::{Failure, Reply},
    openapi::{Describe, Operation},
    trace,
};

/// Longer than a service takes to restart, so that a client does not see one.
pub(crate) const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Caller {
    pub gateway: Arc<Gateway>,
    pub context: Context,
}

impl Caller {
    pub async fn ask<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        self.gateway.bus.call(&self.context, request, PATIENCE).await
    }

    /// Answers with a service's reply as it is.
    pub(crate) async fn relay<E: Endpoint>(&self, request: &E) -> Reply<E::Reply> {
        Ok(Json(self.ask(request).await?))
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Failure> {
        let key_digest = Digest::of(bearer_key(&parts.headers)?);
        let authenticate = || async {
            gateway.bus.call(&Context::system(OrgId::default()), &Authenticate { key_digest }, PATIENCE).await
        };
        let principal = gateway.principals.get(&key_digest, authenticate).await?;
        let (org, actor) = (principal.org.clone(), principal.actor.clone());
        Ok(Self {
            gateway: gateway.clone(),
            context: Context { org, actor, traceparent: trace::parent(&parts.headers) },
        })
    }
}

impl Describe for Caller {
    fn describe(operation: &mut Operation<'_>) {
        operation.set("security", json!([{ "key": [] }]));
    }
}

fn bearer_key(headers: &HeaderMap) -> Result<&str, Problem> {
    let refuse = |cause| {
        let remedy = "send `Authorization: Bearer KEY`; the owner's key is the `token` in endpoint.json";
        Problem::new(Code::Unauthorized, format!("{cause}: {remedy}"))
    };
    let value = headers.get(header::AUTHORIZATION).ok_or_else(|| refuse("the request has no key"))?;
    match value.to_str().ok().and_then(|value| value.split_once(' ')) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.trim()),
        _ => Err(refuse("the Authorization header holds no bearer key")),
    }
}
