//! A signed-in person, and their way to the services.

use std::{future::pending, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Redirect, Response},
};
use gateway::{Caller, Failure, Gateway};
use schemas::{Endpoint, Problem, ServiceName, access::Right};

use crate::{show, sign_in};

#[derive(Clone)]
pub(crate) struct Visitor {
    /// Changes go through this, which waits out a service's restart.
    pub(crate) caller: Caller,
}

impl Visitor {
    /// Asks for something to show. It gives up as soon as the service is known to be down, so that the page can say so.
    pub(crate) async fn read<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        unless_down(&self.caller.gateway, E::ROUTE.server, self.caller.ask(request)).await
    }

    pub(crate) fn may(&self, right: Right) -> bool {
        self.caller.context.may(right)
    }

    /// Each ring that they can share with: what a form sends, and what it shows.
    pub(crate) fn rings(&self) -> Vec<(String, String)> {
        let groups = self.caller.context.access.iter().flat_map(|access| &access.groups);
        let groups = groups.map(|group| (group.to_string(), show::ring(group)));
        [("private".into(), "Private".into())]
            .into_iter()
            .chain(groups)
            .chain([("organisation".into(), "Organisation".into())])
            .collect()
    }

    /// The ids of the workspaces that they are in.
    pub(crate) fn workspaces(&self) -> Vec<String> {
        self.rings().iter().filter_map(|(ring, _)| ring.strip_prefix("workspace:")).map(String::from).collect()
    }

    /// The services that have no live replica.
    pub(crate) async fn absent(&self) -> Vec<&'static str> {
        absent(&self.caller.gateway).await
    }

    /// Ends a form's request. `path` has no leading slash.
    pub(crate) fn redirect(&self, path: &str) -> Response {
        Redirect::to(&self.caller.gateway.site().link(path)).into_response()
    }
}

impl FromRequestParts<Arc<Gateway>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let is_reading = parts.method.is_safe();
        let known = async { Caller::from_request_parts(parts, gateway).await.map_err(|Failure(problem)| problem) };
        match if is_reading { unless_down(gateway, ServiceName::Identity, known).await } else { known.await } {
            Ok(caller) => Ok(Self { caller }),
            Err(problem) => Err(sign_in::turn_away(gateway, parts, problem)),
        }
    }
}

async fn absent(gateway: &Gateway) -> Vec<&'static str> {
    gateway.present().await.map_or_else(|_| vec!["nats"], |present| kit::roll::absent(present.iter()))
}

async fn unless_down<T>(
    gateway: &Gateway,
    server: ServiceName,
    work: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    let server: &str = server.into();
    let down = async {
        match absent(gateway).await.into_iter().find(|&name| name == server || name == "nats") {
            Some(name) => Problem::unavailable(format!("the {name} service is not answering")),
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        reply = work => reply,
        problem = down => Err(problem),
    }
}
