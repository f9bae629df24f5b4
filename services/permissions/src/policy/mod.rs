//! The evaluator: what a call may do, given the rules, the catalogue and what people have said. It has no I/O and
//! no clock. [`Policy::assess`] applies the configuration, [`Rulebook::weigh`] the stored policies, and [`judge`] what people
//! have said.

mod cedar;
pub mod checks;
mod facts;
mod judge;
mod perimeter;
mod rule_set;
mod rulebook;
mod rules;
pub mod suggestions;
#[cfg(test)]
mod tests;
mod tier;
pub mod warnings;

use std::sync::Arc;

pub use facts::Facts;
pub use judge::{Amendment, Leave, Question, Ruling, SESSION_GRANT_LIFETIME, grant_holder, judge};
pub use rulebook::{Rulebook, Weighed};
pub use rules::{BLANKET_TIER, Match, Rules};
use schemas::{
    Context, Digest, OrgId, Problem, RuleId,
    access::Role,
    call::{Tier, ToolCall},
    patterns::any_matches,
    people::Clearance,
    perimeter::MODEL_LEAVE,
    permissions::ApprovalRouting,
    permissions::Offer,
    receipts::Decision,
    text,
    tools::{Catalogue, ToolSpec},
};
use serde_json::Value;

use self::tier::Tool;

/// The rules, applied to one organisation's catalogue.
#[derive(Debug)]
pub struct Policy {
    org: OrgId,
    rules: Arc<Rules>,
    tools: Vec<Tool>,
    directory: String,
    digest: Digest,
}

/// What the policy alone makes of a call.
#[derive(Debug, Clone, PartialEq)]
pub struct Assessment {
    pub fingerprint: Digest,
    pub tier: Tier,
    pub ruling: Ruling,
    /// Set if a rule says who approves.
    pub routing: Option<ApprovalRouting>,
    /// Of the stored policies, if they were weighed.
    pub epoch: Option<u64>,
    /// The session's highest, if it has any but the default.
    pub label: Option<String>,
}

impl Assessment {
    /// Denies a call whose tool is not known, and which so has neither a tier nor a fingerprint that could be admitted.
    pub fn of_unknown_tool(call: &ToolCall, reason: String) -> Self {
        Self::unknown(&call.tool, &call.arguments, reason)
    }

    fn unknown(tool: &str, arguments: &Value, reason: String) -> Self {
        Self::new(
            Digest::of_json(&(tool, arguments)),
            Tier::Unknown,
            Ruling::new(Decision::Deny, "unknown_tool", reason),
        )
    }

    fn new(fingerprint: Digest, tier: Tier, ruling: Ruling) -> Self {
        Self { fingerprint, tier, ruling, routing: None, epoch: None, label: None }
    }

    /// No rule, grant or person lets an agent use a tool that its file, or its parent, did not give it.
    pub fn within_mandate(self, call: &ToolCall) -> Self {
        if call.tool.starts_with(MODEL_LEAVE) {
            return self;
        }
        let tool = text::preview(&call.tool, 100);
        if call.mandate.as_ref().is_some_and(|mandate| !mandate.tools.contains(&call.tool)) {
            return self.denied("mandate", &format!("this subagent was not given {tool}"));
        }
        if call.remit.as_ref().is_some_and(|remit| !any_matches(&remit.tools, &call.tool)) {
            return self.denied("agent", &format!("this agent does not have {tool}"));
        }
        self
    }

    /// Nor one that the person it acts for may not use. `clearance` fails if they may do nothing here.
    pub fn within_rights(self, tool: &str, clearance: Result<&Clearance, &Problem>) -> Self {
        match clearance {
            Ok(clearance) if may_use(clearance, tool) || tool.starts_with(MODEL_LEAVE) => self,
            Ok(_) => self.denied("person", &format!("the person you act for may not use {}", text::preview(tool, 100))),
            Err(refusal) => self.denied("person", &refusal.detail),
        }
    }

    /// Takes an outsider's word only where it is stricter. No grant covers a call that it asks about.
    pub fn narrowed(mut self, ruling: Ruling) -> Self {
        if ruling.decision == Decision::Ask {
            self.routing.get_or_insert_with(rules::binding);
        }
        if ruling.decision > self.ruling.decision {
            self.ruling = ruling;
        }
        self
    }

    fn denied(self, basis: &str, cause: &str) -> Self {
        Self { ruling: Ruling::new(Decision::Deny, basis, format!("The call was denied: {cause}.")), ..self }
    }

    /// Only then can a revocation change it.
    pub fn is_allowed_by_rule(&self) -> bool {
        self.ruling.decision == Decision::Allow && self.ruling.basis.starts_with("rule:")
    }
}

fn may_use(clearance: &Clearance, tool: &str) -> bool {
    clearance.access.role >= Role::Member && any_matches(&clearance.tools, tool)
}

impl Policy {
    pub fn new(org: OrgId, rules: Arc<Rules>, catalogue: Catalogue) -> Self {
        let digest = Digest::of_json(&(rules.digest(), &catalogue));
        let tools = catalogue.tools.into_iter().map(Tool::new).collect();
        Self { org, rules, tools, directory: catalogue.directory, digest }
    }

    /// Two policies with one digest assess every call alike.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The tools that some call of could be allowed, for this person and an agent with these grants.
    pub fn offer(&self, clearance: &Clearance, granted: Option<&[String]>) -> Offer {
        let is_offered = |spec: &ToolSpec| {
            may_use(clearance, &spec.name)
                && granted.is_none_or(|granted| any_matches(granted, &spec.name))
                && self.rules.strictest(&spec.name, spec.tier).is_none_or(|rule| rule.decision != Decision::Deny)
        };
        let (tools, withheld) = self.tools.iter().map(|tool| tool.spec.clone()).partition(is_offered);
        Offer { tools, withheld }
    }

    pub fn assess(&self, call: &ToolCall) -> Assessment {
        self.assess_without(&[], &call.tool, &call.arguments).within_mandate(call)
    }

    /// As if the `allow` rules among `revoked` were not in the file.
    pub fn assess_without(&self, revoked: &[RuleId], name: &str, arguments: &Value) -> Assessment {
        if name.starts_with(MODEL_LEAVE) {
            let ruling = Ruling::new(Decision::Allow, "tier:network", "No ceiling keeps the session from the model.");
            return Assessment::new(Digest::of_json(&(name, arguments)), Tier::Network, ruling);
        }
        let Some(tool) = self.tool(name) else {
            let reason = format!("There is no tool named {:?}.", text::preview(name, 100));
            return Assessment::unknown(name, arguments, reason);
        };
        let (tier, raised) = tool.tier_of(arguments);
        let why = match raised {
            Some(escalation) => format!("This call {}, so its tier is {tier}.", escalation.trim_end_matches('.')),
            None => format!("The tier of {name} is {tier}."),
        };
        let ruling = match self.rules.strictest_without(revoked, name, tier) {
            Some(Match { number, decision }) => {
                let reason = match decision {
                    Decision::Allow => format!("Rule {number} allows {name}."),
                    Decision::Ask => format!("Rule {number} asks before {name} runs. {why}"),
                    Decision::Deny => format!("The call was denied: rule {number} of the policy forbids {name}."),
                };
                Ruling::new(decision, format!("rule:{number}"), reason)
            }
            None if tier <= Tier::Network => Ruling::new(Decision::Allow, format!("tier:{tier}"), why),
            None => Ruling::new(Decision::Ask, format!("tier:{tier}"), why),
        };
        let routing = if ruling.decision == Decision::Ask { self.rules.routing(name) } else { None };
        Assessment {
            routing,
            ..Assessment::new(tool.spec.fingerprint(arguments, &self.org, &self.directory), tier, ruling)
        }
    }

    /// What the call's fingerprint would be in another directory.
    pub(crate) fn fingerprint_in(&self, directory: &str, call: &ToolCall) -> Option<Digest> {
        Some(self.tool(&call.tool)?.spec.fingerprint(&call.arguments, &self.org, directory))
    }

    /// No one is asked about an evaluation's call. One that will not really run needs no leave, and any other goes without.
    pub fn rehearse(&self, context: &Context, name: &str, assessment: Assessment) -> Assessment {
        let is_real = self.tool(name).is_none_or(|tool| tool.spec.runs_in_rehearsal());
        let assessment = Assessment { fingerprint: context.bind(assessment.fingerprint), ..assessment };
        match (assessment.ruling.decision, is_real) {
            (Decision::Deny, _) | (Decision::Allow, true) => assessment,
            (Decision::Ask, true) => {
                assessment.denied("rehearsal", "it needs a person's leave, and an evaluation asks no one")
            }
            (_, false) => {
                let ruling = Ruling::new(Decision::Allow, "rehearsal", "It is answered from a recorded result.");
                Assessment { ruling, routing: None, ..assessment }
            }
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| &tool.spec)
    }

    pub fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.tool(name).map(|tool| &tool.spec)
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }
}
