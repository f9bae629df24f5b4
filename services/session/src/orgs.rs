//! Serving every organisation. Each has its own queue and its own pull, so none waits behind another's backlog.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use schemas::{Context, OrgId, orgs::ListOrgs, subject};

use crate::{Sessions, intake};

/// The word of a change can be lost.
const RECHECK: Duration = Duration::from_secs(10);

pub(crate) async fn follow(sessions: Arc<Sessions>, mut changes: impl Stream + Unpin) {
    let (host, mut served) = (Context::system(OrgId::default()), HashSet::new());
    let mut serve = |org: &OrgId| {
        if served.insert(org.clone()) {
            intake::start(&sessions, subject::tasks_stream(org));
        }
    };
    // This one is always there, so it does not wait for `identity`.
    serve(&host.org);
    while !sessions.bus.stopping().is_cancelled() {
        match sessions.ask(&host, &ListOrgs {}).await {
            Ok(orgs) => {
                for org in orgs.items {
                    sessions.rate.set(&org.id, org.quotas.tasks_per_minute);
                    serve(&org.id);
                }
            }
            Err(problem) => tracing::error!(%problem, "could not list the organisations"),
        }
        if let Ok(None) = tokio::time::timeout(RECHECK, changes.next()).await {
            return;
        }
    }
}
