//! An event stream or a wait can outlast its key, its sign-in or its caller's place in a team. This ends it soon after.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use schemas::{Code, Problem, identity::Principal};

use crate::{Failure, Gateway, credential::Credential, peers::WAITING_PATHS};

/// With the lifetime of a cached key, under two seconds.
const RECHECK: Duration = Duration::from_millis(400);

pub(crate) async fn end_with_credential(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let credential = Credential::of(&parts, &gateway.site);
    let waits = may_wait(&parts.uri);
    let answer = next.run(Request::from_parts(parts, body));
    let Ok(credential) = credential else { return answer.await };
    let later = async {
        // A refusal at the start is the handler's to give, and to log.
        tokio::time::sleep(RECHECK).await;
        lapsed(&gateway, &credential).await
    };
    let response = tokio::select! {
        biased;
        response = answer => response,
        problem = later, if waits => Failure(problem).into_response(),
    };
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
        return response;
    }
    let lapsed = async move { lapsed(&gateway, &credential).await };
    response.map(|events| Body::from_stream(events.into_data_stream().take_until(lapsed)))
}

/// The query is decoded, as the handlers decode it.
fn may_wait(uri: &Uri) -> bool {
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    query.any(|(name, _)| name == "wait") || WAITING_PATHS.contains(&uri.path().trim_end_matches('/'))
}

/// An outage of `identity` ends nothing.
async fn lapsed(gateway: &Gateway, credential: &Credential) -> Problem {
    let mut first = None;
    loop {
        match gateway.authenticate(credential, None).await {
            Err(problem) if problem.code == Code::Unauthorized => return problem,
            Ok(now) if sees_less(&now, first.get_or_insert_with(|| now.clone())) => {
                return Problem::unavailable("your role or your groups have changed; ask again");
            }
            _ => tokio::time::sleep(RECHECK).await,
        }
    }
}

fn sees_less(now: &Principal, before: &Principal) -> bool {
    let (now, before) = (&now.access, &before.access);
    now.role != before.role || before.groups.iter().any(|group| !now.groups.contains(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_known_however_it_is_spelt() {
        for (target, waits) in [
            ("/v1/tasks/a?wait=9", true),
            ("/v1/tasks/a?w%61it=9", true),
            ("/a2a/", true),
            ("/v1/tasks?search=wait", false),
        ] {
            assert_eq!(may_wait(&Uri::from_static(target)), waits, "{target}");
        }
    }
}
