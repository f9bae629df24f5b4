//! W3C Trace Context, as a client sends it, and the span of its request.

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderMap, Method},
    middleware::Next,
    response::Response,
};
use bus::trace::{Parent, Scope, Span};
use schemas::catalogue::spans::{HTTP, key};

/// What a task that this request starts is beneath: the request's own span if there is one, else the client's.
pub(crate) fn parent(headers: &HeaderMap) -> Option<String> {
    Scope::current().parent.or_else(|| caller(headers)).map(|parent| parent.to_string())
}

/// Probes, scrapes and pages that refresh themselves would bury the traces of real work, so they start none.
pub(crate) async fn follow(request: Request, next: Next) -> Response {
    let (caller, method) = (caller(request.headers()), request.method());
    let is_work = |route: &&str| caller.is_some() || route.starts_with("/v1/") || !method.is_safe();
    let Some(route) = request.extensions().get().map(MatchedPath::as_str).filter(is_work) else {
        return next.run(request).await;
    };
    // Any word can be a method, and a span's name must be one of few.
    let known = [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];
    let method = if known.contains(method) { method.as_str() } else { "_OTHER" };
    let mut span = Span::entering(caller, &HTTP);
    span.name(method).about(route).text(key::HTTP_METHOD, method).text(key::HTTP_ROUTE, route);
    let response = span.scope().around(next.run(request)).await;
    span.value(key::HTTP_STATUS, response.status().as_u16());
    if response.status().is_server_error() {
        span.fail(response.status().as_u16());
    }
    response
}

/// The standard has a receiver ignore a `traceparent` that is repeated.
fn caller(headers: &HeaderMap) -> Option<Parent> {
    let mut values = headers.get_all(Parent::HEADER).iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    Parent::parse(value.to_str().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a7-01";

    fn read(values: &[&str]) -> Option<String> {
        parent(&values.iter().map(|value| ("traceparent".parse().unwrap(), value.parse().unwrap())).collect())
    }

    #[test]
    fn only_one_well_formed_parent_is_passed_on() {
        assert_eq!(read(&[VALID]).as_deref(), Some(VALID));
        assert_eq!((read(&[]), read(&["nonsense"]), read(&[VALID, VALID])), (None, None, None));
    }
}
