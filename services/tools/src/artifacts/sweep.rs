//! Erasing artifacts: on request, when no task took them, and when they are older than `artifacts.keep_days`.

use std::{sync::Arc, time::Duration};

use guard::Guards;
use schemas::{ArtifactId, Context, OrgId, Problem, Timestamp};

use super::Artifacts;

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

impl Artifacts {
    /// The row is hidden first and dropped last, so that a sweep finishes what a crash interrupts.
    pub(super) async fn erase(&self, org: &OrgId, id: &ArtifactId) -> Result<(), Problem> {
        if self.0.rows.of(&Context::system(org.clone())).condemn(id).await? {
            self.finish_erasing(org, id).await?;
        }
        Ok(())
    }

    async fn finish_erasing(&self, org: &OrgId, id: &ArtifactId) -> Result<(), Problem> {
        self.0.content.erase(org, id).await?;
        self.0.rows.of(&Context::system(org.clone())).forget(id).await
    }

    pub(crate) async fn sweep_now_and_then(self, guards: Arc<Guards>) {
        let is_held = async |org: OrgId| Ok(guards.of(&org).await?.legal_hold().is_some());
        loop {
            if let Err(problem) = self.sweep(Timestamp::now(), is_held).await {
                tracing::warn!(%problem, "could not erase expired artifacts; the next sweep will");
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    /// Spares the organisations under a legal hold. Every replica may do this at once.
    pub(crate) async fn sweep<F>(&self, now: Timestamp, is_held: impl Fn(OrgId) -> F) -> Result<(), Problem>
    where
        F: Future<Output = Result<bool, Problem>>,
    {
        let before = (now - DAY, self.0.keep.map(|keep| now - keep).unwrap_or_default());
        for org in self.0.rows.orgs_with_expired(before).await? {
            if !is_held(org.clone()).await? {
                self.0.rows.condemn_expired(&org, before).await?;
            }
        }
        self.erase_condemned().await
    }

    pub(super) async fn erase_condemned(&self) -> Result<(), Problem> {
        loop {
            let condemned = self.0.rows.some_condemned().await?;
            if condemned.is_empty() {
                return Ok(());
            }
            for (org, id) in &condemned {
                self.finish_erasing(org, id).await?;
            }
        }
    }
}
