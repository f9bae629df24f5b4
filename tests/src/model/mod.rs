//! A model server that answers from a script, and checks every history as a strict provider would. It speaks Chat
//! Completions, Azure's form of it and Anthropic's Messages, all on one port and from one script.

pub mod anthropic;
mod chat_completions;
mod reply;
mod request;
mod wire;

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    routing::post,
    serve::ListenerExt,
};
pub use chat_completions::chunk;
use reply::Step;
pub use reply::{Gate, Reply, call, call_then_report, calls, echo, in_order, raw, say, status};
pub use request::ModelRequest;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};
pub use wire::Wire;

use crate::until;

type Script = Arc<dyn Fn(&ModelRequest) -> Reply + Send + Sync>;

/// Dropping it fails the test if any request had an invalid history.
pub struct Model {
    origin: String,
    url: String,
    shared: Arc<Shared>,
    server: JoinHandle<io::Result<()>>,
}

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<ModelRequest>>,
    faults: Mutex<Vec<String>>,
    abandoned: AtomicUsize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Model {
    pub async fn start(script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into(), script).await
    }

    /// For callers in other network namespaces.
    pub async fn start_on(ip: IpAddr, script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::serve(ip, &wire::BUILT_IN, Arc::new(script)).await
    }

    pub async fn start_wire(wire: Wire, script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self::serve(Ipv4Addr::LOCALHOST.into(), &[wire], Arc::new(script)).await
    }

    async fn serve(ip: IpAddr, wires: &[Wire], script: Script) -> Self {
        let (requests, faults, abandoned) = Default::default();
        let shared = Arc::new(Shared { script: Mutex::new(script), requests, faults, abandoned });
        let listener = TcpListener::bind((ip, 0)).await.expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("a bound socket"));
        let routes = wires.iter().fold(Router::new(), |routes, &Wire { path, check, .. }| {
            routes.route(path, post(move |shared, uri, headers, body| answer(check, shared, uri, headers, body)))
        });
        let routes = routes.layer(DefaultBodyLimit::disable());
        // Each piece of a reply leaves in a packet of its own.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let server = tokio::spawn(axum::serve(listener, routes.with_state(shared.clone())).into_future());
        Self { url: format!("{origin}{}", wires[0].base), origin, shared, server }
    }

    /// The `base_url` of an Azure resource.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The `base_url`, ending in `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn set_script(&self, script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) {
        *lock(&self.shared.script) = Arc::new(script);
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<ModelRequest> {
        lock(&self.shared.requests).clone()
    }

    #[track_caller]
    pub fn last_request(&self) -> ModelRequest {
        lock(&self.shared.requests).last().cloned().expect("the model has had no request")
    }

    /// Waits for at least `count` requests, and returns all that came.
    pub async fn requested(&self, count: usize) -> Vec<ModelRequest> {
        until(&format!("{count} model requests"), || lock(&self.shared.requests).len() >= count).await;
        self.requests()
    }

    /// Waits until the caller has closed at least `count` connections before their replies were over.
    pub async fn abandoned(&self, count: usize) {
        let what = format!("{count} dropped model connections");
        until(&what, || self.shared.abandoned.load(Ordering::Relaxed) >= count).await;
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.abort();
        for complaint in lock(&self.shared.faults).iter() {
            assert!(std::thread::panicking(), "{complaint}");
            eprintln!("{complaint}");
        }
    }
}

async fn answer(
    check: wire::Check,
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let request = {
        let mut requests = lock(&shared.requests);
        let request = ModelRequest { index: requests.len(), uri, headers, body };
        requests.push(request.clone());
        request
    };
    let script = lock(&shared.script).clone();
    let mut reply = match check(&request) {
        Ok(()) => wire::find_stale(&request).map_or_else(|| script(&request), |fault| wire::refusal(&fault)),
        Err(fault) => {
            let history = request.body.get("messages").unwrap_or(&request.body);
            lock(&shared.faults).push(format!("the model was sent an invalid history: {fault}\n{history:#}"));
            wire::refusal(&fault)
        }
    };
    wire::render(&request, &mut reply.steps);
    let playing = Playing { steps: reply.steps.into_iter(), shared, over: false };
    if let Some(gate) = reply.before_headers {
        gate.pass().await;
    }
    let mut response = Response::new(Body::from_stream(futures::stream::unfold(playing, Playing::next)));
    *response.status_mut() = reply.status;
    *response.headers_mut() = reply.headers;
    response
}

/// A reply on its way. The server drops it when the caller hangs up.
struct Playing {
    steps: std::vec::IntoIter<Step>,
    shared: Arc<Shared>,
    over: bool,
}

impl Playing {
    async fn next(mut self) -> Option<(io::Result<Bytes>, Self)> {
        while let Some(step) = self.steps.next() {
            match step {
                Step::Say(_) => unreachable!("a reply is rendered before it is played"),
                Step::Hold(gate) => gate.pass().await,
                // The server writes out what it has whenever the body is not ready.
                Step::Flush => tokio::task::yield_now().await,
                Step::Send(piece) => {
                    self.over = self.steps.as_slice().iter().all(|step| matches!(step, Step::Flush));
                    return Some((Ok(piece), self));
                }
                Step::HangUp => {
                    self.over = true;
                    return Some((Err(io::ErrorKind::ConnectionAborted.into()), self));
                }
            }
        }
        self.over = true;
        None
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        self.shared.abandoned.fetch_add(usize::from(!self.over), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn ask(model: &Model, prompt: &str) -> reqwest::Result<reqwest::Response> {
        let body = json!({"messages": [{"role": "user", "content": prompt}]});
        crate::http::client().post(format!("{}/chat/completions", model.url())).json(&body).send().await
    }

    #[tokio::test]
    async fn a_socket_closes_exactly_where_the_script_says() {
        let model = Model::start(in_order([Reply::stream().hang_up(), raw(["half"]).hang_up()])).await;
        assert!(ask(&model, "Hello").await.is_err());
        let mut response = ask(&model, "Hello").await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "half");
        assert!(response.chunk().await.is_err());
    }

    #[tokio::test]
    async fn a_gate_holds_a_reply_and_only_a_caller_that_leaves_is_counted() {
        let gate = Gate::new();
        let model = Model::start(in_order([raw(["one"]).hold(&gate).bytes("two")])).await;
        let (leaves, mut stays) = (ask(&model, "Hello").await.unwrap(), ask(&model, "Hello").await.unwrap());
        gate.reached_by(2).await;
        assert_eq!(stays.chunk().await.unwrap().unwrap(), "one");
        drop(leaves);
        model.abandoned(1).await;
        gate.release();
        assert_eq!(stays.text().await.unwrap(), "two");
        assert_eq!(model.shared.abandoned.load(Ordering::Relaxed), 1);
    }

    #[tokio::test]
    #[should_panic(expected = "invalid history")]
    async fn an_invalid_history_fails_the_test() {
        let _ = ask(&Model::start(echo).await, " ").await;
    }
}
