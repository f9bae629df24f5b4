//! Who is asking. A handler reaches the services only through a [`Caller`], so every request names its organisation.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::FromRequestParts, http::request::Parts};
use schemas::{Context, Endpoint, Page, PageRequest, Problem};
use serde_json::json;

use crate::{
    Gateway,
    credential::Credential,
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
        // Its server checks this too, but a refusal should not depend on that being up.
        self.context.require(E::ROUTE.right)?;
        self.gateway.bus.call(&self.context, request, PATIENCE).await
    }

    /// The items of a whole list.
    pub(crate) async fn every_page<T, E: Endpoint<Reply = Page<T>>>(
        &self,
        request: fn(PageRequest) -> E,
    ) -> Result<Vec<T>, Problem> {
        let mut whole = self.ask(&request(PageRequest::default())).await?;
        while let cursor @ Some(_) = whole.next {
            let page = self.ask(&request(PageRequest { cursor })).await?;
            whole.items.extend(page.items);
            whole.next = page.next;
        }
        Ok(whole.items)
    }

    /// Answers with a service's reply as it is.
    pub(crate) async fn relay<E: Endpoint>(&self, request: &E) -> Reply<E::Reply> {
        Ok(Json(self.ask(request).await?))
    }
}

impl FromRequestParts<Arc<Gateway>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Failure> {
        let credential = Credential::of(parts, &gateway.site)?;
        if matches!(credential, Credential::Cookie(_)) && !parts.method.is_safe() {
            gateway.site.require_same_origin(parts)?;
        }
        let principal = gateway.authenticate(&credential, Some(gateway.site.address(parts))).await?;
        let context = Context::new(principal.org.clone(), principal.actor.clone()).with(principal.access.clone());
        Ok(Self {
            gateway: gateway.clone(),
            context: Context { traceparent: trace::parent(&parts.headers), ..context },
        })
    }
}

impl Describe for Caller {
    fn describe(operation: &mut Operation<'_>) {
        operation.set("security", json!([{ "key": [] }]));
    }
}
