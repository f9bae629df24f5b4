//! Serving requests. Replicas share a queue group, and each request runs in a task of its own.

use std::{
    collections::HashMap,
    future::Future,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_nats::{Message, Subject};
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use schemas::{
    Code, Context, Endpoint, Problem, ServiceName,
    catalogue::spans::{REQUEST, key},
    endpoint::ROUTES,
    subject,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Bus,
    seal::{Binding, Opened, Packet, encode},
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
        let subject = subject::request(E::ROUTE.server, "*", E::ROUTE.name);
        let group = E::ROUTE.server.to_string();
        let mut requests = self.client.queue_subscribe(subject, group).await.map_err(unavailable)?;
        let (bus, state) = (self.clone(), state.clone());
        self.spawn(async move {
            let start = |message| {
                let state = state.clone();
                bus.spawn(bus.clone().answer(message, move |request| handler(state, request)));
            };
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

    async fn answer<E, F>(self, message: Message, handler: impl FnOnce(Request<E>) -> F)
    where
        E: Endpoint,
        F: Future<Output = Result<E::Reply, Problem>>,
    {
        let Some((caller, reply)) = parties::<E>(&message) else {
            tracing::warn!(subject = %message.subject, "dropped a request that names no lawful caller");
            return;
        };
        let abandoned = CancellationToken::new();
        self.handling.requests().insert(reply.to_string(), abandoned.clone());
        let work = async {
            let from = Binding { peer: caller, subject: &message.subject, reply: &reply };
            let packet = Packet::of(&message);
            let Opened { context, body } = self.unseal(from, &packet).await.inspect_err(log_fault::<E>)?;
            context.require(E::ROUTE.right)?;
            let scope = Scope::of_request(&packet.headers, &context);
            handle(scope, Request { context, caller, body, abandoned }, handler).await
        };
        let respond = async {
            let answer = work.await;
            let (to, body) = (Binding { peer: caller, subject: &reply, reply: "" }, encode(&answer)?);
            let packet = self.seal(to, body, subject::TRANSIT_BUCKET).await?;
            self.client.publish_with_headers(reply.clone(), packet.headers, packet.payload).await.map_err(unavailable)
        };
        if let Err(problem) = self.pulsing(&reply, respond).await {
            tracing::warn!(endpoint = E::ROUTE.name, %problem, "could not reply; the caller will ask again");
        }
        self.handling.requests().remove(reply.as_str());
    }

    async fn pulsing<T>(&self, reply: &Subject, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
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
async fn handle<E, F>(scope: Scope, request: Request<E>, handler: impl FnOnce(Request<E>) -> F) -> F::Output
where
    E: Endpoint,
    F: Future<Output = Result<E::Reply, Problem>>,
{
    let (mut span, route) = (Span::beneath(scope, &REQUEST), E::ROUTE);
    let method = std::fmt::from_fn(|f| write!(f, "{}/{}", route.server, route.name));
    span.name(&method).text(key::RPC_METHOD, &method);
    span.text(key::CALLER, request.caller).text(key::ORG, &request.context.org);
    let handled = AssertUnwindSafe(handler(request)).catch_unwind().map(|handled| {
        let answer = handled.unwrap_or_else(|_| Err(Problem::internal(format!("{} panicked", route.name))));
        answer.inspect_err(log_fault::<E>)
    });
    let answer = span.scope().around(handled).await;
    if let Some(problem) = answer.as_ref().err().filter(|problem| problem.status >= 500) {
        span.fail(problem.code);
    }
    answer
}

fn log_fault<E: Endpoint>(problem: &Problem) {
    if problem.code == Code::Internal {
        tracing::error!(endpoint = E::ROUTE.name, %problem, "a request failed");
    }
}

/// The caller that the subject names, and where its reply goes. A reply may go only to that caller's own subjects.
fn parties<E: Endpoint>(message: &Message) -> Option<(ServiceName, Subject)> {
    let caller = message.subject.split('.').nth(2)?.parse().ok().filter(|caller| E::ROUTE.callers.contains(caller))?;
    let reply = message.reply.clone()?;
    reply.strip_prefix(&subject::replies(caller, E::ROUTE.server))?.starts_with('.').then_some((caller, reply))
}
