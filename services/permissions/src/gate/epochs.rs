//! Keeping each replica's rulebooks current, and making a change hold everywhere.
//!
//! A copy may be stale, but a decision names its epoch and the ledger refuses one from the past.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use schemas::{Context, OrgId, Problem};
use tokio::time::Instant;

use super::{Gate, PATIENCE};
use crate::{policy::Rulebook, store::Change};

/// A rulebook, and when its epoch was last found to be current.
type Held = Arc<tokio::sync::Mutex<Option<(Arc<Rulebook>, Instant)>>>;

#[derive(Default)]
pub(super) struct Rulebooks(Mutex<HashMap<OrgId, Held>>);

/// Off the runtime's thread, which also answers for every call.
pub(crate) async fn compile<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::internal)?
}

impl Gate {
    /// One that was current no more than `age` ago.
    pub(crate) async fn rulebook(&self, context: &Context, age: Duration) -> Result<Arc<Rulebook>, Problem> {
        let (asked_at, store) = (Instant::now(), self.store(context));
        let copy = self
            .rulebooks
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(context.org.clone())
            .or_default()
            .clone();
        let mut copy = copy.lock().await;
        let checked_at = Instant::now();
        let book = match &*copy {
            Some((book, at)) if *at + age > asked_at => return Ok(book.clone()),
            Some((book, _)) if book.epoch() == store.epoch().await? => book.clone(),
            _ => {
                let safeguards = store.safeguards().await?;
                Arc::new(compile(|| Rulebook::new(safeguards)).await?)
            }
        };
        *copy = Some((book.clone(), checked_at));
        Ok(book)
    }

    /// After the ledger has refused `stale`. If this store has no later epoch, it was restored from an older copy.
    pub(super) async fn catch_up(&self, context: &Context, stale: u64) -> Result<(), Problem> {
        if self.rulebook(context, Duration::ZERO).await?.epoch() == stale {
            self.store(context).change().await?.commit_in_new_epoch(false).await?;
            self.rulebook(context, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// When this returns, the ledger admits nothing that was decided without the change, and no service holds a copy
    /// from before it. A request that finds its change already made comes here too, in case its first try stopped short.
    pub(crate) async fn enact(&self, context: &Context, change: Change<'_>, everywhere: bool) -> Result<(), Problem> {
        let raise = change.commit_in_new_epoch(everywhere).await?;
        let copies_lapse = Instant::now() + guard::LIFETIME;
        self.outbox.flush();
        self.bus.call(&context.without_access(), &raise, PATIENCE).await.map_err(|problem| {
            let detail =
                format!("the change is stored and takes effect, but could not be confirmed: {}", problem.detail);
            Problem { detail, ..problem }
        })?;
        tokio::time::sleep_until(copies_lapse).await;
        Ok(())
    }
}
