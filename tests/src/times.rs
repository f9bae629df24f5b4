//! What the measuring examples print.

use std::time::Duration;

pub fn report_times(label: &str, mut times: Vec<Duration>) {
    times.sort();
    println!("{label}: median {:.2?}, worst {:.2?} of {}", times[times.len() / 2], times[times.len() - 1], times.len());
}
