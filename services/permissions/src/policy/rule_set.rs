//! The simple rules of all of an organisation's policies. One pass over a tool's name, and one over each argument,
//! finds those that match, however many there are.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};
use schemas::{
    Problem, patterns,
    policy::{PolicyRow, PolicyRule, PolicyScope, PolicyTerms},
    receipts::Decision,
    text,
};

use super::{BLANKET_TIER, facts::Call, rulebook::Finding, rules};

const MAX_GLOB_BYTES: usize = 1000;
/// With any of these, one command line can run another.
const CHAINING: &[char] = &[';', '&', '|', '`', '$', '<', '>', '(', ')', '\n', '\r'];

#[derive(Debug)]
pub(super) struct Listed {
    pub(super) scope: PolicyScope,
    pub(super) basis: String,
    /// Such as `rule 2 of the policy files`.
    pub(super) title: String,
    pub(super) rule: PolicyRule,
}

#[derive(Debug)]
pub(super) struct RuleSet {
    pub(super) rules: Vec<Listed>,
    /// Of the rules that name no argument.
    tools: Index,
    arguments: BTreeMap<String, Index>,
}

/// Globs, each with the place of its rule.
#[derive(Debug)]
struct Index(GlobSet, Vec<usize>);

impl Index {
    fn new(entries: Vec<(usize, &String)>) -> Result<Self, Problem> {
        let globs: Vec<_> = entries.iter().map(|(_, pattern)| glob(pattern)).collect::<Result<_, _>>()?;
        let set = GlobSet::new(globs).map_err(|_| Problem::invalid("the rules' globs are too complex together"))?;
        Ok(Self(set, entries.into_iter().map(|(place, _)| place).collect()))
    }

    fn matches(&self, text: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.0.matches(text).into_iter().map(|glob| self.1[glob])
    }
}

pub(super) fn glob(pattern: &str) -> Result<Glob, Problem> {
    let refusal = |cause: String| Problem::invalid(format!("{:?} {cause}", text::preview(pattern, 100)));
    if pattern.len() > MAX_GLOB_BYTES {
        return Err(refusal(format!("is longer than {MAX_GLOB_BYTES} bytes")));
    }
    Glob::new(pattern).map_err(|error| refusal(format!("is not a glob: {}", error.kind())))
}

impl RuleSet {
    pub(super) fn of(policies: &[PolicyRow]) -> Result<Self, Problem> {
        let mut rules = Vec::new();
        for row in policies {
            let PolicyTerms::Rules(terms) = &row.draft.terms else { continue };
            rules.extend(terms.rules.iter().zip(1_usize..).map(|(rule, number)| {
                let name = rule.name.clone().unwrap_or_else(|| number.to_string());
                let (basis, title) =
                    (format!("{}#{name}", row.basis()), format!("rule {name} of the policy {}", row.name));
                Listed { scope: row.draft.scope.clone(), basis, title, rule: rule.clone() }
            }));
        }
        Self::new(rules)
    }

    pub(super) fn new(rules: Vec<Listed>) -> Result<Self, Problem> {
        let (mut tools, mut arguments) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (place, Listed { rule, .. }) in rules.iter().enumerate() {
            tools.extend(rule.arguments.is_empty().then_some((place, &rule.tool)));
            rule.arguments.iter().for_each(|(name, glob)| arguments.entry(name).or_default().push((place, glob)));
        }
        let arguments = arguments.into_iter().map(|(name, entries)| Ok((name.clone(), Index::new(entries)?)));
        Ok(Self { tools: Index::new(tools)?, arguments: arguments.collect::<Result<_, Problem>>()?, rules })
    }

    pub(super) fn findings(&self, call: &Call) -> Vec<Finding> {
        let tool = call.facts.tool;
        let finding = |Listed { basis, title, rule, .. }: &Listed| {
            let routing = rules::routing(rule);
            Finding { routing, ..Finding::of_rule(rule.decision, basis.clone(), title, tool) }
        };
        self.matching(call).map(finding).collect()
    }

    /// An `allow` must match all of a list's items, and any other rule needs one.
    pub(super) fn matching(&self, call: &Call) -> impl Iterator<Item = &Listed> {
        let mut met = BTreeMap::<usize, usize>::from_iter(self.tools.matches(call.facts.tool).map(|place| (place, 0)));
        for (name, index) in &self.arguments {
            let (texts, mut hits) = (call.texts(name), BTreeMap::<usize, usize>::new());
            texts.iter().flat_map(|text| index.matches(text)).for_each(|place| *hits.entry(place).or_default() += 1);
            let is_chained = name == "command" && texts.iter().any(|text| text.contains(CHAINING));
            for (place, count) in hits {
                let rule = &self.rules[place].rule;
                let is_whole = count == texts.len() && !(is_chained && has_wildcard(&rule.arguments[name]));
                if rule.decision != Decision::Allow || is_whole {
                    *met.entry(place).or_default() += 1;
                }
            }
        }
        met.into_iter().map(|(place, count)| (&self.rules[place], count)).filter_map(move |(listed, count)| {
            let Listed { scope, rule, .. } = listed;
            let holds = match rule.decision {
                Decision::Allow => scope.frees(call.facts.setting) && call.tier <= rule.up_to.unwrap_or(BLANKET_TIER),
                _ => scope.binds(call.facts.setting),
            };
            (holds && count == rule.arguments.len() && patterns::matches(&rule.tool, call.facts.tool)).then_some(listed)
        })
    }
}

/// A character in brackets, as [`globset::escape`] writes one, stands for itself.
fn has_wildcard(glob: &str) -> bool {
    glob.replace("[*]", "").replace("[?]", "").contains(['*', '?'])
}
