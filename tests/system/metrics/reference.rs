//! `docs/catalogue.md`, which is generated from the catalogue.

use std::{env, fs};

use chancery_tests::project;
use schemas::catalogue::{
    events::{self, EventKind},
    metrics::{self, Kind, Label, Metric, Scope, Values},
    spans::{self, Operation, key},
};

fn code(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    format!("| {} |\n{}|{rows}", head.join(" | "), "|---".repeat(N))
}

fn event_table(kinds: &[EventKind]) -> String {
    table(["Event", "Meaning"], kinds.iter().map(|kind| [code(&[kind.name]), kind.help.into()]))
}

fn metric_row(Metric { name, kind, scope, labels, help }: &Metric) -> [String; 5] {
    let label = |Label { name, values }: &Label| match values {
        Values::OneOf(values) => format!("`{name}`: {}", code(values)),
        Values::From(source) => format!("`{name}`: from {source}"),
    };
    let source = match scope {
        Scope::Process => "each process".into(),
        Scope::Replica(service) => format!("each `{service}`"),
        Scope::Shared => "shared".into(),
    };
    let kind = match kind {
        Kind::Histogram([first, .., last]) => format!("{kind}, {first} to {last}"),
        _ => kind.to_string(),
    };
    [code(&[name]), kind, source, labels.iter().map(label).collect::<Vec<_>>().join("<br>"), help.to_string()]
}

fn span_row(Operation { pattern, role, attributes, content, help, .. }: &Operation) -> [String; 5] {
    [code(&[pattern]), role.to_string(), help.to_string(), code(attributes), code(content)]
}

fn page() -> String {
    let [stored, live, approvals] = [events::STORED, events::LIVE, events::APPROVALS].map(event_table);
    let metrics = table(["Metric", "Kind", "Of", "Labels", "Meaning"], metrics::ALL.iter().copied().map(metric_row));
    let spans = table(["Span", "Kind", "Covers", "Attributes", "Content"], spans::ALL.iter().copied().map(span_row));
    let common = code(&[key::TASK, key::ERROR]);
    format!(
        "# Catalogue

Every event, metric and span. This page is [generated](metrics.md#adding-a-metric-or-an-event) from
`schemas/src/catalogue`.

## Events

A session's log stores these, and `GET /v1/sessions/{{id}}/events` sends them. Their fields are in the
[JSON Schema](../schemas/json/chancery.schema.json).

{stored}

That stream adds these, which are not stored and have no id.

{live}

`permissions` announces these on `approvals.<session>`, by `type`.

{approvals}

## Metrics

Unless it is shared, a series also has the labels `service` and `replica`. A value that is not listed for its label is
counted as `other`. [Metrics](metrics.md) says how to scrape and query them.

{metrics}

## Spans

Any span may also have {common}. Content is left out unless you [ask for it](telemetry.md).

{spans}
"
    )
}

#[test]
fn the_reference_page_is_current() {
    let (file, generated) = (project().join("docs/catalogue.md"), page());
    if env::var_os("CHANCERY_UPDATE_SCHEMA").is_some() {
        fs::write(&file, &generated).unwrap();
    }
    let published = fs::read_to_string(&file).unwrap();
    assert!(published == generated, "{} is stale: run this test with CHANCERY_UPDATE_SCHEMA=1", file.display());
}
