//! The sums over a range of days, and the links that narrow or export them.

use std::collections::HashMap;

use schemas::{
    ActorId, Problem, Timestamp,
    day::{Day, Days},
    llm::SpendBucket,
    usage::{Grouping, Selection, UsageGroup, UsageReport},
};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use crate::{
    input::unless_blank,
    overview::{
        chart::{Axis, Chart},
        panels,
    },
};

/// More bars than this would be thinner than a pixel.
const CHARTED_DAYS: u32 = 366;
const SHOWN_GROUPS: usize = 20;

/// A name, with its `since` and `until`.
pub(super) type Preset = (&'static str, &'static str, &'static str);

pub(super) const PRESETS: [Preset; 4] = [
    ("7 days", "6d", "today"),
    ("30 days", "29d", "today"),
    ("This month", "this month", "today"),
    ("Last month", "last month", "last month"),
];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    since: Option<String>,
    until: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    model: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    agent: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    person: Option<ActorId>,
}

impl Filter {
    pub(super) fn selection(&self, now: Timestamp) -> Result<Selection, Problem> {
        let Self { since, until, model, agent, person } = self.clone();
        Ok(Selection { days: Days::between(since.as_deref(), until.as_deref(), now)?, model, agent, person })
    }

    fn fields(&self) -> [(&'static str, Option<&str>); 5] {
        [
            ("since", self.since.as_deref()),
            ("until", self.until.as_deref()),
            ("model", self.model.as_deref()),
            ("agent", self.agent.as_deref()),
            ("person", self.person.as_ref().map(ActorId::as_str)),
        ]
    }

    /// The fields that are set, other than the days.
    pub(super) fn narrowings(&self) -> Vec<(&'static str, &str)> {
        self.fields().into_iter().skip(2).filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// This filter's query, with some fields changed. An empty one is left out.
    fn link(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let kept = self.fields().into_iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let fields = kept.map(|(name, value)| (name, value.unwrap_or_default())).chain(changes.iter().copied());
        let query = Serializer::new(String::new()).extend_pairs(fields.filter(|(_, value)| !value.is_empty())).finish();
        if query.is_empty() { path.into() } else { format!("{path}?{query}") }
    }
}

pub(super) struct Report {
    pub(super) filter: Filter,
    pub(super) sums: UsageReport,
    pub(super) now: Timestamp,
}

impl Report {
    pub(super) fn is_on(&self, &(_, since, until): &Preset) -> bool {
        Days::between(Some(since), Some(until), self.now).is_ok_and(|days| days == self.sums.range())
    }

    pub(super) fn preset_link(&self, &(_, since, until): &Preset) -> String {
        self.filter.link("usage", &[("since", since), ("until", until)])
    }

    pub(super) fn narrowed_link(&self, by: &Grouping, group: &UsageGroup) -> String {
        self.filter.link("usage", &[(by.into(), &group.name)])
    }

    pub(super) fn link_without(&self, field: &str) -> String {
        self.filter.link("usage", &[(field, "")])
    }

    pub(super) fn csv_of_calls(&self) -> String {
        self.filter.link("v1/usage/export", &[])
    }

    pub(super) fn csv_by(&self, by: &Grouping) -> String {
        self.filter.link("v1/usage/export", &[("by", by.into())])
    }

    /// The costliest groups, and how many are left out.
    pub(super) fn top(&self, by: &Grouping) -> (&[UsageGroup], usize) {
        let all = self.sums.by(*by);
        let (shown, rest) = all.split_at(all.len().min(SHOWN_GROUPS));
        (shown, rest.len())
    }

    /// The end of the range, but no further than today if it has begun.
    fn charted(&self) -> Days {
        let Days { since, until } = self.sums.range();
        let until = until.min(Day::of(self.now).max(since));
        Days { since: since.max(Days::ending(until, CHARTED_DAYS).since), until }
    }

    /// The first day of the chart, if that is not the first of the range.
    pub(super) fn chart_cut(&self) -> Option<Day> {
        Some(self.charted().since).filter(|&first| first > self.sums.since)
    }

    pub(super) fn chart(&self) -> Chart {
        let tallies: HashMap<_, _> = self.sums.days.iter().map(|day| (day.name.as_str(), day.tally)).collect();
        let bucket = |day: Day| SpendBucket {
            start: Timestamp::from_millis(day.start_millis()),
            tally: tallies.get(day.to_string().as_str()).copied().unwrap_or_default(),
        };
        Chart { axis: Axis::Dates, ..panels::spending(&self.charted().iter().map(bucket).collect::<Vec<_>>()) }
    }
}
