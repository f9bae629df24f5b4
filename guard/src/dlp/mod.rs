//! Data loss prevention: applying the rules to a text, to arguments, and to an answer as it streams.

mod detectors;
mod stream;
#[cfg(test)]
mod tests;

use std::{ops::Range, sync::Arc};

use detectors::{Finder, Found};
use schemas::{
    Code, Problem,
    dlp::{DlpAction, DlpHit, DlpPiece, DlpRule, DlpStage, DlpTrial},
    policy::{PolicyRow, PolicyScope, PolicyTerms, Setting},
};
use serde_json::Value;
pub use stream::Sieve;

use crate::Guard;

#[derive(Debug, Default)]
pub(crate) struct Rules(Vec<Arc<Rule>>);

#[derive(Debug)]
struct Rule {
    scope: PolicyScope,
    stages: Vec<DlpStage>,
    name: String,
    basis: String,
    action: DlpAction,
    finders: Vec<Finder>,
}

impl Rules {
    pub(crate) fn new(policies: &[PolicyRow]) -> Result<Self, Problem> {
        let mut rules = Vec::new();
        for row in policies {
            let PolicyTerms::Dlp(terms) = &row.draft.terms else { continue };
            for (DlpRule { detector, pattern, name, action, stages }, number) in terms.rules.iter().zip(1_u32..) {
                let (name, finders) = match (detector, pattern, name) {
                    (Some(detector), None, _) => (name.clone().unwrap_or(detector.to_string()), Finder::of(*detector)),
                    (None, Some(pattern), Some(name)) => (name.clone(), vec![Finder::custom(pattern)?]),
                    _ => {
                        return Err(Problem::invalid(format!(
                            "rule {number} takes a `detector`, or a `pattern` and a `name`"
                        )));
                    }
                };
                let (scope, basis) = (row.draft.scope.clone(), format!("{}#{number}", row.basis()));
                rules.push(Arc::new(Rule { scope, stages: stages.clone(), name, basis, action: *action, finders }));
            }
        }
        Ok(Self(rules))
    }
}

impl Guard {
    pub fn scanner(&self, setting: &Setting, stage: DlpStage) -> Scanner {
        let holds =
            |rule: &&Arc<Rule>| rule.scope.binds(setting) && (rule.stages.is_empty() || rule.stages.contains(&stage));
        Scanner(self.dlp.0.iter().filter(holds).cloned().collect())
    }
}

/// The rules of one stage in one setting.
#[derive(Debug, Clone, Default)]
pub struct Scanner(Vec<Arc<Rule>>);

/// A stretch that one rule matched, or several that overlap. The strictest of them speaks for it.
struct Span<'a> {
    context: Range<usize>,
    range: Range<usize>,
    rule: &'a Rule,
}

/// What a scanner has found.
#[derive(Debug, Default)]
pub struct Hits(pub Vec<DlpHit>);

impl Hits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn strictest(&self) -> Option<&DlpHit> {
        self.0.iter().max_by_key(|hit| hit.action)
    }

    /// Fails if a rule blocks `what`.
    pub fn require_passable(&self, what: &str) -> Result<(), Problem> {
        match self.strictest() {
            Some(DlpHit { action: DlpAction::Block, name, basis, .. }) => {
                Err(Problem::new(Code::BlockedContent, format!("{what} was blocked: it matches `{name}` ({basis})")))
            }
            _ => Ok(()),
        }
    }

    fn count(&mut self, Rule { name, basis, action, .. }: &Rule) {
        match self.0.iter_mut().find(|hit| hit.basis == *basis) {
            Some(hit) => hit.count = hit.count.saturating_add(1),
            None => self.0.push(DlpHit { name: name.clone(), basis: basis.clone(), action: *action, count: 1 }),
        }
    }
}

impl Scanner {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Only the rules with one of these actions.
    pub fn only(&self, actions: &[DlpAction]) -> Self {
        Self(self.0.iter().filter(|rule| actions.contains(&rule.action)).cloned().collect())
    }

    /// Replaces what is to be redacted or blocked.
    pub fn clean(&self, text: &mut String) -> Hits {
        let mut hits = Hits::default();
        self.clean_into(text, &mut hits);
        hits
    }

    /// The same, for every text in a tree. Names and numbers are searched too.
    pub fn clean_tree(&self, value: &mut Value, hits: &mut Hits) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.clean_into(text, hits),
            Value::Number(number) => {
                let mut text = number.to_string();
                self.clean_into(&mut text, hits);
                if text != number.to_string() {
                    *value = text.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_tree(item, hits)),
            Value::Object(members) => {
                for (mut name, mut member) in std::mem::take(members) {
                    self.clean_into(&mut name, hits);
                    self.clean_tree(&mut member, hits);
                    members.insert(name, member);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn trial(&self, text: &str) -> DlpTrial {
        let (mut pieces, mut done) = (Vec::new(), 0);
        let piece = |range, rule: Option<&Rule>| DlpPiece {
            text: cut(text, range).into(),
            name: rule.map(|rule| rule.name.clone()),
            action: rule.map(|rule| rule.action),
        };
        for Span { range, rule, .. } in merged(self.spans(text, 0)) {
            pieces.extend([piece(done..range.start, None), piece(range.clone(), Some(rule))]);
            done = range.end;
        }
        pieces.push(piece(done..text.len(), None));
        pieces.retain(|piece| !piece.text.is_empty());
        let mut cleaned = text.to_owned();
        let hits = self.clean(&mut cleaned);
        DlpTrial { text: hits.require_passable("").ok().map(|()| cleaned), hits: hits.0, pieces }
    }

    /// Adds to `hits`.
    pub fn clean_into(&self, text: &mut String, hits: &mut Hits) {
        let mut spans = self.spans(text, 0);
        spans.iter().for_each(|span| hits.count(span.rule));
        spans.retain(|span| span.rule.action > DlpAction::Flag);
        if !spans.is_empty() {
            *text = redacted(text, 0..text.len(), &merged(spans));
        }
    }

    fn spans(&self, text: &str, from: usize) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        for (rule, finder) in self.0.iter().flat_map(|rule| rule.finders.iter().map(move |finder| (rule, finder))) {
            let found = std::iter::successors(finder.next(text, from), |last| finder.next(text, last.context.end));
            spans.extend(found.map(|Found { context, range }| Span { context, range, rule }));
        }
        spans
    }
}

/// In order, and with none overlapping.
fn merged(mut spans: Vec<Span<'_>>) -> Vec<Span<'_>> {
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|next, last| {
        let overlaps = next.range.start < last.range.end;
        if overlaps {
            last.context = last.context.start.min(next.context.start)..last.context.end.max(next.context.end);
            last.range.end = last.range.end.max(next.range.end);
            last.rule = if next.rule.action > last.rule.action { next.rule } else { last.rule };
        }
        overlaps
    });
    spans
}

/// A stretch of the text, with a mark in place of each of `spans`, which lie within it.
fn redacted(text: &str, Range { mut start, end }: Range<usize>, spans: &[Span]) -> String {
    let mut redacted = String::new();
    for Span { range, rule, .. } in spans {
        redacted.extend([cut(text, start..range.start), "[redacted: ", &rule.name, "]"]);
        start = range.end;
    }
    redacted + cut(text, start..end)
}

fn cut(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}
