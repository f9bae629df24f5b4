//! Signing in and out, and what someone sees who has not signed in or has lost their way.

use std::{sync::Arc, time::Duration};

use askama::Template;
use axum::{
    extract::State,
    http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use gateway::{Gateway, Pages};
use schemas::{Code, Problem, text::preview};
use serde::Deserialize;

use crate::{
    frame::{self, Trouble},
    input::{Form, Path, Query},
    visitor::Visitor,
};

/// A link comes from a terminal and knows nothing of the page that someone wanted, so a cookie remembers that.
const WANTED: &str = "wanted";
const WANTED_LIFETIME: Duration = Duration::from_mins(15);
/// Fits in a cookie, once encoded.
const WANTED_BYTES: usize = 1000;

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/sign-in", get(offer).post(sign_in))
        .route("/sign-in/{provider}", get(leave))
        .route("/sign-in/{provider}/callback", get(come_back))
        .route("/sign-out", post(sign_out))
        .fallback(no_such_page)
}

#[derive(Deserialize, Template)]
#[template(path = "sign_in/offer.html")]
struct Link {
    #[serde(default)]
    code: String,
}

#[derive(Template)]
#[template(path = "sign_in/directions.html")]
struct Directions {
    heading: String,
    providers: Vec<String>,
}

impl Directions {
    fn new(gateway: &Gateway, heading: &str) -> Self {
        Self { heading: heading.into(), providers: gateway.config().oidc.keys().cloned().collect() }
    }
}

/// Chat and mail programs fetch a link to preview it, so only the button on this page spends it.
async fn offer(State(gateway): State<Arc<Gateway>>, Query(link): Query<Link>) -> Response {
    if link.code.is_empty() {
        return frame::bare(&gateway, "Sign in", Ok(Directions::new(&gateway, "Sign in")));
    }
    frame::bare(&gateway, "Sign in", Ok(link))
}

async fn sign_in(
    State(gateway): State<Arc<Gateway>>,
    visitor: Result<Visitor, Response>,
    request: Parts,
    Form(link): Form<Link>,
) -> Response {
    let (forget, onward) = way_on(&gateway, &request);
    match gateway.sign_in(&request, link.code.trim()).await {
        Ok(cookie) => (AppendHeaders([(header::SET_COOKIE, cookie), forget]), onward).into_response(),
        Err(problem) if problem.code != Code::Unauthorized => trouble(&gateway, problem),
        // The same link, opened again in the browser that spent it.
        Err(_) if visitor.is_ok() => ([forget], onward).into_response(),
        Err(_) => direct(&gateway, "That link has been used, or has expired"),
    }
}

/// The header that forgets which page was wanted, and the redirect to it.
fn way_on(gateway: &Gateway, request: &Parts) -> ((HeaderName, HeaderValue), Redirect) {
    let site = gateway.site();
    let wanted = site.cookie(request, WANTED).filter(|path| is_page(path)).unwrap_or_default();
    ((header::SET_COOKIE, site.set_cookie(request, WANTED, "", Duration::ZERO)), Redirect::to(&site.link(&wanted)))
}

async fn leave(State(gateway): State<Arc<Gateway>>, Path(provider): Path<String>, request: Parts) -> Response {
    match gateway.begin_oidc(&request, &provider).await {
        Ok((address, cookie)) => ([(header::SET_COOKIE, cookie)], Redirect::to(&address)).into_response(),
        Err(problem) => trouble(&gateway, problem),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProviderAnswer {
    code: String,
    state: String,
}

/// Anyone can make a link to this page, so it repeats nothing of the provider's `error`.
async fn come_back(
    State(gateway): State<Arc<Gateway>>,
    Path(provider): Path<String>,
    Query(ProviderAnswer { code, state }): Query<ProviderAnswer>,
    request: Parts,
) -> Response {
    if code.is_empty() {
        return direct(&gateway, "The provider did not sign you in");
    }
    let (forget, onward) = way_on(&gateway, &request);
    match gateway.finish_oidc(&request, &provider, &state, &code).await {
        Ok(cookie) => (AppendHeaders([(header::SET_COOKIE, cookie), forget]), onward).into_response(),
        Err(problem) if problem.code == Code::Unauthorized => direct(&gateway, &problem.detail),
        Err(problem) => trouble(&gateway, problem),
    }
}

async fn sign_out(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    match gateway.sign_out(&request).await {
        Ok(cookie) => ([(header::SET_COOKIE, cookie)], Redirect::to(&gateway.site().link("sign-in"))).into_response(),
        Err(problem) => trouble(&gateway, problem),
    }
}

/// The reply to someone who could not be let in.
pub(crate) fn turn_away(gateway: &Gateway, request: &Parts, problem: Problem) -> Response {
    if problem.code != Code::Unauthorized {
        return trouble(gateway, problem);
    }
    let mut response = direct(gateway, "Sign in");
    let is_fetched_by_script = request.headers.get("sec-fetch-dest").is_some_and(|place| place != "document");
    if request.method == Method::GET && !is_fetched_by_script {
        let path = request.uri.path_and_query().and_then(|path| path.as_str().strip_prefix('/'));
        let wanted = path.filter(|path| is_page(path)).unwrap_or_default();
        let cookie = gateway.site().set_cookie(request, WANTED, wanted, WANTED_LIFETIME);
        response.headers_mut().insert(header::SET_COOKIE, cookie);
    }
    response
}

/// Any program on this host can set a cookie, and a path that starts with `/` or `\` would lead to another host.
fn is_page(path: &str) -> bool {
    let is_plain = path.len() <= WANTED_BYTES && path.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain && path.starts_with(|first: char| first.is_ascii_alphabetic()) && path != "frame"
}

fn direct(gateway: &Gateway, heading: &str) -> Response {
    let challenge = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
    (StatusCode::UNAUTHORIZED, challenge, frame::bare(gateway, "Sign in", Ok(Directions::new(gateway, heading))))
        .into_response()
}

fn trouble(gateway: &Gateway, problem: Problem) -> Response {
    frame::bare::<Trouble>(gateway, problem.code.title(), Err(problem))
}

async fn no_such_page(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    // With the prefix still on, the proxy is at fault, and the API's problem says how.
    let has_prefix = gateway.site().base() != "/" && request.uri.path().starts_with(gateway.site().base());
    if has_prefix || !gateway::wants_page(&request.headers) {
        return gateway::no_such_route(State(gateway), request.uri).await.into_response();
    }
    trouble(&gateway, Problem::not_found("page", preview(request.uri.path(), 200)))
}
