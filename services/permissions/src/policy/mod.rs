//! The evaluator: what a call may do, given the rules, the catalogue and what people have said. It has no I/O and
//! no clock. [`Policy::assess`] needs nothing that is stored, and [`judge`] adds what is.

mod judge;
mod rules;
#[cfg(test)]
mod tests;
mod tier;

use std::sync::Arc;

pub use judge::{Amendment, Leave, Question, Ruling, SESSION_GRANT_LIFETIME, judge};
pub use rules::{BLANKET_TIER, Match, Rules};
use schemas::{
    Digest, OrgId, RuleId,
    call::{Tier, ToolCall},
    receipts::Decision,
    text,
    tools::Catalogue,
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
}

impl Assessment {
    /// Denies a call whose tool is not known, and which so has neither a tier nor a fingerprint that could be admitted.
    pub fn of_unknown_tool(call: &ToolCall, reason: String) -> Self {
        Self::unknown(&call.tool, &call.arguments, reason)
    }

    fn unknown(tool: &str, arguments: &Value, reason: String) -> Self {
        let fingerprint = Digest::of_json(&(tool, arguments));
        Self { fingerprint, tier: Tier::Unknown, ruling: Ruling::new(Decision::Deny, "unknown_tool", reason) }
    }

    /// No rule, grant or person lets a subagent use a tool that its parent did not give it.
    pub fn within_mandate(self, call: &ToolCall) -> Self {
        if call.mandate.as_ref().is_none_or(|mandate| mandate.tools.contains(&call.tool)) {
            return self;
        }
        let reason = format!("The call was denied: this subagent was not given {}.", text::preview(&call.tool, 100));
        Self { ruling: Ruling::new(Decision::Deny, "mandate", reason), ..self }
    }

    /// Only then can a revocation change it.
    pub fn is_allowed_by_rule(&self) -> bool {
        self.ruling.decision == Decision::Allow && self.ruling.basis.starts_with("rule:")
    }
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

    pub fn assess(&self, call: &ToolCall) -> Assessment {
        self.assess_without(&[], &call.tool, &call.arguments).within_mandate(call)
    }

    /// As if the `allow` rules among `revoked` were not in the file.
    pub fn assess_without(&self, revoked: &[RuleId], name: &str, arguments: &Value) -> Assessment {
        let Some(tool) = self.tools.iter().find(|tool| tool.spec.name == name) else {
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
        Assessment { fingerprint: tool.spec.fingerprint(arguments, &self.org, &self.directory), tier, ruling }
    }
}
