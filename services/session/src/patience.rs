//! How long this service waits for the others.

use std::time::Duration;

use schemas::{Code, Context, Endpoint, Problem};
use tokio::time::{sleep, timeout};

use crate::Sessions;

/// For a request that has someone to give up to. It covers a restart.
pub(crate) const CALL_PATIENCE: Duration = Duration::from_secs(5);
/// A fault of our own may be passing, such as a replica that is being upgraded.
const TRIES_AFTER_INTERNAL_ERROR: usize = 2;

/// Repeats `attempt` through any outage, and until a full stream has room. Accepted work has no one to give up to.
pub(crate) async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    loop {
        match bus::retry(Duration::MAX, &mut attempt).await {
            Err(full) if full.code == Code::Overloaded => sleep(Duration::from_secs(1)).await,
            done => return done,
        }
    }
}

impl Sessions {
    /// For accepted work, which waits through any outage.
    pub(crate) async fn ask<E: Endpoint>(&self, context: &Context, request: &E) -> Result<E::Reply, Problem> {
        let mut tries = 0;
        loop {
            match persist(|| self.bus.call(context, request, Duration::ZERO)).await {
                Err(fault) if fault.code == Code::Internal && tries < TRIES_AFTER_INTERNAL_ERROR => tries += 1,
                done => return done,
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// For what a task can do without. The request is repeated for `patience`, and may take `limit` in all.
    pub(crate) async fn ask_within<E: Endpoint>(
        &self,
        context: &Context,
        request: &E,
        patience: Duration,
        limit: Duration,
    ) -> Result<E::Reply, Problem> {
        let reply = timeout(limit, self.bus.call(context, request, patience)).await;
        reply.unwrap_or_else(|_| Err(Problem::unavailable("it took too long")))
    }
}
