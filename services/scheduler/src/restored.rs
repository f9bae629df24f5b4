//! The firings that the original of a restored installation may have made as well.

use std::time::Duration;

use kit::restores::Restore;
use schemas::{
    Problem, Timestamp,
    schedules::{Run, RunCause},
};

use crate::store::Store;

/// For the events that came with the copy, and those that their senders repeat.
const CATCHING_UP: Duration = Duration::from_secs(60);

/// When this service first ran on the latest such copy.
pub(crate) async fn since(store: &Store) -> Result<Option<Timestamp>, Problem> {
    for restore in Restore::diverged(&store.0).await?.iter().filter(|restore| restore.settled_at.is_none()) {
        restore.settle(&store.0).await?;
    }
    Ok(Restore::diverged(&store.0).await?.pop().and_then(|restore| restore.settled_at))
}

pub(crate) fn awaits_review(run: &Run, since: Timestamp) -> bool {
    run.due_at <= if run.cause == RunCause::Trigger { since + CATCHING_UP } else { since }
}
