//! Group reads: a query costs two hand-overs between threads, or a trip to the server, however many wait for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use schemas::Problem;
use tokio::sync::OnceCell;

use super::Statement;

type Outcome<R> = Result<Arc<[R]>, Problem>;
type Groups<R> = HashMap<Statement, Arc<OnceCell<Outcome<R>>>>;

/// The queries that have been asked for and have not begun.
pub(super) struct SharedReads<R = super::Row>(Mutex<Groups<R>>);

impl<R> Default for SharedReads<R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<R> SharedReads<R> {
    fn gathering(&self) -> MutexGuard<'_, Groups<R>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn join<F>(&self, statement: Statement, fetch: impl FnOnce(Statement) -> F) -> Outcome<R>
    where
        F: Future<Output = Result<Vec<R>, Problem>>,
    {
        let group = self.gathering().entry(statement.clone()).or_default().clone();
        let lead = || async {
            // Requests come in bursts, and this lets the rest of one in.
            tokio::task::yield_now().await;
            self.gathering().remove(&statement);
            fetch(statement).await.map(Arc::from)
        };
        group.get_or_init(lead).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::sync::Notify;

    use super::*;
    use crate::sql;

    #[tokio::test]
    async fn a_query_is_shared_until_it_begins_and_only_with_the_same_parameters() {
        let (reads, runs, begun, go_on) = (SharedReads::default(), AtomicU32::new(0), Notify::new(), Notify::new());
        let read = async |org: &str| {
            let fetch = async |_| {
                let run = runs.fetch_add(1, Ordering::Relaxed);
                if run == 0 {
                    begun.notify_one();
                    go_on.notified().await;
                }
                Ok(vec![run])
            };
            reads.join(sql!("SELECT $1", org), fetch).await.unwrap()[0]
        };
        let late = async {
            begun.notified().await;
            let run = read("a").await;
            go_on.notify_one();
            run
        };
        assert_eq!(tokio::join!(biased; read("a"), read("a"), read("b"), late), (0, 0, 1, 2));
    }
}
