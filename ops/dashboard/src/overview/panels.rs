//! The headline figures, each over its chart.

use std::borrow::Borrow;

use schemas::{
    Problem, Timestamp,
    llm::{Spend, SpendBucket, Tally},
    money::Money,
    timeline::{Activity, Endings},
};

use super::{
    chart::{Axis, Chart, Period, Series, Shape},
    scale::Unit,
};
use crate::show::count;

const NO_FIGURE: &str = "–";

pub(super) struct Panel {
    pub(super) id: &'static str,
    pub(super) name: &'static str,
    pub(super) content: Result<Content, Problem>,
}

pub(super) struct Content {
    pub(super) figure: String,
    /// What the figure counts.
    pub(super) unit: &'static str,
    pub(super) detail: String,
    pub(super) chart: Chart,
}

pub(super) fn all(activity: &Result<Activity, Problem>, spend: &Result<Spend, Problem>) -> [Panel; 4] {
    let (activity, spend) = (activity.as_ref(), spend.as_ref());
    let panel = |id, name, content: Result<_, &Problem>| Panel { id, name, content: content.map_err(Clone::clone) };
    [
        panel("tasks", "Tasks", activity.map(tasks)),
        panel("latency", "Latency", activity.map(latency)),
        panel("errors", "Errors", activity.map(|activity| errors(activity, spend))),
        panel("spend", "Spend", spend.map(cost)),
    ]
}

/// A period in which nothing was counted has no values.
fn counted(start: Timestamp, counts: &[u64]) -> Period {
    let counts = if counts.iter().all(|&count| count == 0) { &[] } else { counts };
    Period { start, values: counts.iter().map(|&count| count as f64).collect(), note: None }
}

fn bars(title: &'static str, series: &'static [Series], periods: Vec<Period>, when_empty: &'static str) -> Chart {
    Chart { title, shape: Shape::StackedBars, axis: Axis::Ages, unit: Unit::Count, series, periods, when_empty }
}

pub(crate) fn calls(number: impl Borrow<u64>) -> String {
    let number = *number.borrow();
    format!("{} model call{}", count(number), if number == 1 { "" } else { "s" })
}

fn tasks(activity: &Activity) -> Content {
    let series = &[
        Series { name: "Completed", tone: "busy" },
        Series { name: "Failed", tone: "bad" },
        Series { name: "Cancelled", tone: "plain" },
    ];
    let periods = activity.buckets.iter().map(|bucket| {
        let Endings { completed, failed, cancelled, .. } = bucket.ended;
        counted(bucket.start, &[completed, failed, cancelled])
    });
    let [running, queued, waiting] = [activity.running, activity.queued, activity.waiting].map(count);
    Content {
        figure: count(activity.total.count()),
        unit: "ended",
        detail: format!("Now: {running} running, {queued} queued, {waiting} waiting for a person"),
        chart: bars("Tasks by how they ended", series, periods.collect(), "No task ended in this time"),
    }
}

fn latency(activity: &Activity) -> Content {
    let periods = activity.buckets.iter().map(|bucket| {
        let values = [bucket.ended.p95_ms, bucket.ended.p50_ms].into_iter().flatten().map(|millis| millis as f64);
        Period { start: bucket.start, values: values.collect(), note: None }
    });
    let [median, p95] = [activity.total.p50_ms, activity.total.p95_ms].map(|ms| Some(Unit::Millis.in_full(ms? as f64)));
    Content {
        figure: median.unwrap_or_else(|| NO_FIGURE.into()),
        unit: "median",
        detail: p95.map_or_else(|| "From submission to answer".into(), |p95| format!("95% were answered within {p95}")),
        chart: Chart {
            title: "Time from submission to answer",
            shape: Shape::Lines,
            axis: Axis::Ages,
            unit: Unit::Millis,
            series: &[
                Series { name: "95th percentile", tone: "chart-second" },
                Series { name: "Median", tone: "busy" },
            ],
            periods: periods.collect(),
            when_empty: "No task completed in this time",
        },
    }
}

fn errors(activity: &Activity, spend: Result<&Spend, &Problem>) -> Content {
    const SERIES: &[Series] =
        &[Series { name: "Tasks", tone: "bad" }, Series { name: "Model calls", tone: "chart-amber" }];
    let series = if spend.is_ok() { SERIES } else { &SERIES[..1] };
    let periods = activity.buckets.iter().map(|bucket| {
        let calls = spend.ok().and_then(|spend| spend.buckets.iter().find(|calls| calls.start == bucket.start));
        let counts = [bucket.ended.failed, calls.map_or(0, |calls| calls.tally.failed_calls)];
        counted(bucket.start, &counts[..series.len()])
    });
    let (failed, ended) = (activity.total.failed, activity.total.count());
    let figure = match 100.0 * failed as f64 / ended as f64 {
        _ if ended == 0 => NO_FIGURE.into(),
        0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        share => format!("{share:.1}%"),
    };
    let tasks = format!("{} of {} tasks", count(failed), count(ended));
    let detail = match spend {
        Ok(Spend { total, .. }) => {
            format!("{tasks} and {} of {} failed", count(total.failed_calls), calls(total.calls))
        }
        Err(problem) => format!("{tasks} failed. Model calls are left out: {}", problem.detail),
    };
    let chart = bars("Failures", series, periods.collect(), "Nothing failed in this time");
    Content { figure, unit: "of tasks", detail, chart }
}

fn cost(spend: &Spend) -> Content {
    let total = spend.total;
    let has_cost = total.known_cost > Money::ZERO;
    let is_estimate = spend.models.iter().any(|by| by.tally.estimated_calls > 0 && by.tally.known_cost > Money::ZERO);
    let (figure, unit) = match (total.unpriced_calls, Unit::Dollars.in_full(total.known_cost.dollars())) {
        (0, known) => (known, if is_estimate { "partly estimated" } else { "" }),
        (_, known) if has_cost => (known, "and more"),
        _ => ("Unknown".into(), ""),
    };
    let unpriced = spend.models.iter().filter(|model| model.tally.unpriced_calls > 0).map(|model| model.model.as_str());
    let detail = match unpriced.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => {
            format!("{}, {} tokens", calls(total.calls), count(total.input_tokens + total.output_tokens))
        }
        names => format!("{} had no price: set one for {names} in the configuration", calls(total.unpriced_calls)),
    };
    Content { figure, unit, detail, chart: spending(&spend.buckets) }
}

pub(crate) fn spending(buckets: &[SpendBucket]) -> Chart {
    if buckets.iter().any(|bucket| bucket.tally.known_cost > Money::ZERO) { dollars(buckets) } else { tokens(buckets) }
}

fn dollars(buckets: &[SpendBucket]) -> Chart {
    let periods = buckets.iter().map(|bucket| {
        let Tally { known_cost, unpriced_calls, .. } = bucket.tally;
        let is_known = known_cost > Money::ZERO || (bucket.tally.calls > 0 && unpriced_calls == 0);
        Period {
            start: bucket.start,
            values: is_known.then(|| known_cost.dollars()).into_iter().collect(),
            note: (unpriced_calls > 0).then(|| format!("{} at an unknown price", calls(unpriced_calls))),
        }
    });
    let series = &[Series { name: "Cost", tone: "chart-second" }];
    Chart { unit: Unit::Dollars, ..bars("Cost in US dollars", series, periods.collect(), "") }
}

/// For models that are free or have no price.
fn tokens(buckets: &[SpendBucket]) -> Chart {
    let series =
        &[Series { name: "Input tokens", tone: "chart-second" }, Series { name: "Output tokens", tone: "busy" }];
    let periods = buckets.iter().map(|at| counted(at.start, &[at.tally.input_tokens, at.tally.output_tokens]));
    bars("Tokens used", series, periods.collect(), "No tokens were used in this time")
}
