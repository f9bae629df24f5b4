//! A client that outlasts a cluster's faults, as one behind a load balancer would.

use std::time::Duration;

use schemas::task::{Task, TaskStatus};
use serde_json::json;

use crate::{Cluster, ModelRequest, Reply, call, eventually, say};

/// After this, the other gateway is tried.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// A script that takes its prompt for a file's name, and writes that name into it. It passes through every service.
pub fn write_own_name(request: &ModelRequest) -> Reply {
    // While `memory` is away, a notice follows the prompt.
    let prompt = request.prompt();
    let name = prompt.lines().next().unwrap_or_default();
    match request.tool_results().last() {
        Some(result) => say(result),
        None => call("fs_write", json!({"path": name, "content": name})),
    }
}

impl Cluster {
    /// Runs one task of [`write_own_name`] to its end, and requires its file. The name is its idempotency key too.
    /// `turn` picks the gateway to begin with.
    pub async fn write(&self, name: &str, mut turn: usize) {
        let attempt = async || {
            let url = format!("{}/v1/tasks?wait=1", self.gateway_url(["gateway-1", "gateway-2"][turn % 2]));
            let request = self.client.post(url).bearer_auth(&self.endpoint().token).timeout(ANSWER_TIME);
            let request = request.header("idempotency-key", name).json(&json!({"prompt": name}));
            match async { request.send().await?.error_for_status()?.json::<Task>().await }.await {
                Ok(task) => Some(task).filter(|task| task.status.has_ended()),
                Err(error) => {
                    assert!(error.status().is_none_or(|status| status == 503), "{name}: {error}");
                    turn += 1;
                    None
                }
            }
        };
        let task = eventually(&format!("the task {name} to end"), attempt).await;
        assert_eq!(task.status, TaskStatus::Completed, "{task:?}");
        assert_eq!(std::fs::read_to_string(self.root().join(name)).ok().as_deref(), Some(name), "{task:?}");
    }
}
