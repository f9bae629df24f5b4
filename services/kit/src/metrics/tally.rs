//! Counters and histograms, with their labels kept within the catalogue's bounds.

use std::collections::BTreeMap;

use schemas::{
    ServiceName,
    catalogue::{
        metrics::{self, Kind, MAX_SERIES, Metric, OTHER, Scope, Values},
        readings::Sample,
    },
};

pub(super) struct Tally(BTreeMap<&'static str, BTreeMap<Vec<String>, Sample>>);

impl Tally {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn record(&mut self, metric: &Metric, labels: &[&str], amount: f64) {
        let sample = self.series(metric, labels);
        sample.value += amount;
        if let Kind::Histogram(bounds) = metric.kind {
            sample.buckets[bounds.partition_point(|&bound| bound < amount)] += 1;
        }
    }

    /// A series whose labels are all known beforehand is shown from zero, or `increase` would miss its first step.
    pub(super) fn samples(&mut self, service: ServiceName) -> Vec<Sample> {
        for metric in metrics::ALL.iter().filter(|metric| metric.scope == Scope::Replica(service)) {
            for labels in combinations(metric) {
                self.series(metric, &labels);
            }
        }
        self.0.values().flat_map(BTreeMap::values).cloned().collect()
    }

    fn series(&mut self, metric: &Metric, labels: &[&str]) -> &mut Sample {
        let (family, mut labels) = (self.0.entry(metric.name).or_default(), bounded(metric, labels));
        if family.len() >= MAX_SERIES && !family.contains_key(&labels) {
            labels.fill(OTHER.into());
        }
        family.entry(labels).or_insert_with_key(|labels| Sample {
            metric: metric.name.into(),
            labels: labels.clone(),
            value: 0.0,
            buckets: if let Kind::Histogram(bounds) = metric.kind { vec![0; bounds.len() + 1] } else { Vec::new() },
        })
    }
}

pub(super) fn bounded(metric: &Metric, values: &[&str]) -> Vec<String> {
    let bounded = metric.labels.iter().zip(values).map(|(label, value)| match label.values {
        Values::OneOf(known) if !known.contains(value) => OTHER,
        _ => value,
    });
    bounded.map(Into::into).collect()
}

fn combinations(metric: &Metric) -> Vec<Vec<&'static str>> {
    metric.labels.iter().fold(vec![Vec::new()], |heads, label| {
        let Values::OneOf(values) = label.values else { return Vec::new() };
        heads.iter().flat_map(|head| values.iter().map(|&value| [head.as_slice(), &[value]].concat())).collect()
    })
}

#[cfg(test)]
mod tests {
    use schemas::catalogue::metrics::{DECISIONS, HTTP_DURATION, TOOL_CALLS};

    use super::*;

    #[test]
    fn labels_stay_bounded_and_no_count_is_lost() {
        let mut tally = Tally::new();
        for number in 0..3 * MAX_SERIES {
            tally.record(&TOOL_CALLS, &[&format!("tool{number}"), &format!("outcome{number}")], 1.0);
        }
        let samples = tally.samples(ServiceName::Tools);
        assert_eq!(samples.len(), MAX_SERIES + 1);
        assert!(samples.iter().all(|sample| sample.labels[1] == OTHER));
        assert_eq!(samples.iter().map(|sample| sample.value).sum::<f64>(), 3.0 * MAX_SERIES as f64);
    }

    #[test]
    fn a_bucket_includes_its_upper_bound() {
        let mut tally = Tally::new();
        for seconds in [0.0, 0.001, 0.0011, 61.0] {
            tally.record(&HTTP_DURATION, &["GET", "/"], seconds);
        }
        assert_eq!(tally.samples(ServiceName::Gateway)[0].buckets, [2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    }

    #[test]
    fn known_labels_start_from_zero_in_their_own_service() {
        let samples = Tally::new().samples(ServiceName::Permissions);
        assert_eq!(samples.iter().filter(|sample| sample.metric == DECISIONS.name).count(), 3 * 6);
        assert!(samples.iter().all(|sample| sample.metric != HTTP_DURATION.name && sample.value == 0.0));
    }
}
