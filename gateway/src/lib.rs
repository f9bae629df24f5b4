//! The HTTP front door. It stores nothing: it learns who is asking, passes the request to the service that owns the
//! answer, and follows session logs for its clients. The routes are in `api`.

mod api;
mod body;
mod caller;
mod catalogue;
mod configuration;
mod credential;
mod crowd;
mod deciding;
mod download;
pub mod events;
mod export;
mod failure;
mod idempotency;
mod issuing;
mod lapse;
pub mod metrics;
mod openapi;
mod paged;
mod params;
mod peers;
pub mod queues;
mod scim;
mod server;
mod sign_in;
mod signposts;
mod site;
mod spreadsheet;
mod tls;
mod trace;
mod waiting;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderValue, header},
    middleware::{from_fn, from_fn_with_state, map_response},
    response::Response,
};
use bus::Bus;
use kit::{cache::Cache, config::Config, roll};
use schemas::{
    Digest, Problem,
    identity::{KEY_LIFETIME, Principal},
    service::Instance,
};

pub use crate::{
    caller::Caller,
    download::PICTURES,
    failure::Failure,
    signposts::{no_such_route, wants_page},
    site::Site,
    tls::check_tls,
    waiting::Waiter,
};
use crate::{crowd::Crowd, tls::Certificate, waiting::Notices};

const ROLL_LIFETIME: Duration = Duration::from_millis(100);
/// How long a silent service has to answer a roll call.
const ROLL_CALL_LIMIT: Duration = Duration::from_millis(750);
/// How long further replicas have, once every service has answered.
const STRAGGLERS: Duration = Duration::from_millis(50);

/// Routes to serve beside the API.
pub type Pages = Router<Arc<Gateway>>;

/// The state of every route.
pub struct Gateway {
    bus: Bus,
    config: Arc<Config>,
    site: Site,
    /// Where it is reached, with a slash at the end. No request has a say in it.
    address: String,
    card_key: peers::CardKey,
    open_mcp_calls: peers::OpenCalls,
    principals: Cache<Digest, Principal>,
    roll: Cache<(), Vec<Instance>>,
    notices: Arc<Notices>,
    waiters: Crowd,
    followers: Crowd,
    scrapers: metrics::Scrapers,
    tickets: AtomicU64,
}

impl Gateway {
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// The whole address of `path`, which has no leading slash.
    pub fn address_of(&self, path: &str) -> String {
        format!("{}{path}", self.address)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The live processes. Probes need no key, so those who ask together share one roll call.
    pub async fn present(&self) -> Result<Arc<Vec<Instance>>, Problem> {
        self.roll.get(&(), || roll::call(&self.bus, ROLL_CALL_LIMIT, STRAGGLERS)).await
    }

    /// Names one HTTP request, so that a service can tell its retry on the bus from a second request.
    pub fn ticket(&self) -> String {
        format!("{}-{}", self.bus.instance(), self.tickets.fetch_add(1, Ordering::Relaxed))
    }
}

/// Serves HTTP on `listener` until the process stops, and then finishes the requests in hand.
pub async fn start(service: kit::Service, listener: std::net::TcpListener) -> anyhow::Result<()> {
    start_with(service, listener, Pages::new().fallback(no_such_route)).await
}

/// The same, with `pages` beside the API. Their fallback answers for unknown paths.
pub fn start_with(service: kit::Service, listener: std::net::TcpListener, pages: Pages) -> kit::Starting {
    Box::pin(wire(service, listener, pages))
}

async fn wire(service: kit::Service, listener: std::net::TcpListener, pages: Pages) -> anyhow::Result<()> {
    let certificate = Certificate::load(&service.config.http)?.map(Arc::new);
    let site = Site::new(&service.config.http, &service.credentials);
    let bus = service.bus;
    metrics::watch_installation(&bus, &service.config);
    let mut bound = listener.local_addr()?;
    if bound.ip().is_unspecified() {
        bound.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let own = format!("{}://{bound}/", if certificate.is_some() { "https" } else { "http" });
    let gateway = Arc::new(Gateway {
        bus: bus.clone(),
        site,
        address: service.config.http.public_url.as_ref().map_or(own, |public| public.url().to_string()),
        card_key: peers::CardKey::of(&service.credentials),
        open_mcp_calls: peers::OpenCalls::default(),
        config: service.config,
        principals: Cache::new(KEY_LIFETIME),
        roll: Cache::new(ROLL_LIFETIME),
        notices: Notices::listen(&bus).await?,
        waiters: Crowd::default(),
        followers: Crowd::default(),
        scrapers: metrics::Scrapers::default(),
        tickets: AtomicU64::new(0),
    });
    let router = router(pages, gateway.clone());
    peers::serve_bus(&gateway, router.clone()).await?;
    listener.set_nonblocking(true)?;
    bus.spawn(server::serve(bus.clone(), tokio::net::TcpListener::from_std(listener)?, certificate, router));
    Ok(())
}

fn router(pages: Pages, gateway: Arc<Gateway>) -> Router {
    api::routes()
        .into_router()
        .merge(peers::routes())
        .merge(pages)
        .method_not_allowed_fallback(signposts::no_such_method)
        .layer(from_fn(signposts::index_for_programs))
        .layer(from_fn_with_state(gateway.clone(), lapse::end_with_credential))
        .layer(map_response(keep_private))
        .layer(from_fn(metrics::measure))
        .layer(from_fn(trace::follow))
        .with_state(gateway)
}

/// Replies hold people's and models' text, which no cache should keep and no browser should take for a page.
async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // A page on another port of this host is sent the cookie too, and could otherwise embed a reply.
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    response
}
