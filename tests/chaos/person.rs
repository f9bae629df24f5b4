//! Plays the person whom tasks wait for: decides approvals, and resolves unknown effects by looking at the file.

use std::{collections::HashMap, path::Path, time::Duration};

use futures::future::join_all;
use schemas::{
    permissions::Approval,
    receipts::{Effect, Resolution},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    clients::Clients,
    job::{Job, Leave},
};

const ROUND: Duration = Duration::from_millis(500);
/// A paused `tools` replica may yet finish a call, and a `retry` would then repeat it on the person's own word.
/// So a missing line is believed only once the call has been in doubt for this long with no such replica paused.
const SETTLING: Duration = Duration::from_secs(5);

pub(crate) struct Person<'a> {
    pub(crate) clients: &'a Clients,
    pub(crate) jobs: &'a [Job],
    pub(crate) root: &'a Path,
}

impl Person<'_> {
    pub(crate) async fn decide_approvals(&self) {
        loop {
            let pending: Vec<Approval> = self.clients.list("/v1/approvals?status=pending").await.unwrap_or_default();
            let decide = async |approval: &Approval| {
                let decision = if self.job(&approval.arguments).leave == Leave::Denied { "deny" } else { "once" };
                self.clients.post(&format!("/v1/approvals/{}", approval.id), json!({"decision": decision})).await
            };
            // What fails is still pending in the next round.
            join_all(pending.iter().map(decide)).await;
            sleep(ROUND).await;
        }
    }

    /// `tools_resume_at` gives the end of the latest pause of a `tools` replica.
    pub(crate) async fn resolve_effects(&self, tools_resume_at: impl Fn() -> Instant) {
        let mut first_seen = HashMap::new();
        loop {
            let unknown: Vec<Effect> = self.clients.list("/v1/effects?status=unknown").await.unwrap_or_default();
            // One at a time, so that each verdict is sent as soon as its file has been read.
            for effect in unknown {
                let seen_at = *first_seen.entry((effect.id.clone(), effect.attempt)).or_insert_with(Instant::now);
                let is_settled = seen_at.max(tools_resume_at()).elapsed() > SETTLING;
                let job = self.job(&effect.arguments);
                let step = job.step_of(&effect.arguments).expect("every call is a step of its job");
                let resolution = match job.effects(self.root)[step] {
                    0 if is_settled => Resolution::Retry,
                    0 => continue,
                    _ => Resolution::Happened,
                };
                let _ =
                    self.clients.post(&format!("/v1/effects/{}", effect.id), json!({"resolution": resolution})).await;
            }
            sleep(ROUND).await;
        }
    }

    fn job(&self, arguments: &Value) -> &Job {
        arguments["path"].as_str().and_then(|path| Job::named(self.jobs, path)).expect("every call edits a job's file")
    }
}
