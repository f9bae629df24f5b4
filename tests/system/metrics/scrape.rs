//! Reading Prometheus's text. A selector is a metric's name and any of its labels, with spaces between them.

use std::collections::BTreeSet;

use chancery_tests::{Installation, eventually};

pub(super) struct Scrape(pub(super) String);

impl Scrape {
    pub(super) fn lines(&self, selector: &str) -> impl Iterator<Item = String> {
        let (name, labels) = selector.split_once(' ').unwrap_or((selector, ""));
        let is_selected = move |line: &&str| {
            line.split(['{', ' ']).next() == Some(name) && labels.split(' ').all(|label| line.contains(label))
        };
        self.0.lines().filter(is_selected).map(Into::into)
    }

    pub(super) fn values(&self, selector: &str) -> Vec<f64> {
        self.lines(selector).map(|line| line.rsplit(' ').next()?.parse().ok()).collect::<Option<_>>().expect("numbers")
    }

    pub(super) fn sum(&self, selector: &str) -> f64 {
        self.values(selector).iter().sum()
    }

    pub(super) fn families(&self) -> BTreeSet<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect()
    }
}

pub(super) async fn scrape(chancery: &Installation, query: &str) -> Scrape {
    let response = chancery.get(&format!("/metrics{query}")).await;
    let expected = (200, Some("text/plain; version=0.0.4; charset=utf-8"));
    assert_eq!((response.status, response.header("content-type")), expected, "{}", response.text);
    Scrape(response.text)
}

/// Waits until the selected series are there and have this sum. Every scrape meanwhile must succeed.
pub(super) async fn reaches(chancery: &Installation, selector: &str, sum: f64) -> Scrape {
    let has_reached = |scrape: &Scrape| !scrape.values(selector).is_empty() && scrape.sum(selector) == sum;
    eventually(&format!("{selector} to be {sum}"), async || Some(scrape(chancery, "").await).filter(has_reached)).await
}
