//! Sending a request. It may take as long as it needs: the server sends a pulse while it works, so a caller
//! learns of a dead one from a short silence and not from a long time-out.

use std::{
    collections::HashMap,
    future::Future,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_nats::{Message, StatusCode};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::{StreamExt, future::BoxFuture};
use schemas::{Code, Context, Endpoint, Problem, ServiceName, endpoint::Route, subject};
use tokio::{sync::mpsc, time::Instant};

use crate::{
    Bus,
    seal::{Binding, Envelope, Packet, decode, encode},
    trace::Scope,
    unavailable,
};

const SILENCE: Duration = Duration::from_millis(2500);

/// By reply subject. A channel starts with room for 32 items, so they are boxed.
type Callers = HashMap<String, mpsc::UnboundedSender<Box<Message>>>;

#[derive(Default)]
pub(crate) struct Pending {
    next: AtomicU64,
    waiting: Mutex<Callers>,
}

impl Pending {
    fn waiting(&self) -> MutexGuard<'_, Callers> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells the server when a call is dropped before its reply.
struct OpenCall<'a> {
    bus: &'a Bus,
    server: ServiceName,
    reply: &'a str,
    answered: bool,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.bus.calls.waiting().remove(self.reply);
        if let (false, Ok(runtime)) = (self.answered, tokio::runtime::Handle::try_current()) {
            let (client, reply) = (self.bus.client.clone(), self.reply.to_owned());
            let subject = subject::abort(self.server, self.bus.service());
            runtime.spawn(async move { client.publish(subject, reply.into()).await });
        }
    }
}

/// Repeats `attempt` while it fails with a transient problem, until `patience` has passed.
/// `Duration::MAX` never gives up.
pub async fn retry<T, F>(patience: Duration, attempt: impl FnMut() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    let began = Instant::now();
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(20))
        .with_max_delay(Duration::from_millis(250))
        .with_jitter()
        .without_max_times();
    attempt.retry(pauses).when(|problem| problem.is_transient() && began.elapsed() < patience).await
}

impl Bus {
    /// Sends a request, and again through a restart of its server or the bus, until `patience` has passed.
    pub async fn call<E: Endpoint>(
        &self,
        context: &Context,
        request: &E,
        patience: Duration,
    ) -> Result<E::Reply, Problem> {
        retry(patience, || async {
            let body = encode(&Envelope { context, body: request })?;
            decode(&self.boxed_call(&E::ROUTE, body).await?)?
        })
        .await
    }

    fn boxed_call<'a>(&'a self, route: &'a Route, body: Vec<u8>) -> BoxFuture<'a, Result<Bytes, Problem>> {
        Box::pin(self.call_once(route, body))
    }

    /// Returns the body of the reply. It is not generic, so that every request runs the same code.
    async fn call_once(&self, route: &Route, body: Vec<u8>) -> Result<Bytes, Problem> {
        let server = route.server;
        if !self.is_connected() {
            return Err(unavailable("not connected"));
        }
        let subject = subject::request(server, self.service(), route.name);
        let number = self.calls.next.fetch_add(1, Ordering::Relaxed);
        let reply = format!("{}.{}.{number}", subject::replies(self.service(), server), self.instance);
        let to = Binding { peer: server, subject: &subject, reply: &reply };
        let mut packet = self.seal(to, body, subject::TRANSIT_BUCKET).await?;
        Scope::pass_on(&mut packet.headers);

        let (sender, mut frames) = mpsc::unbounded_channel();
        self.calls.waiting().insert(reply.clone(), sender);
        let mut call = OpenCall { bus: self, server, reply: &reply, answered: false };
        let sent = self.client.publish_with_reply_and_headers(subject, reply.clone(), packet.headers, packet.payload);
        sent.await.map_err(unavailable)?;
        let down = || Problem::unavailable(format!("the {server} service is not answering"));
        loop {
            let frame = tokio::time::timeout(SILENCE, frames.recv()).await.ok().flatten().ok_or_else(down)?;
            if frame.status == Some(StatusCode::NO_RESPONDERS) {
                call.answered = true;
                return Err(down());
            }
            let packet = Packet::from(*frame);
            if !packet.is_ours() {
                continue;
            }
            match self.authentic(Binding { peer: server, subject: &reply, reply: "" }, &packet).await {
                Err(forged) if forged.code == Code::Forbidden => tracing::warn!(%forged, "dropped a reply"),
                answer => {
                    call.answered = true;
                    return answer;
                }
            }
        }
    }

    pub(crate) async fn route_replies(&self) -> Result<(), Problem> {
        let mine = format!("{}.{}.*", subject::replies(self.service(), "*"), self.instance);
        let mut replies = self.client.subscribe(mine).await.map_err(unavailable)?;
        let bus = self.clone();
        tokio::spawn(async move {
            while let Some(frame) = replies.next().await {
                if let Some(caller) = bus.calls.waiting().get(frame.subject.as_str()) {
                    // A caller that has gone wants nothing.
                    let _ = caller.send(Box::new(frame));
                }
            }
        });
        Ok(())
    }
}
