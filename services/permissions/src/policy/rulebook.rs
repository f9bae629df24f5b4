//! The stored policies of one organisation, compiled. Whatever its scope, the strictest finding stands, which is why
//! an inner scope can only tighten what an outer one says.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use guard::{Guard, Subject, dlp::Hits};
use schemas::{
    Problem,
    containment::Safeguards,
    perimeter::{Labels, MODEL_LEAVE},
    permissions::ApprovalRouting,
    policy::{PolicyFinding, PolicyRow, PolicyTerms},
    receipts::Decision,
};

use super::{
    Assessment, Policy, Ruling,
    cedar::Cedar,
    facts::{Call, Facts},
    perimeter,
    rule_set::RuleSet,
    rules,
};

#[derive(Debug)]
pub struct Rulebook {
    /// All that is not among the guard's.
    rows: Vec<PolicyRow>,
    guard: Guard,
    pub(super) rules: RuleSet,
    pub(super) cedar: Cedar,
}

pub(super) struct Finding {
    pub(super) ruling: Ruling,
    pub(super) routing: Option<ApprovalRouting>,
}

pub struct Weighed {
    pub assessment: Assessment,
    /// Strictest first.
    pub findings: Vec<Ruling>,
    pub hits: Hits,
}

impl Finding {
    /// `cause` is a clause.
    pub(super) fn new(decision: Decision, basis: impl Into<String>, cause: String) -> Self {
        let reason = match decision {
            Decision::Allow => format!("The call is allowed: {cause}."),
            Decision::Ask => format!("The call asks: {cause}."),
            Decision::Deny => format!("The call was denied: {}.", cause.trim_end_matches('.')),
        };
        Self { ruling: Ruling::new(decision, basis, reason), routing: None }
    }

    pub(super) fn of_rule(decision: Decision, basis: String, title: &str, tool: &str) -> Self {
        Self::new(decision, basis, format!("{title} matches this call of {tool}"))
    }
}

impl From<PolicyFinding> for Finding {
    fn from(PolicyFinding { decision, basis, reason }: PolicyFinding) -> Self {
        Self::new(decision, basis, reason)
    }
}

impl Rulebook {
    pub fn new(mut safeguards: Safeguards) -> Result<Self, Problem> {
        let is_gates = |row: &mut PolicyRow| matches!(row.draft.terms, PolicyTerms::Rules(_) | PolicyTerms::Cedar(_));
        let rows: Vec<_> = safeguards.policies.extract_if(.., is_gates).collect();
        Ok(Self { rules: RuleSet::of(&rows)?, cedar: Cedar::of(&rows)?, guard: Guard::new(safeguards)?, rows })
    }

    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    pub fn epoch(&self) -> u64 {
        self.guard.safeguards().epoch
    }

    pub fn policies(&self) -> impl Iterator<Item = &PolicyRow> {
        self.rows.iter().chain(&self.guard.safeguards().policies)
    }

    /// Adds the stored policies to what the configuration makes of a call. A tier's default counts only where no rule
    /// speaks, and no grant covers a call that a stored policy asks about.
    pub fn weigh(&self, policy: &Policy, facts: Facts, mut assessment: Assessment) -> Weighed {
        let (mut found, hits, labels) =
            match (self.call(policy, facts, &assessment), facts.tool.strip_prefix(MODEL_LEAVE)) {
                (Some(call), _) => {
                    let (mut found, hits) = perimeter::findings(&self.guard, &call);
                    found.extend(self.rules.findings(&call));
                    found.extend(self.cedar.findings(&call, self.guard.ladder().highest(&call.labels)));
                    (found, hits, call.labels)
                }
                (None, Some(model)) => {
                    let (halt, labels) =
                        (self.guard.halt(facts.setting, Subject::Model(model)), &facts.exposure.labels);
                    let found = halt.into_iter().chain(self.guard.model(facts.setting, model, labels));
                    (found.map(Finding::from).collect(), Hits::default(), labels.clone())
                }
                (None, None) => (Vec::new(), Hits::default(), Labels::new()),
            };
        let asking = found.iter_mut().filter(|finding| finding.ruling.decision == Decision::Ask);
        let routings = asking.map(|finding| finding.routing.take().unwrap_or_else(rules::binding));
        assessment.routing = assessment.routing.into_iter().chain(routings).reduce(rules::stricter);

        let mut findings: Vec<_> = found.into_iter().map(|finding| finding.ruling).collect();
        if findings.is_empty() || !assessment.ruling.basis.starts_with("tier:") {
            findings.push(assessment.ruling);
        }
        findings.sort_by_key(|ruling| Reverse(ruling.decision));
        assessment.ruling = findings[0].clone();
        assessment.epoch = Some(self.epoch());
        assessment.label = (!labels.is_empty()).then(|| self.guard.ladder().highest(&labels).into());
        Weighed { assessment, findings, hits }
    }

    pub(crate) fn reads_groups(&self) -> bool {
        !self.cedar.statements.is_empty()
    }

    pub(super) fn call<'a>(&self, policy: &'a Policy, facts: Facts<'a>, assessment: &Assessment) -> Option<Call<'a>> {
        let spec = &policy.tool(facts.tool)?.spec;
        let labels = perimeter::labels(&self.guard, facts, spec, policy);
        Some(Call { facts, spec, tier: assessment.tier, directory: &policy.directory, labels })
    }
}
