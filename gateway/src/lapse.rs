//! An event stream or a wait can outlast its key or its sign-in. This ends it soon after.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use schemas::{Code, Problem};

use crate::{Failure, Gateway, credential::Credential};

const RECHECK: Duration = Duration::from_secs(3);

pub(crate) async fn end_with_credential(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let credential = Credential::of(&parts, &gateway.site);
    let waits = parts.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("wait=")));
    let answer = next.run(Request::from_parts(parts, body));
    let Ok(credential) = credential else { return answer.await };
    let response = tokio::select! {
        biased;
        response = answer => response,
        problem = lapsed(&gateway, credential), if waits => Failure(problem).into_response(),
    };
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
        return response;
    }
    let lapsed = async move { lapsed(&gateway, credential).await };
    response.map(|events| Body::from_stream(events.into_data_stream().take_until(lapsed)))
}

/// An outage of `identity` ends nothing.
async fn lapsed(gateway: &Gateway, credential: Credential) -> Problem {
    loop {
        tokio::time::sleep(RECHECK).await;
        if let Err(problem) = gateway.authenticate(credential).await
            && problem.code == Code::Unauthorized
        {
            return problem;
        }
    }
}
