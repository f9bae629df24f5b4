//! How many tasks ended when, and how soon. It is counted from their rows, so no repeat or replica counts one twice.

use std::collections::BTreeMap;

use kit::{params, sql, sql::Param};
use schemas::{
    Problem, Timestamp,
    task::{Task, TaskStatus},
    timeline::{Activity, ActivityBucket, Endings, Span},
};

use super::OrgStore;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const LATENCY_BITS: u32 = 4;

const SUMS: &str = "SELECT start / $1 * $1 AS start, status, latency, CAST(sum(tasks) AS BIGINT) AS tasks FROM (SELECT";
/// What starts a group, and how they are grouped: both in the order of `tasks_by_ending`.
const BY_HOUR: [&str; 2] = ["ended_hour", "GROUP BY ended_hour, status, latency"];
const BY_MINUTE: [&str; 2] = ["ended_minute", "GROUP BY ended_hour, status, latency, ended_minute"];
const ENDED: &str = "AS start, status, latency, count(*) AS tasks FROM tasks WHERE org = ? AND ended_hour >= ?";
const UNFINISHED: &str = "
SELECT status, count(*) AS tasks FROM tasks
WHERE org = $1 AND status IN ('queued', 'running', 'awaiting_approval', 'needs_review')";

/// The columns `ended_hour`, `ended_minute` and `latency`, all in milliseconds.
pub(super) fn ending_columns(task: &Task) -> Vec<Param> {
    let start_of = |period| task.ended_at.map(|at| at.millis() / period * period);
    let answered_at = task.ended_at.filter(|_| task.status == TaskStatus::Completed);
    let latency = answered_at.map(|at| rounded(at.since(task.created_at).as_millis().try_into().unwrap_or(0)));
    params![start_of(HOUR), start_of(MINUTE), latency]
}

/// To within a sixteenth, so that any number of tasks have few latencies between them.
fn rounded(millis: u64) -> u64 {
    let step = 1 << (u64::BITS - millis.leading_zeros()).saturating_sub(LATENCY_BITS);
    (millis + step / 2) / step * step
}

#[derive(Default)]
struct Tally {
    counts: Endings,
    latencies: BTreeMap<u64, u64>,
}

impl Tally {
    fn add(&mut self, status: TaskStatus, latency: Option<u64>, tasks: u64) {
        match status {
            TaskStatus::Completed => self.counts.completed += tasks,
            TaskStatus::Cancelled => self.counts.cancelled += tasks,
            _ => self.counts.failed += tasks,
        }
        if let Some(latency) = latency {
            *self.latencies.entry(latency).or_default() += tasks;
        }
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.counts.completed * percent).div_ceil(100), 0);
        self.latencies.iter().find_map(|(&latency, tasks)| {
            seen += tasks;
            (seen >= rank).then_some(latency)
        })
    }

    fn endings(&self) -> Endings {
        Endings { p50_ms: self.percentile(50), p95_ms: self.percentile(95), ..self.counts }
    }
}

impl OrgStore<'_> {
    pub(crate) async fn activity(self, span: Span, now: Timestamp) -> Result<Activity, Problem> {
        let (database, starts, length) = (&self.store.database, span.starts(now), span.bucket_millis());
        let [start, grouping] = if length % HOUR == 0 { BY_HOUR } else { BY_MINUTE };
        let ended =
            sql!(SUMS, length).and(start, params![]).and(ENDED, params![self.org, starts[0].millis() / HOUR * HOUR]);
        let select = self.visible(ended).and(grouping, params![]).and(") AS parts GROUP BY 1, 2, 3", params![]);
        let groups = database.fetch_all(select).await?;
        let mut buckets: BTreeMap<_, _> = starts.into_iter().map(|start| (start, Tally::default())).collect();
        let mut total = Tally::default();
        for group in groups {
            let Some(bucket) = buckets.get_mut(&group.time("start")?) else { continue };
            let (status, tasks) = (group.parse("status")?, group.integer("tasks")?);
            let latency = group.optional("latency", kit::sql::Row::integer)?;
            bucket.add(status, latency, tasks);
            total.add(status, latency, tasks);
        }
        let buckets = buckets.iter().map(|(&start, tally)| ActivityBucket { start, ended: tally.endings() }).collect();
        let mut activity = Activity { span, buckets, total: total.endings(), ..Activity::default() };
        for group in
            database.fetch_all(self.visible(sql!(UNFINISHED, self.org)).and("GROUP BY status", params![])).await?
        {
            let tasks: u64 = group.integer("tasks")?;
            match group.parse("status")? {
                TaskStatus::Queued => activity.queued += tasks,
                TaskStatus::Running => activity.running += tasks,
                _ => activity.waiting += tasks,
            }
        }
        Ok(activity)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn percentiles_are_within_a_sixteenth_of_the_exact_ones(mut latencies in vec(0..10_000_000_u64, 1..200)) {
            let mut tally = Tally::default();
            tally.add(TaskStatus::Failed, None, 1000);
            latencies.iter().for_each(|&latency| tally.add(TaskStatus::Completed, Some(rounded(latency)), 1));
            latencies.sort_unstable();
            for (percent, found) in [(50, tally.endings().p50_ms), (95, tally.endings().p95_ms)] {
                let exact = latencies[(latencies.len() * percent).div_ceil(100) - 1];
                prop_assert!(found.unwrap().abs_diff(exact) * 16 <= exact);
            }
        }
    }
}
