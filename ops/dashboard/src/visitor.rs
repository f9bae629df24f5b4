//! A signed-in person, and their way to the services.

use std::{future::pending, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Redirect, Response},
};
use gateway::{Caller, Failure, Gateway};
use schemas::{Endpoint, Problem};

use crate::sign_in;

#[derive(Clone)]
pub(crate) struct Visitor {
    /// Changes go through this, which waits out a service's restart.
    pub(crate) caller: Caller,
}

impl Visitor {
    /// Asks for something to show. It gives up as soon as the service is known to be down, so that the page can say so.
    pub(crate) async fn read<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        let server: &str = E::ROUTE.server.into();
        let down = async {
            match self.absent().await.into_iter().find(|&name| name == server || name == "nats") {
                Some(name) => Problem::unavailable(format!("the {name} service is not answering")),
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            reply = self.caller.ask(request) => reply,
            problem = down => Err(problem),
        }
    }

    /// The services that have no live replica.
    pub(crate) async fn absent(&self) -> Vec<&'static str> {
        let present = self.caller.gateway.present().await;
        present.map_or_else(|_| vec!["nats"], |present| kit::roll::absent(present.iter()))
    }

    /// Ends a form's request. `path` has no leading slash.
    pub(crate) fn redirect(&self, path: &str) -> Response {
        Redirect::to(&self.caller.gateway.site().link(path)).into_response()
    }
}

impl FromRequestParts<Arc<Gateway>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        match Caller::from_request_parts(parts, gateway).await {
            Ok(caller) => Ok(Self { caller }),
            Err(Failure(problem)) => Err(sign_in::turn_away(gateway, parts, problem)),
        }
    }
}
