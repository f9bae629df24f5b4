//! Readings in Prometheus's text format.

use std::{collections::BTreeMap, fmt};

pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};
use schemas::{
    Problem,
    catalogue::{
        metrics::{self, Kind, Metric, Scope},
        readings::{Readings, Sample},
    },
};

/// Each process keeps its own series, since a sum would fall when one of them restarted or missed a scrape.
/// Of a shared figure, the first reading stands.
pub fn render(readings: Vec<Readings>) -> Result<String, Problem> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Gathered(readings)));
    prometheus_text::encode(&mut text, &registry).map_err(Problem::internal)?;
    Ok(text)
}

#[derive(Debug)]
struct Gathered(Vec<Readings>);

impl Gathered {
    fn series(&self, metric: &Metric) -> BTreeMap<Vec<(&str, &str)>, &Sample> {
        let buckets = if let Kind::Histogram(bounds) = metric.kind { bounds.len() + 1 } else { 0 };
        // During an upgrade, another release may know the metric in another shape.
        let fits = |sample: &&Sample| {
            sample.metric == metric.name
                && sample.labels.len() == metric.labels.len()
                && sample.buckets.len() == buckets
        };
        let mut series = BTreeMap::new();
        for Readings { service, instance, samples } in &self.0 {
            for sample in samples.iter().filter(fits) {
                let names = metric.labels.iter().map(|label| label.name);
                let mut labels: Vec<_> = names.zip(sample.labels.iter().map(String::as_str)).collect();
                if metric.scope != Scope::Shared {
                    labels.extend([("service", service.into()), ("replica", instance.as_str())]);
                }
                series.entry(labels).or_insert(sample);
            }
        }
        series
    }
}

impl Collector for Gathered {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in metrics::ALL {
            let series = self.series(metric);
            if series.is_empty() {
                continue;
            }
            let kind = match metric.kind {
                Kind::Counter => MetricType::Counter,
                Kind::Gauge => MetricType::Gauge,
                Kind::Histogram(_) => MetricType::Histogram,
            };
            // The encoder adds a counter's suffix itself.
            let mut family =
                encoder.encode_descriptor(metric.name.trim_end_matches("_total"), metric.help, None, kind)?;
            for (labels, Sample { value, buckets, .. }) in series {
                let mut line = family.encode_family(&labels)?;
                match metric.kind {
                    Kind::Counter => line.encode_counter::<NoLabelSet, _, f64>(value, None),
                    Kind::Gauge => line.encode_gauge(value),
                    Kind::Histogram(bounds) => {
                        let bounded: Vec<_> = bounds.iter().copied().zip(buckets.iter().copied()).collect();
                        line.encode_histogram::<NoLabelSet>(*value, buckets.iter().sum(), &bounded, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use schemas::{
        InstanceId, ServiceName,
        catalogue::metrics::{MODEL_COST, WAITING},
    };

    use super::*;
    use crate::metrics::{sample, tally::Tally};

    fn replica(model: &str) -> Readings {
        let mut tally = Tally::new();
        tally.record(&MODEL_COST, &[model], 0.5);
        let samples = [tally.samples(ServiceName::Llm), vec![sample(WAITING, ["approval"], 2.0)]].concat();
        Readings { service: ServiceName::Llm, instance: InstanceId::generate(), samples }
    }

    #[test]
    fn replicas_keep_their_own_counters_and_share_a_gauge() {
        let text = render(vec![replica("m"), replica("m")]).unwrap();
        let lines = |name| text.lines().filter(|line| line.starts_with(name)).count();
        assert_eq!((lines(MODEL_COST.name), lines(WAITING.name)), (2, 1), "{text}");
    }

    #[test]
    fn a_label_stays_text() {
        let text = render(vec![replica("C:\\a \"b\"\nc")]).unwrap();
        assert!(text.contains(r#"{model="C:\\a \"b\"\nc",service="llm""#), "{text}");
    }
}
