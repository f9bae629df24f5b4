//! The evaluator: what a call may do, given the rules, the catalogue and what people have said. It has no I/O and
//! no clock. [`Policy::assess`] needs nothing that is stored, and [`judge`] adds what is.

mod judge;
mod rules;
#[cfg(test)]
mod tests;
mod tier;

use std::sync::Arc;

pub use judge::{Leave, Question, Ruling, SESSION_GRANT_LIFETIME, judge};
pub use rules::{BLANKET_TIER, Match, Rules};
use schemas::{
    Digest, OrgId,
    call::{Tier, ToolCall},
    receipts::Decision,
    text,
    tools::Catalogue,
};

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
        let fingerprint = Digest::of_json(&(&call.tool, &call.arguments));
        Self { fingerprint, tier: Tier::Unknown, ruling: Ruling::new(Decision::Deny, "unknown_tool", reason) }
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
        let Some(tool) = self.tools.iter().find(|tool| tool.spec.name == call.tool) else {
            let reason = format!("There is no tool named {:?}.", text::preview(&call.tool, 100));
            return Assessment::of_unknown_tool(call, reason);
        };
        let (tier, raised) = tool.tier_of(&call.arguments);
        let name = &call.tool;
        let why = match raised {
            Some(escalation) => format!("This call {}, so its tier is {tier}.", escalation.trim_end_matches('.')),
            None => format!("The tier of {name} is {tier}."),
        };
        let ruling = match self.rules.strictest(name, tier) {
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
        Assessment { fingerprint: tool.spec.fingerprint(&call.arguments, &self.org, &self.directory), tier, ruling }
    }
}
