//! The `[[rules]]` of the configuration file.

use anyhow::{Context as _, ensure};
use globset::{Glob, GlobMatcher};
use schemas::{
    Digest, RuleId,
    call::Tier,
    patterns,
    permissions::{self, ApprovalRouting, Approver},
    policy::PolicyRule,
    receipts::Decision,
};

/// How far leave for a whole tool reaches, unless a rule's `up_to` says otherwise.
pub const BLANKET_TIER: Tier = Tier::Exec;

const MAX_APPROVALS: u8 = 5;

/// Checked rules. Their order decides nothing: the strictest that matches wins.
#[derive(Debug, Clone)]
pub struct Rules {
    rules: Vec<(GlobMatcher, permissions::Rule)>,
    digest: Digest,
}

/// The rule that decides a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Match {
    /// Its place in the file, from 1.
    pub number: usize,
    pub decision: Decision,
}

impl Rules {
    pub fn new(rules: &[kit::config::Rule]) -> anyhow::Result<Self> {
        let checked = rules.iter().map(as_stored).zip(1..).map(|(rule, number): (_, usize)| {
            check(&rule).with_context(|| format!("[[rules]] number {number} (tool = {:?})", rule.tool))?;
            Ok((Glob::new(&rule.tool)?.compile_matcher(), describe(&rule, number)))
        });
        Ok(Self { rules: checked.collect::<anyhow::Result<_>>()?, digest: Digest::of_json(&rules) })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// As the file has them, so none is marked as revoked.
    pub fn iter(&self) -> impl Iterator<Item = &permissions::Rule> {
        self.rules.iter().map(|(_, rule)| rule)
    }

    pub fn strictest(&self, tool: &str, tier: Tier) -> Option<Match> {
        self.strictest_without(&[], tool, tier)
    }

    /// Whom the rules put a tool's calls to. Where several say, the strictest of each part stands.
    pub fn routing(&self, tool: &str) -> Option<ApprovalRouting> {
        let said =
            self.rules.iter().filter_map(|(matcher, rule)| rule.routing.clone().filter(|_| matcher.is_match(tool)));
        said.reduce(stricter)
    }

    /// Only an `allow` can be left out, so no revocation loosens anything.
    pub fn strictest_without(&self, revoked: &[RuleId], tool: &str, tier: Tier) -> Option<Match> {
        let reaches = |rule: &permissions::Rule| {
            rule.decision != Decision::Allow || (Some(tier) <= rule.up_to && !revoked.contains(&rule.id))
        };
        (self.rules.iter())
            .filter(|(matcher, rule)| reaches(rule) && matcher.is_match(tool))
            .map(|(_, rule)| Match { number: rule.number, decision: rule.decision })
            .min_by_key(|found| std::cmp::Reverse(found.decision))
    }
}

/// Of an `ask` that no grant covers, and that names no approver.
pub(super) fn binding() -> ApprovalRouting {
    ApprovalRouting { by_rule: true, ..ApprovalRouting::default() }
}

pub(super) fn stricter(one: ApprovalRouting, other: ApprovalRouting) -> ApprovalRouting {
    ApprovalRouting {
        to: one.to.max(other.to),
        needed: one.needed.max(other.needed),
        other_than_requester: one.other_than_requester || other.other_than_requester,
        ..one
    }
}

pub(super) fn meets(routing: &ApprovalRouting, wanted: &ApprovalRouting) -> bool {
    stricter(routing.clone(), wanted.clone()) == *routing
}

fn as_stored(rule: &kit::config::Rule) -> PolicyRule {
    let &kit::config::Rule { ref tool, decision, up_to, approver, approvals, other_than_requester } = rule;
    PolicyRule { up_to, approver, approvals, other_than_requester, ..PolicyRule::new(tool, decision) }
}

fn describe(rule: &PolicyRule, number: usize) -> permissions::Rule {
    let up_to = (rule.decision == Decision::Allow).then(|| rule.up_to.unwrap_or(BLANKET_TIER));
    let reach = up_to.map(|tier| tier.to_string()).unwrap_or_default();
    let id = RuleId::derive(&[&rule.tool, &rule.decision.to_string(), &reach]);
    permissions::Rule {
        id,
        number,
        tool: rule.tool.clone(),
        decision: rule.decision,
        up_to,
        revoked: None,
        routing: routing(rule),
    }
}

pub(super) fn routing(rule: &PolicyRule) -> Option<ApprovalRouting> {
    let (needed, other_than_requester) = (rule.approvals.unwrap_or(1), rule.other_than_requester.unwrap_or(false));
    let takes_others = needed > 1 || other_than_requester;
    let to = rule.approver.or(takes_others.then_some(Approver::Approver))?;
    Some(ApprovalRouting { to, needed, other_than_requester, manager: None, by_rule: true })
}

pub(super) fn check(rule: &PolicyRule) -> anyhow::Result<()> {
    patterns::check(&rule.tool)?;
    if let Some(routing) = routing(rule) {
        ensure!(
            rule.decision == Decision::Ask,
            "`approver`, `approvals` and `other_than_requester` go only with decision = \"ask\""
        );
        let is_alone = routing.needed == 1 && !routing.other_than_requester;
        ensure!(
            routing.to != Approver::Requester || is_alone,
            "the requester is one person: choose another `approver`"
        );
    }
    ensure!(
        rule.approvals.is_none_or(|count| (1..=MAX_APPROVALS).contains(&count)),
        "`approvals` is from 1 to {MAX_APPROVALS}"
    );
    ensure!(rule.up_to != Some(Tier::Unknown), "`up_to` must be read, network, write, exec or destructive");
    ensure!(rule.up_to.is_none() || rule.decision == Decision::Allow, "`up_to` goes only with decision = \"allow\"");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_that_cannot_mean_what_it_says_is_refused_by_number() {
        for (rule, cause) in [
            (json!({"tool": "fs_[", "decision": "deny"}), "unclosed character class"),
            (json!({"tool": "", "decision": "deny"}), "one name or glob"),
            (json!({"tool": "fs_write, fs_edit", "decision": "deny"}), "no spaces"),
            (json!({"tool": "*", "decision": "allow", "up_to": "wrte"}), "`up_to` must be"),
            (json!({"tool": "*", "decision": "deny", "up_to": "write"}), "goes only with"),
        ] {
            let rules: Vec<kit::config::Rule> =
                serde_json::from_value(json!([{"tool": "a", "decision": "ask"}, rule])).unwrap();
            let message = format!("{:#}", Rules::new(&rules).unwrap_err());
            assert!(message.contains("number 2") && message.contains(cause), "{message}");
        }
    }
}
