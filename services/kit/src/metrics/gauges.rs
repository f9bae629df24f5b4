//! Figures that are read afresh for each scrape.

use std::{
    fs,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use bus::Bus;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use schemas::{
    Problem, ServiceName, Timestamp,
    catalogue::{
        metrics::{BUS_UP, CPU, Gauge, LONGEST_WAIT, MEMORY, Metric, OUTBOX_DUE, STARTED, STORE_UP, WAITING},
        readings::Sample,
    },
};
use tokio::time::timeout;

use super::tally::bounded;
use crate::{
    sql,
    sql::{Database, Row, Statement},
};

pub(super) const READING_TIME: Duration = Duration::from_secs(1);
/// Within the time for a reading, so that a silent store is reported and not left out.
const STORE_TIME: Duration = Duration::from_millis(900);

type Reader = Box<dyn Fn() -> BoxFuture<'static, Result<Vec<Sample>, Problem>> + Send>;

static READERS: Mutex<Vec<Reader>> = Mutex::new(Vec::new());

/// Adds what `read` finds to every scrape. If it fails or takes over a second, that scrape goes without.
pub fn on_scrape<S: Clone + Send + 'static, F>(state: &S, read: impl Fn(S) -> F + Send + 'static)
where
    F: Future<Output = Result<Vec<Sample>, Problem>> + Send + 'static,
{
    let state = state.clone();
    READERS.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(move || read(state.clone()).boxed()));
}

pub fn sample<const N: usize>(gauge: Gauge<N>, labels: [&str; N], value: f64) -> Sample {
    reading(&gauge, &labels, value)
}

fn reading(metric: &Metric, labels: &[&str], value: f64) -> Sample {
    Sample { metric: metric.name.into(), labels: bounded(metric, labels), value, buckets: Vec::new() }
}

pub(super) async fn read_all() -> Vec<Sample> {
    let reads: Vec<_> = READERS.lock().unwrap_or_else(PoisonError::into_inner).iter().map(|read| read()).collect();
    let mut samples = Vec::new();
    for found in join_all(reads.into_iter().map(|read| timeout(READING_TIME, read))).await {
        match found.unwrap_or_else(|late| Err(Problem::unavailable(late.to_string()))) {
            Ok(found) => samples.extend(found),
            Err(problem) => tracing::debug!(%problem, "a gauge could not be read"),
        }
    }
    samples
}

/// Reports one kind of matter that waits for a person, in every organisation. `select` is given the time, and finds
/// one row: their count as `waiting`, and when the first began as `oldest`.
pub fn watch_waiting(database: &Database, kind: &'static str, select: fn(Timestamp) -> Statement) {
    on_scrape(database, move |database| async move {
        let now = Timestamp::now();
        let row = only_row(&database, select(now)).await?;
        let age = row.optional("oldest", Row::time)?.map(|oldest| now.since(oldest)).unwrap_or_default();
        Ok(vec![
            sample(WAITING, [kind], row.integer::<u32>("waiting")?.into()),
            sample(LONGEST_WAIT, [kind], age.as_secs_f64()),
        ])
    });
}

pub fn watch_outbox(database: &Database, service: ServiceName) {
    on_scrape(database, move |database| async move {
        let select = sql!("SELECT COUNT(*) AS due FROM outbox WHERE due_at <= $1", Timestamp::now());
        let due = only_row(&database, select).await?.integer::<u32>("due")?;
        Ok(vec![sample(OUTBOX_DUE, [service.into()], due.into())])
    });
}

pub fn watch_store(database: &Database) {
    on_scrape(database, |database| async move {
        let answer = timeout(STORE_TIME, only_row(&database, sql!("SELECT 1"))).await;
        Ok(vec![sample(STORE_UP, [], matches!(answer, Ok(Ok(_))).into())])
    });
}

async fn only_row(database: &Database, select: Statement) -> Result<Row, Problem> {
    database.fetch_optional(select).await?.ok_or_else(|| Problem::internal("a count has no row"))
}

pub(super) fn watch_process(bus: &Bus) {
    let started = Timestamp::now().millis() as f64 / 1e3;
    on_scrape(bus, move |bus| async move {
        let usage = getrusage(UsageWho::RUSAGE_SELF).map_err(Problem::internal)?;
        let always = [
            sample(BUS_UP, [], bus.is_connected().into()),
            sample(STARTED, [env!("CARGO_PKG_VERSION")], started),
            reading(&CPU, &[], (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6),
        ];
        Ok(always.into_iter().chain(resident_bytes().map(|bytes| sample(MEMORY, [], bytes))).collect())
    });
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0)
}
