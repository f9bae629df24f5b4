//! Measures how late 10,000 schedules fire: spread over a minute, and all at one instant.

use std::{collections::HashMap, time::Duration};

use chancery_tests::{Installation, say};
use futures::{StreamExt as _, stream};
use kit::sql;
use schemas::{ServiceName, Timestamp, schedules::Run};
use serde_json::json;

const SCHEDULES: u64 = 10_000;

#[tokio::main]
async fn main() {
    for (label, spread) in [("over a minute", Duration::from_secs(60)), ("at one instant", Duration::ZERO)] {
        let chancery =
            Installation::builder().script(|_| say("Done")).toml("limits.tasks_per_minute = 1000000").start().await;
        let start = Timestamp::now() + Duration::from_secs(60);
        let add = async |number: u64| {
            let at = start + spread.mul_f64(number as f64 / SCHEDULES as f64);
            chancery.post("/v1/schedules", json!({"prompt": "Report", "at": at})).await.ok();
        };
        stream::iter(0..SCHEDULES).map(add).buffer_unordered(32).count().await;
        assert!(Timestamp::now() < start, "they were not all made in time");
        tokio::time::sleep((start + spread).since(Timestamp::now()) + Duration::from_secs(5)).await;
        let store = chancery.store(ServiceName::Scheduler).await;
        let ended = async || {
            store.fetch_all(sql!("SELECT id FROM runs WHERE status = 'completed'")).await.expect("runs").len() as u64
        };
        while ended().await < SCHEDULES {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        let tasks = chancery
            .store(ServiceName::Session)
            .await
            .fetch_all(sql!("SELECT id, created_at FROM tasks"))
            .await
            .expect("tasks");
        let stored: HashMap<_, _> =
            tasks.iter().map(|row| (row.text("id").expect("an id"), row.time("created_at").expect("a time"))).collect();
        let rows = store.fetch_all(sql!("SELECT record FROM runs")).await.expect("runs");
        let run = |row: &kit::sql::Row| {
            serde_json::from_value(row.json::<serde_json::Value>("record").expect("JSON")["run"].take()).expect("a run")
        };
        let runs: Vec<Run> = rows.iter().map(run).collect();
        assert_eq!([runs.len(), stored.len()], [SCHEDULES as usize; 2]);
        report(&format!("{label}, fired"), runs.iter().map(|run| run.fired_at.since(run.due_at)).collect());
        report(
            &format!("{label}, task made"),
            runs.iter().map(|run| stored[run.task_id.as_str()].since(run.due_at)).collect(),
        );
    }
}

fn report(label: &str, mut lateness: Vec<Duration>) {
    lateness.sort();
    let at = |share: usize| lateness[(lateness.len() - 1) * share / 100];
    println!("{label}: median {:.0?}, p99 {:.0?}, worst {:.0?} late", at(50), at(99), at(100));
}
