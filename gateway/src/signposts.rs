//! Replies that say where to go instead.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, Method, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use schemas::{Code, Problem, text::preview};
use serde_json::json;

use crate::{Failure, Gateway, openapi};

/// Whether the request asks for HTML by name, as a browser does.
pub fn wants_page(headers: &HeaderMap) -> bool {
    let mut ranges = headers.get_all(header::ACCEPT).iter().flat_map(|line| line.to_str().unwrap_or("").split(','));
    ranges.any(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().is_some_and(|name| name.eq_ignore_ascii_case("text/html"))
            && parts.all(|parameter| parameter.strip_prefix("q=").is_none_or(|weight| weight.parse() != Ok(0.0)))
    })
}

/// `/` is the dashboard for a browser. Any other client gets a JSON index, and needs no key for it.
pub(crate) async fn index_for_programs(request: Request, next: Next) -> Response {
    let (headers, is_index) = (request.headers(), request.uri().path() == "/" && request.method() == Method::GET);
    if !is_index || wants_page(headers) {
        return next.run(request).await;
    }
    let version = env!("CARGO_PKG_VERSION");
    let index = json!({
        "name": "Chancery", "version": version, "openapi": openapi::PATH, "health": "/healthz", "readiness": "/readyz",
    });
    Json(index).into_response()
}

pub async fn no_such_route(State(gateway): State<Arc<Gateway>>, uri: Uri) -> Failure {
    let remedy = match gateway.site.base() {
        base if base != "/" && uri.path().starts_with(base) => format!("the proxy must replace {base} with /"),
        _ => format!("{} lists them all", openapi::PATH),
    };
    Problem::new(Code::NotFound, format!("there is no route {}; {remedy}", preview(uri.path(), 200))).into()
}

pub(crate) async fn no_such_method(method: Method, uri: Uri) -> Failure {
    let detail = format!("{} does not take {method}; the Allow header says what it takes", preview(uri.path(), 200));
    Problem::new(Code::MethodNotAllowed, detail).into()
}

/// Not a redirect, which would let a client go on sending its key in the clear unnoticed.
pub(crate) async fn https_only() -> Failure {
    Problem::invalid("this port serves HTTPS: use an https:// address").into()
}
