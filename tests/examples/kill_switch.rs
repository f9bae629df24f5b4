//! Measures how long a kill switch takes to stop running work on a cluster.

use std::time::Instant;

use chancery_tests::{Gate, Installation, ModelRequest, Reply, call, report_times, until};
use futures::future::join_all;
use schemas::containment::KillSwitch;
use serde_json::json;

const ROUNDS: usize = 10;
/// Of streaming replies, and of commands.
const EACH: usize = 4;

#[tokio::main]
async fn main() {
    let endless = Reply::stream().text("On and on").hold(&Gate::new());
    let script = move |request: &ModelRequest| match request.prompt().strip_prefix("Sleep ") {
        Some(mark) => call("shell", json!({"command": format!("touch {mark}; sleep 999")})),
        None => endless.clone(),
    };
    let cluster = Installation::builder().script(script).allow("shell").cluster().await;
    let (mut returned, mut ended) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (mut tasks, asked) = (Vec::new(), cluster.model.requests().len());
        for mark in (0..EACH).map(|number| format!("{round}-{number}")) {
            tasks.extend([cluster.submit("Ramble").await, cluster.submit(&format!("Sleep {mark}")).await]);
            until("the command to begin", || cluster.root().join(&mark).exists()).await;
        }
        until("every reply to stream", || cluster.model.requests().len() >= asked + tasks.len()).await;
        let began = Instant::now();
        let switch = cluster.post("/v1/kill-switches", json!({"scope": "org", "reason": "A drill"})).await;
        returned.push(began.elapsed());
        let paths = tasks.iter().map(|task| format!("/v1/tasks/{}?wait=30", task.id));
        for task in join_all(paths.map(async |path| cluster.get(&path).await.ok())).await {
            assert_eq!(task["error"]["code"], "halted");
        }
        ended.push(began.elapsed());
        cluster.delete(&format!("/v1/kill-switches/{}", switch.parse::<KillSwitch>().id)).await.ok();
    }
    report_times("until the request returns", returned);
    report_times("until every task has failed", ended);
}
