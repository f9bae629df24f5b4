//! What a database on another host needs: no wait is endless, at either end of a connection.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use sqlx::{AnyConnection, Connection, any::AnyPoolOptions, pool::PoolConnectionMetadata};
use tokio::time::timeout;

/// The server ends the transaction of a paused or cut-off replica, so that it cannot keep a lock:
///
/// - between statements, by `idle_in_transaction_session_timeout`;
/// - while it leaves a large result unread, by `tcp_user_timeout`;
/// - wherever else it stopped, by `transaction_timeout`, which servers before 17 lack.
///
/// `lock_timeout` keeps that replica's other connections from each taking the lock in turn.
pub(super) const SETTINGS: &str = "
SET idle_in_transaction_session_timeout = '3s';
SET tcp_user_timeout = '5s';
SELECT set_config(name, '10s', false) FROM pg_settings WHERE name = 'transaction_timeout';
SET lock_timeout = '4s';
SET tcp_keepalives_idle = '30s';
SET tcp_keepalives_interval = '5s';
SET synchronous_commit = on";

/// A migration may rewrite a large table while the other replicas wait.
pub(super) const MIGRATION_SETTINGS: &str =
    "SELECT count(set_config(name, '0', true)) FROM pg_settings WHERE name IN ('lock_timeout', 'transaction_timeout')";

/// A server that is paused or cut off closes no socket, so only a clock reveals it.
const STATEMENT_TIME: Duration = Duration::from_secs(8);
const PING_TIME: Duration = Duration::from_secs(2);
/// A connection that has rested for longer is tried before it is used.
const REST: Duration = Duration::from_secs(1);

/// Keeps dead connections out of one pool. Holds the time of the last fault, which condemns every older connection.
#[derive(Clone)]
pub(super) struct Watch(Arc<Mutex<Instant>>);

impl Watch {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(super) fn over(&self, pool: AnyPoolOptions) -> AnyPoolOptions {
        let (taken, returned) = (self.clone(), self.clone());
        pool.before_acquire(move |connection, about| {
            let (watch, try_it) = (taken.clone(), about.idle_for > REST);
            Box::pin(async move { Ok(watch.is_sound(connection, &about, try_it).await) })
        })
        // The pool's own ping has no time limit, so a statement that was given up would keep its place for ever.
        .after_release(move |connection, about| {
            let watch = returned.clone();
            Box::pin(async move { Ok(watch.is_sound(connection, &about, true).await) })
        })
    }

    pub(super) async fn run<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let silent = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "PostgreSQL fell silent").into());
        let outcome = timeout(STATEMENT_TIME, work).await.unwrap_or_else(silent);
        if outcome.as_ref().is_err_and(condemns_connections) {
            *self.last_fault() = Instant::now();
        }
        outcome
    }

    async fn is_sound(&self, connection: &mut AnyConnection, about: &PoolConnectionMetadata, try_it: bool) -> bool {
        let is_newer = about.age < self.last_fault().elapsed();
        is_newer && (!try_it || matches!(timeout(PING_TIME, connection.ping()).await, Ok(Ok(()))))
    }

    fn last_fault(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a new connection may succeed where the pool's present ones will all fail.
pub(super) fn condemns_connections(error: &sqlx::Error) -> bool {
    let sqlx::Error::Database(refusal) = error else { return matches!(error, sqlx::Error::Io(_)) };
    refusal.code().is_some_and(|code| {
        // A shutdown; a primary that has become a standby; a table that a newer release has changed under a
        // prepared statement. The last shares its code with unsupported SQL, and its message may be translated.
        let is_stale_plan = || {
            let refusal = refusal.try_downcast_ref::<sqlx::postgres::PgDatabaseError>();
            refusal.and_then(|refusal| refusal.routine()) == Some("RevalidateCachedQuery")
        };
        code.starts_with("57P") || code == "25006" || is_stale_plan()
    })
}
