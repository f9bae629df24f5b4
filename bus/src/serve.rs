//! Serving requests. Replicas share a queue group, and each request runs in a task of its own.

use std::{
    collections::HashMap,
    future::Future,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_nats::{HeaderMap, Message, Subject};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use schemas::{
    Code, Context, Endpoint, OrgId, Problem, ServiceName,
    catalogue::spans::{REQUEST, key},
    endpoint::{ROUTES, Route},
    subject,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Bus,
    seal::{Binding, Opened, Packet, decode, encode},
    trace::{Scope, Span},
    unavailable,
};

const PULSE: Duration = Duration::from_millis(500);

/// A request whose sender has been proved.
pub struct Request<E> {
    pub context: Context,
    pub caller: ServiceName,
    pub body: E,
    /// Cancelled if the caller stops waiting. The handler runs on unless it chooses to watch this.
    pub abandoned: CancellationToken,
}

struct Job {
    scope: Scope,
    org: OrgId,
    /// Ends in the encoded reply.
    work: BoxFuture<'static, Result<Vec<u8>, Problem>>,
}

/// Reads a request's body. All that is particular to an endpoint is behind this, so the rest is compiled once.
type Handler = dyn Fn(Bytes, &HeaderMap, ServiceName, CancellationToken) -> Result<Job, Problem> + Send + Sync;

/// The requests in hand, by reply subject.
#[derive(Default)]
pub(crate) struct Handling(Mutex<HashMap<String, CancellationToken>>);

impl Handling {
    fn requests(&self) -> MutexGuard<'_, HashMap<String, CancellationToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Bus {
    /// Answers `E` with `handler(state, request)` until the process stops.
    pub async fn serve<S, E, F>(&self, state: &Arc<S>, handler: fn(Arc<S>, Request<E>) -> F) -> Result<(), Problem>
    where
        S: Send + Sync + 'static,
        E: Endpoint,
        F: Future<Output = Result<E::Reply, Problem>> + Send + 'static,
    {
        let state = state.clone();
        let handler = move |body: Bytes, headers: &HeaderMap, caller, abandoned| {
            let Opened { context, body } = decode::<Opened<E>>(&body).inspect_err(|it| log_fault(&E::ROUTE, it))?;
            context.require(E::ROUTE.right)?;
            let (scope, org) = (Scope::of_request(headers, &context), context.org.clone());
            let work = handler(state.clone(), Request { context, caller, body, abandoned });
            Ok(Job { scope, org, work: work.map(|reply| encode(&Ok::<_, ()>(reply?))).boxed() })
        };
        self.serve_route(E::ROUTE, Arc::new(handler)).await
    }

    async fn serve_route(&self, route: Route, handler: Arc<Handler>) -> Result<(), Problem> {
        let subject = subject::request(route.server, "*", route.name);
        let mut requests = self.client.queue_subscribe(subject, route.server.to_string()).await.map_err(unavailable)?;
        let bus = self.clone();
        self.spawn(async move {
            let start = |message| bus.spawn(Box::pin(bus.clone().answer(route, message, handler.clone())));
            while let Some(Some(message)) = bus.stopping.run_until_cancelled(requests.next()).await {
                start(message);
            }
            if bus.is_connected() && requests.drain().await.is_ok() {
                while let Some(message) = requests.next().await {
                    start(message);
                }
            }
        });
        Ok(())
    }

    async fn answer(self, route: Route, message: Message, handler: Arc<Handler>) {
        let Some((caller, reply)) = parties(&route, &message) else {
            tracing::warn!(subject = %message.subject, "dropped a request that names no lawful caller");
            return;
        };
        let abandoned = CancellationToken::new();
        self.handling.requests().insert(reply.to_string(), abandoned.clone());
        let work = async {
            let (subject, packet) = (message.subject.clone(), Packet::from(message));
            let from = Binding { peer: caller, subject: &subject, reply: &reply };
            let body = self.authentic(from, &packet).await.inspect_err(|it| log_fault(&route, it))?;
            let job = handler(body, &packet.headers, caller, abandoned)?;
            // It would keep the connection's whole read buffer for as long as the work takes.
            drop(packet);
            handle(&route, caller, job).await
        };
        let respond = pin!(async {
            let body = work.await.or_else(|problem| encode(&Err::<(), _>(problem)))?;
            let to = Binding { peer: caller, subject: &reply, reply: "" };
            let packet = self.seal(to, body, subject::TRANSIT_BUCKET).await?;
            self.client.publish_with_headers(reply.clone(), packet.headers, packet.payload).await.map_err(unavailable)
        });
        if let Err(problem) = self.pulsing(&reply, respond).await {
            tracing::warn!(endpoint = route.name, %problem, "could not reply; the caller will ask again");
        }
        self.handling.requests().remove(reply.as_str());
    }

    async fn pulsing<T>(&self, reply: &Subject, mut work: impl Future<Output = T> + Unpin) -> T {
        loop {
            if let Ok(done) = tokio::time::timeout(PULSE, &mut work).await {
                return done;
            }
            // While the bus is away, a pulse would only fill the send buffer and hold up the work.
            if self.is_connected() {
                let _ = self.client.publish(reply.clone(), Bytes::new()).await;
            }
        }
    }

    pub(crate) async fn route_aborts(&self) -> Result<(), Problem> {
        if ROUTES.iter().all(|route| route.server != self.service()) {
            return Ok(());
        }
        let mut aborts = self.client.subscribe(subject::abort(self.service(), "*")).await.map_err(unavailable)?;
        let bus = self.clone();
        tokio::spawn(async move {
            while let Some(abort) = aborts.next().await {
                let reply = String::from_utf8_lossy(&abort.payload);
                if let Some(request) = bus.handling.requests().get(reply.as_ref()) {
                    request.cancel();
                }
            }
        });
        Ok(())
    }
}

/// Runs a handler in the request's own span.
async fn handle(route: &Route, caller: ServiceName, Job { scope, org, work }: Job) -> Result<Vec<u8>, Problem> {
    let mut span = Span::beneath(scope, &REQUEST);
    let method = std::fmt::from_fn(|f| write!(f, "{}/{}", route.server, route.name));
    span.name(&method).text(key::RPC_METHOD, &method);
    span.text(key::CALLER, caller).text(key::ORG, &org);
    let handled = AssertUnwindSafe(work).catch_unwind().map(|handled| {
        let answer = handled.unwrap_or_else(|_| Err(Problem::internal(format!("{} panicked", route.name))));
        answer.inspect_err(|problem| log_fault(route, problem))
    });
    let answer = span.scope().around(handled).await;
    if let Some(problem) = answer.as_ref().err().filter(|problem| problem.status >= 500) {
        span.fail(problem.code);
    }
    answer
}

fn log_fault(route: &Route, problem: &Problem) {
    if problem.code == Code::Internal {
        tracing::error!(endpoint = route.name, %problem, "a request failed");
    }
}

/// The caller that the subject names, and where its reply goes. A reply may go only to that caller's own subjects.
fn parties(route: &Route, message: &Message) -> Option<(ServiceName, Subject)> {
    let caller = message.subject.split('.').nth(2)?.parse().ok().filter(|caller| route.callers.contains(caller))?;
    let reply = message.reply.clone()?;
    reply.strip_prefix(&subject::replies(caller, route.server))?.starts_with('.').then_some((caller, reply))
}
