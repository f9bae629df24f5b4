use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde_json::Value;

use super::{
    events::{self, EventKind},
    metrics::{self, Kind, Metric, Values},
};
use crate::{call::Tier, event::Event, receipts::Decision};

/// The names that an enum's variants have on the wire.
fn variants<T: JsonSchema>() -> BTreeSet<String> {
    let schema = schemars::schema_for!(T).to_value();
    let forms = schema["oneOf"].as_array().cloned().unwrap_or_else(|| vec![schema]);
    let tags = forms.iter().map(|form| form.pointer("/properties/type").unwrap_or(form));
    let names = tags.flat_map(|tag| tag["enum"].as_array().into_iter().flatten().chain(tag.get("const")));
    names.filter_map(Value::as_str).map(Into::into).collect()
}

fn names(kinds: &[EventKind]) -> BTreeSet<String> {
    kinds.iter().map(|kind| kind.name.into()).collect()
}

#[test]
fn every_event_is_catalogued() {
    assert_eq!(names(events::STORED), variants::<Event>());
    assert!(names(events::LIVE).is_disjoint(&names(events::STORED)));
}

#[test]
fn every_decision_and_tier_has_its_label() {
    for (label, expected) in metrics::DECISIONS.labels.iter().zip([variants::<Decision>(), variants::<Tier>()]) {
        let Values::OneOf(values) = label.values else { panic!("{} lists no values", label.name) };
        assert_eq!(values.iter().map(ToString::to_string).collect::<BTreeSet<_>>(), expected);
    }
}

#[test]
fn metrics_are_named_once_and_as_prometheus_expects() {
    let mut seen = BTreeSet::new();
    for Metric { name, kind, labels, scope, .. } in metrics::ALL {
        assert!(name.starts_with("chancery_") && seen.insert(name), "{name}");
        assert_eq!(name.ends_with("_total"), *kind == Kind::Counter, "{name}");
        assert!(!matches!(kind, Kind::Histogram(bounds) if !bounds.is_sorted()), "{name}");
        let is_added = |label| ["job", "instance", "replica", "le"].contains(&label);
        let repeats_service = |label| label == "service" && *scope != metrics::Scope::Shared;
        assert!(!labels.iter().any(|label| is_added(label.name) || repeats_service(label.name)), "{name}");
    }
}
