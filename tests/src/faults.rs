//! Fail points that are armed for one service, and what a test checks once a fault is over.

use std::{fmt::Display, fs, panic::AssertUnwindSafe, path::PathBuf};

use bus::raw::{self, jetstream};
use futures::{FutureExt, StreamExt, stream};
use kit::{credentials::Secret, fail_point::Trigger};
use schemas::{OrgId, ServiceName, subject, task::Task};
use serde_json::Value;

use crate::{Export, Installation, eventually, until};

/// A fail point that has been armed.
pub struct Armed(PathBuf);

impl Armed {
    pub async fn fired(&self) {
        until(&format!("the fail point {}", self.0.display()), || !self.0.exists()).await;
    }

    /// What is left of the trigger, or `None` once it has fired.
    pub fn trigger(&self) -> Option<Trigger> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }
}

impl Installation {
    pub fn arm_in(&self, service: ServiceName, fail_point: &str, trigger: Trigger) -> Armed {
        let (draft, file) = (self.home().join("trigger"), self.fail_points().join(format!("{service}@{fail_point}")));
        fs::write(&draft, serde_json::to_vec(&trigger).expect("plain data")).expect("the home is writable");
        fs::rename(draft, &file).expect("the home is writable");
        Armed(file)
    }

    /// Waits until every queued message has been acknowledged, so that no redelivery is still to come.
    pub async fn queues_are_empty(&self) {
        let password = Secret::from(self.credentials(ServiceName::Session).bus.password);
        let options = raw::ConnectOptions::with_user_and_password("session".into(), password.expose().into());
        let broker = self.jetstream(options.custom_inbox_prefix(subject::inbox(ServiceName::Session))).await;
        for queue in [subject::tasks_stream(&OrgId::default()), subject::INPUTS_STREAM.into()] {
            let is_empty = async || {
                let consumer: jetstream::consumer::PullConsumer =
                    broker.get_consumer_from_stream("session", &queue).await.ok()?;
                let info = consumer.cached_info();
                (info.num_pending == 0 && info.num_ack_pending == 0).then_some(())
            };
            eventually(&format!("{queue} to be empty"), is_empty).await;
        }
    }

    /// Waits for the result that a bus client would read.
    pub async fn stored_result(&self, task: &Task) -> Task {
        let (broker, org) = (self.jetstream(self.nats_options()).await, OrgId::default());
        let stored = async || {
            let results = broker.get_stream_no_info(subject::results_stream(&org)).await.ok()?;
            results.get_last_raw_message_by_subject(&subject::result(&org, &task.id)).await.ok()
        };
        serde_json::from_slice(&eventually("a stored result", stored).await.payload).expect("a task in JSON")
    }

    async fn jetstream(&self, options: raw::ConnectOptions) -> jetstream::Context {
        let client = options.retry_on_initial_connect().connect(&self.endpoint().nats.url).await;
        jetstream::new(client.expect("the address is valid"))
    }
}

impl Export {
    /// The payloads of one kind of receipt about a task's calls, in order.
    pub fn about(&self, task: &Task, kind: &str) -> Vec<Value> {
        let payloads = self.lines().into_iter().map(|mut line| line["payload"].take());
        payloads.filter(|payload| payload["task"] == task.id.as_str() && payload["kind"] == kind).collect()
    }
}

/// Checks every case, several at a time, since recovery is mostly waiting. Then names all that failed.
/// `CHANCERY_CASE` keeps only those whose name holds its text.
pub async fn side_by_side<Case: Display>(cases: impl IntoIterator<Item = Case>, check: impl AsyncFn(&Case)) {
    const AT_ONCE: usize = 6;
    let wanted = std::env::var("CHANCERY_CASE").unwrap_or_default();
    let cases: Vec<_> = cases.into_iter().filter(|case| case.to_string().contains(&wanted)).collect();
    let attempts = stream::iter(&cases).map(async |case| {
        let failed = AssertUnwindSafe(check(case)).catch_unwind().await.is_err();
        println!("{} {case}", if failed { "FAILED" } else { "ok" });
        failed.then(|| case.to_string())
    });
    let failed: Vec<_> = attempts.buffer_unordered(AT_ONCE).filter_map(std::future::ready).collect().await;
    assert!(failed.is_empty(), "{} of {} cases failed: {failed:#?}", failed.len(), cases.len());
}
