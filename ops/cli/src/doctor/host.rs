//! The disk and the clock.

use std::time::{Duration, SystemTime};

use kit::config::Config;

use super::{Finding, Status};
use crate::data_dir::DataDir;

/// Under this many times the reserve, refusals are not far off.
const WARNING_FACTOR: u64 = 4;

pub(super) fn check(config: &Config, data: &DataDir) -> [Finding; 2] {
    [disk(config, data), clock(data)]
}

fn disk(config: &Config, data: &DataDir) -> Finding {
    let reserve = u64::from(config.limits.min_free_disk_megabytes);
    let nearest = data.root().ancestors().find(|folder| folder.exists()).unwrap_or(data.root());
    let free = match kit::files::free_megabytes(nearest) {
        Ok(free) => free,
        Err(error) => {
            return Finding::new("disk", Status::Failed, error.to_string())
                .remedy("Name another directory with --data.");
        }
    };
    let finding =
        |status, outcome| Finding::new("disk", status, format!("{free} MiB free in {}{outcome}", nearest.display()));
    let remedy = "Make room, or set a retention policy so that old sessions are erased.";
    if free < reserve {
        finding(Status::Failed, ", so new tasks are refused".into()).remedy(remedy)
    } else if free < WARNING_FACTOR * reserve {
        finding(Status::Warning, format!("; under {reserve}, new tasks are refused")).remedy(remedy)
    } else {
        finding(Status::Ok, String::new())
    }
}

/// It asks no time server: the evidence is what this host has written.
fn clock(data: &DataDir) -> Finding {
    let written = std::fs::read_dir(data.stores()).into_iter().flatten().flatten();
    let latest = written.filter_map(|file| file.metadata().ok()?.modified().ok()).max();
    match latest
        .and_then(|latest| latest.duration_since(SystemTime::now()).ok())
        .filter(|by| *by > Duration::from_secs(5))
    {
        Some(by) => Finding::new(
            "clock",
            Status::Failed,
            format!("it is {} s behind the stores' latest write", by.as_secs()),
        )
        .remedy("Set it, and keep it set with `timedatectl set-ntp true`. Expiries, schedules and receipts go by it."),
        None => {
            Finding::new("clock", Status::Ok, format!("{}, and no store is ahead of it", schemas::Timestamp::now()))
        }
    }
}
