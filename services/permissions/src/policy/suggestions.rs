//! Narrow rules for the calls that people always approve.

use std::{cmp::Reverse, collections::BTreeMap};

use schemas::{
    Problem,
    access::Access,
    policy::{PastCall, PolicyRule, PolicyScope, Suggestion},
    receipts::Decision,
};

use super::{
    Assessment, BLANKET_TIER, Facts, Policy, Rulebook,
    facts::Call,
    rule_set::{self, Listed, RuleSet},
};

const MIN_APPROVALS: u32 = 3;
/// A call with none of these, such as one that runs code, has no narrow rule.
const TELLING_ARGUMENTS: &[&str] = &["command", "connection", "method", "path"];

/// A past call, and what the policy in force makes of it.
pub struct Precedent<'a> {
    pub past: &'a PastCall,
    pub policy: &'a Policy,
    pub assessment: Assessment,
}

pub fn was_put_to_someone(past: &PastCall) -> bool {
    ["approval:", "edited:"].iter().any(|how| past.outcome.basis.starts_with(how))
}

/// Each of `precedents` was put to someone.
pub fn from(book: &Rulebook, precedents: &[Precedent]) -> Result<Vec<Suggestion>, Problem> {
    let (access, mut found, mut refused) = (Access::default(), BTreeMap::new(), Vec::new());
    for Precedent { past, policy, assessment } in precedents {
        let Some(call) = book.call(policy, Facts::of_past(past, &access), assessment) else { continue };
        // An `allow` would change nothing where a rule asks.
        let asks_by_default =
            assessment.ruling.decision == Decision::Ask && assessment.ruling.basis.starts_with("tier:");
        match past.outcome.decision {
            Decision::Deny => refused.push(call),
            Decision::Allow if asks_by_default && call.tier <= BLANKET_TIER => {
                let (Some(rule), [agent]) = (narrowest(&call), &past.setting.agents[..]) else { continue };
                let (scope, key) = (PolicyScope::Agent(agent.clone()), (agent, &past.tool, rule.arguments.clone()));
                let entry = found.entry(key).or_insert(Suggestion { scope, rule, approvals: 0, last_at: past.at });
                (entry.approvals, entry.last_at) = (entry.approvals + 1, entry.last_at.max(past.at));
            }
            _ => {}
        }
    }
    let mut suggestions: Vec<_> = found.into_values().filter(|it| it.approvals >= MIN_APPROVALS).collect();
    let listed = |it: &Suggestion| Listed {
        scope: it.scope.clone(),
        basis: String::new(),
        title: String::new(),
        rule: it.rule.clone(),
    };
    let set = RuleSet::new(suggestions.iter().map(listed).collect())?;
    for Listed { scope, rule, .. } in refused.iter().flat_map(|call| set.matching(call)) {
        suggestions.retain(|it| (&it.scope, &it.rule) != (scope, rule));
    }
    suggestions.sort_by_key(|it| Reverse(it.approvals));
    Ok(suggestions)
}

/// A path stands for its folder, unless it is in the root. All else is exact.
fn narrowest(call: &Call) -> Option<PolicyRule> {
    let exact = |text: &str| globset::escape(text).replace('\\', "\\\\");
    let glob = |&name: &&str| {
        let text = call.texts(name).pop()?;
        let folder = text.rsplit_once('/').filter(|(folder, _)| name == "path" && !folder.is_empty());
        Some((name.to_owned(), folder.map_or_else(|| exact(&text), |(folder, _)| exact(folder) + "/*")))
    };
    let arguments: BTreeMap<_, _> = TELLING_ARGUMENTS.iter().filter_map(glob).collect();
    let is_usable = !arguments.is_empty() && arguments.values().all(|glob| rule_set::glob(glob).is_ok());
    is_usable.then(|| PolicyRule { arguments, ..PolicyRule::new(call.facts.tool, Decision::Allow) })
}
