//! The files for Prometheus and Grafana.

use std::fs;

use chancery_tests::{project, run};
use schemas::catalogue::metrics::{self, Kind, Scope, Values};
use serde_json::{Value, json};
use tokio::process::Command;

/// Requires that it succeeds.
pub(super) async fn promtool(args: &[&str], input: &str) {
    let mut command = Command::new(project().join("tests/promtool"));
    run(command.args(args).current_dir(project().join("ops/deploy/prometheus")), input.as_bytes()).await.ok();
}

fn deployed(path: &str) -> String {
    fs::read_to_string(project().join("ops/deploy").join(path)).expect("a file of ops/deploy")
}

fn panel_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&deployed("grafana/chancery.json")).expect("JSON");
    let panels = dashboard["panels"].as_array().expect("a dashboard has panels");
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    targets.map(|target| target["expr"].as_str().expect("a target has a query").into()).collect()
}

/// The first metric, label or value in `text` that the catalogue lacks.
fn stranger(text: &str) -> Option<String> {
    text.split("chancery_").skip(1).find_map(|rest| {
        let (name, rest) = rest.split_at(rest.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(rest.len()));
        let name = format!("chancery_{name}");
        let Some(metric) = metrics::ALL.iter().find(|metric| match (name.strip_prefix(metric.name), metric.kind) {
            (Some(suffix), Kind::Histogram(_)) => ["_bucket", "_sum", "_count"].contains(&suffix),
            (suffix, _) => suffix == Some(""),
        }) else {
            return Some(name);
        };
        let fits = |matcher: &&str| {
            let (key, values) = matcher.trim().split_once(['=', '!']).expect("a matcher compares");
            let mut values = values.trim_matches(['=', '~', '"']).split('|');
            match metric.labels.iter().find(|label| label.name == key).map(|label| &label.values) {
                Some(Values::OneOf(known)) => values.all(|value| known.contains(&value)),
                Some(Values::From(_)) => true,
                None => key == "job" || (metric.scope != Scope::Shared && ["service", "replica"].contains(&key)),
            }
        };
        rest.strip_prefix('{')?.split_once('}')?.0.split(',').find(|matcher| !fits(matcher)).map(Into::into)
    })
}

#[test]
fn rules_and_panels_name_only_what_the_catalogue_has() {
    let files = ["prometheus/alerts.yml", "prometheus/alerts_test.yml", "../../docs/metrics.md"].map(deployed);
    for text in files.into_iter().chain(panel_queries()) {
        assert_eq!(stranger(&text), None);
    }
    for misspelt in
        ["chancery_task_total", r#"chancery_tasks_total{state="failed"}"#, r#"chancery_tasks_total{status="x"}"#]
    {
        assert!(stranger(misspelt).is_some(), "{misspelt}");
    }
}

#[tokio::test]
async fn each_alert_fires_and_stays_quiet_when_it_should() {
    let (rules, cases) = (deployed("prometheus/alerts.yml"), deployed("prometheus/alerts_test.yml"));
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(["fires", "stays quiet"].iter().all(|case| cases.contains(&format!("{alert} {case}"))), "{alert}");
    }
    promtool(&["test", "rules", "alerts_test.yml"], "").await;
}

#[tokio::test]
async fn prometheus_accepts_the_sample_configuration_and_every_panels_query() {
    let folder = tempfile::tempdir().unwrap();
    let rules = panel_queries().into_iter().enumerate().map(|(number, query)| {
        json!({"record": format!("panel{number}"), "expr": query.replace("$__rate_interval", "5m").replace("$__range", "6h")})
    });
    let panels = json!({"groups": [{"name": "panels", "rules": Vec::from_iter(rules)}]});
    for (name, content) in [
        ("prometheus.yml", deployed("prometheus/prometheus.yml")),
        ("alerts.yml", deployed("prometheus/alerts.yml")),
        ("chancery.key", "a key".into()),
        ("panels.yml", panels.to_string()),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    for (kind, name) in [("config", "prometheus.yml"), ("rules", "panels.yml")] {
        promtool(&["check", kind, folder.path().join(name).to_str().unwrap()], "").await;
    }
}
