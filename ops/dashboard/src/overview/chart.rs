//! Charts over time, as SVG that needs no script. Widths are percentages and heights are pixels, so a chart fills
//! any box while its text keeps its size.

use std::time::Duration;

use askama::{Template, filters::HtmlSafe};
use schemas::Timestamp;

use super::scale::{self, Unit};

const HEIGHT: f64 = 132.0;
/// One failure among thousands of tasks still shows.
const THINNEST_BAR: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    StackedBars,
    Lines,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Axis {
    /// The last period is the present one.
    Ages,
    /// Each period is a day.
    Dates,
}

pub(crate) struct Series {
    pub(crate) name: &'static str,
    /// A class that sets `--tone`.
    pub(crate) tone: &'static str,
}

/// One of a chart's equal periods.
pub(crate) struct Period {
    pub(crate) start: Timestamp,
    /// One for each series, or none if nothing was measured.
    pub(crate) values: Vec<f64>,
    /// What the values leave out.
    pub(crate) note: Option<String>,
}

/// The periods come oldest first.
#[derive(Template)]
#[template(path = "overview/chart.html")]
pub(crate) struct Chart {
    pub(crate) title: &'static str,
    pub(crate) shape: Shape,
    pub(crate) axis: Axis,
    pub(crate) unit: Unit,
    pub(crate) series: &'static [Series],
    pub(crate) periods: Vec<Period>,
    /// Stands in for the marks when there are none.
    pub(crate) when_empty: &'static str,
}

impl HtmlSafe for Chart {}

/// Where the values fall.
struct Plot<'a> {
    chart: &'a Chart,
    ticks: Vec<(f64, String)>,
    /// A period's width.
    slot: f64,
}

struct Mark {
    tone: &'static str,
    middle: f64,
    top: f64,
    height: f64,
}

/// A period in words, for its tooltip and its row of the table.
struct Reading<'a> {
    left: f64,
    when: String,
    values: Vec<(&'a Series, String)>,
    note: Option<&'a str>,
}

impl Chart {
    fn plot(&self) -> Plot<'_> {
        let reach = |period: &Period| match self.shape {
            Shape::StackedBars => period.values.iter().sum(),
            Shape::Lines => period.values.iter().copied().fold(0.0, f64::max),
        };
        let peak = self.periods.iter().map(reach).fold(0.0, f64::max);
        Plot { chart: self, ticks: self.unit.ticks(peak), slot: 100.0 / self.periods.len().max(1) as f64 }
    }

    fn period_length(&self) -> Duration {
        match self.periods.as_slice() {
            [first, second, ..] => second.start.since(first.start),
            _ => Duration::ZERO,
        }
    }

    /// The time axis's labels, each with its share of the way along.
    fn times(&self) -> Vec<(f64, String)> {
        let count = self.periods.len();
        if self.axis == Axis::Ages {
            return scale::ages(self.period_length() * count as u32);
        }
        let labelled = self.periods.iter().enumerate().step_by(count.div_ceil(scale::INTERVALS as usize).max(1));
        labelled.map(|(index, day)| ((index as f64 + 0.5) / count as f64, utc(day.start, "%-d %b"))).collect()
    }

    fn when(&self, start: Timestamp) -> String {
        match self.period_length() {
            _ if self.axis == Axis::Dates => utc(start, "%a %-d %b %Y"),
            length if length >= Duration::from_hours(24) => utc(start, "%a %-d %b, UTC"),
            length => format!("{}–{} UTC", utc(start, "%-d %b, %R"), utc(start + length, "%R")),
        }
    }
}

fn utc(at: Timestamp, form: &str) -> String {
    jiff::Timestamp::from_millisecond(at.millis()).unwrap_or_default().strftime(form).to_string()
}

impl Plot<'_> {
    fn y(&self, value: f64) -> f64 {
        HEIGHT * (1.0 - value / self.ticks.last().map_or(1.0, |top| top.0))
    }

    fn grid(&self) -> impl Iterator<Item = (f64, &str)> {
        self.ticks.iter().map(|(value, label)| (self.y(*value), label.as_str()))
    }

    fn middle(&self, index: usize) -> f64 {
        (index as f64 + 0.5) * self.slot
    }

    /// The bars, or the points of the lines.
    fn marks(&self) -> Vec<Mark> {
        let mut marks = Vec::new();
        for (index, period) in self.chart.periods.iter().enumerate() {
            let mut floor = HEIGHT;
            for (&Series { tone, .. }, &value) in self.chart.series.iter().zip(&period.values) {
                let (middle, height) = (self.middle(index), HEIGHT - self.y(value));
                if self.chart.shape == Shape::Lines {
                    marks.push(Mark { tone, middle, top: HEIGHT - height, height });
                } else if value > 0.0 {
                    let height = height.max(THINNEST_BAR);
                    floor -= height;
                    marks.push(Mark { tone, middle, top: floor, height });
                }
            }
        }
        marks
    }

    /// A path for each series, broken wherever nothing was measured.
    fn lines(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.chart.series.iter().enumerate().map(|(column, series)| {
            let (mut path, mut pen) = (String::new(), 'M');
            for (index, period) in self.chart.periods.iter().enumerate() {
                let value = period.values.get(column);
                path.extend(value.map(|&value| format!("{pen}{:.2} {:.1}", self.middle(index), self.y(value))));
                pen = if value.is_some() { 'L' } else { 'M' };
            }
            (series.tone, path)
        })
    }

    fn readings(&self) -> Vec<Reading<'_>> {
        let Chart { periods, series, unit, .. } = self.chart;
        let told = periods.iter().enumerate().filter(|(_, period)| !period.values.is_empty() || period.note.is_some());
        told.map(|(index, period)| Reading {
            left: index as f64 * self.slot,
            when: self.chart.when(period.start),
            values: series.iter().zip(period.values.iter().map(|&value| unit.in_full(value))).collect(),
            note: period.note.as_deref(),
        })
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(shape: Shape, values: &[&[f64]]) -> Chart {
        let period = |(values, hour): (&&[f64], i64)| Period {
            start: Timestamp::from_millis(hour * 3_600_000),
            values: values.to_vec(),
            note: None,
        };
        let series = &[Series { name: "Completed", tone: "busy" }, Series { name: "Failed", tone: "bad" }];
        let periods = values.iter().zip(0..).map(period).collect();
        Chart { title: "Tasks", shape, axis: Axis::Ages, unit: Unit::Count, series, periods, when_empty: "No tasks" }
    }

    #[test]
    fn bars_stack_and_the_smallest_still_shows() {
        let marks = chart(Shape::StackedBars, &[&[4_000.0, 0.0], &[2_000.0, 1.0]]).plot().marks();
        let marks: Vec<_> = marks.iter().map(|mark| (mark.tone, mark.middle, mark.top, mark.height)).collect();
        assert_eq!(marks, [("busy", 25.0, 0.0, 132.0), ("busy", 75.0, 66.0, 66.0), ("bad", 75.0, 64.5, 1.5)]);
    }

    #[test]
    fn a_line_breaks_where_nothing_was_measured() {
        let chart = chart(Shape::Lines, &[&[4.0], &[2.0], &[], &[0.0]]);
        assert_eq!(chart.plot().lines().next().unwrap().1, "M12.50 0.0L37.50 66.0M87.50 132.0");
    }

    #[test]
    fn every_value_is_given_as_text_too() {
        let markup = chart(Shape::StackedBars, &[&[], &[1_234.0, 5.0]]).to_string();
        let table = markup.split_once("<tbody>").unwrap().1;
        assert!(["1 Jan, 01:00–02:00 UTC", ">1,234<", ">5<"].iter().all(|text| table.contains(text)), "{table}");
        for empty in [chart(Shape::Lines, &[]), chart(Shape::StackedBars, &[&[], &[]])].map(|chart| chart.to_string()) {
            assert!(empty.contains("No tasks") && !empty.contains("NaN"), "{empty}");
        }
    }
}
