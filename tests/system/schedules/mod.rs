//! Schedules, triggers, deliveries and the inbox.

mod clock;
mod crashes;
mod deliveries;
mod hooks;
mod mail;
mod rights;
mod surfaces;
mod watches;

use std::time::Duration;

use chancery_tests::{Account, Builder, Installation, ModelRequest, Reply, eventually, say, status};
use schemas::{
    Timestamp,
    inbox::{Notice, NoticeKind},
    schedules::{Run, RunStatus, Schedule, ScheduleStatus},
};
use serde_json::{Value, json};

use crate::governance::follow;

/// A time that no test reaches.
const NEVER: &str = "2999-01-01 00:00";

/// As [`follow`], but it fails on `Fail`, and answers `Say` with the rest of that line alone.
fn script(request: &ModelRequest) -> Reply {
    match request.prompt().lines().next().unwrap_or_default() {
        "Fail" => status(400, r#"{"error":{"message":"no such model"}}"#),
        line => line.strip_prefix("Say ").map_or_else(|| follow(request), say),
    }
}

fn installation() -> Builder {
    Installation::builder().script(script).toml("web.allow = ['127.0.0.1']")
}

fn soon(millis: u64) -> Timestamp {
    Timestamp::now() + Duration::from_millis(millis)
}

pub(crate) async fn add(account: &Account, fields: Value) -> Schedule {
    account.post("/v1/schedules", fields).await.parse()
}

fn path(schedule: &Schedule, rest: &str) -> String {
    format!("/v1/schedules/{}{rest}", schedule.id)
}

async fn reread(account: &Account, schedule: &Schedule) -> Schedule {
    account.get(&path(schedule, "")).await.parse()
}

/// Oldest first.
async fn runs(account: &Account, schedule: &Schedule) -> Vec<Run> {
    account.items(&path(schedule, "/runs")).await.into_iter().rev().collect()
}

/// Waits until it has exactly `N` runs, which have all ended.
pub(crate) async fn ended<const N: usize>(account: &Account, schedule: &Schedule) -> [Run; N] {
    let probe = async || {
        Some(runs(account, schedule).await)
            .filter(|runs| runs.iter().all(|run| run.status.has_ended()))?
            .try_into()
            .ok()
    };
    eventually(&format!("{N} runs to end"), probe).await
}

async fn start_run(account: &Account, schedule: &Schedule) -> Run {
    account.post(&path(schedule, "/runs"), json!({})).await.parse()
}

/// Waits until it has ended or needs a person.
async fn settled(account: &Account, run: &Run) -> Run {
    let probe = async || {
        Some(account.get(&format!("/v1/runs/{}", run.id)).await.parse::<Run>())
            .filter(|run| run.status >= RunStatus::Parked)
    };
    eventually("the run to settle", probe).await
}

pub(crate) async fn run_now(account: &Account, schedule: &Schedule) -> Run {
    settled(account, &start_run(account, schedule).await).await
}

async fn notices(account: &Account, kind: NoticeKind) -> Vec<Notice> {
    account.items::<Notice>("/v1/inbox").await.into_iter().filter(|notice| notice.kind == kind).collect()
}

fn output(run: &Run) -> &str {
    run.output.as_deref().unwrap_or_else(|| panic!("{run:#?}"))
}

/// Waits for a watch's first look after this moment.
async fn looked(account: &Account, schedule: &Schedule) -> Schedule {
    // One that ends now may have begun before.
    let mut now = reread(account, schedule).await;
    for _ in 0..2 {
        let before = now.last_looked_at;
        now = eventually("a look", async || {
            Some(reread(account, schedule).await).filter(|it| it.last_looked_at != before)
        })
        .await;
    }
    now
}
