//! This process's metrics. Counts stay in memory, gauges are read when someone asks, and only a scrape uses the bus.

mod gauges;
mod scrape;
mod tally;
mod text;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use gauges::{on_scrape, sample, watch_outbox, watch_store, watch_waiting};
use schemas::catalogue::metrics::{Counter, Histogram};
pub use scrape::{answer_scrapes, gather, read};
pub use text::{CONTENT_TYPE, render};

use self::tally::Tally;

static TALLY: Mutex<Tally> = Mutex::new(Tally::new());

fn tally() -> MutexGuard<'static, Tally> {
    TALLY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn count<const N: usize>(counter: Counter<N>, labels: [&str; N]) {
    add(counter, labels, 1.0);
}

pub fn add<const N: usize>(counter: Counter<N>, labels: [&str; N], amount: f64) {
    tally().record(&counter, &labels, amount);
}

pub fn observe<const N: usize>(histogram: Histogram<N>, labels: [&str; N], time: Duration) {
    tally().record(&histogram, &labels, time.as_secs_f64());
}
