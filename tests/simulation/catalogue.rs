//! The tools and the rules of every run.

use std::sync::Arc;

use permissions::policy::{Policy, Rules};
use schemas::{OrgId, delegation, tools::Catalogue};
use serde_json::{Value, from_value, json};

/// What the policy ought to say of a call. It is written out here, so that the policy is not its own judge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    Approval,
    /// An `always` for the tool does not reach it.
    ApprovalOfThisCall,
    Forbidden,
}

/// Given this target, a tool asks a person before it acts.
pub(crate) const ASKS: &str = "unsure";

/// What the model picks from: a tool, its target, and the leave that this needs.
pub(crate) const CALLS: &[(&str, &str, Needs)] = &[
    ("read", "one", Needs::Nothing),
    ("append", "one", Needs::Nothing),
    ("append", "two", Needs::Nothing),
    ("append", "three", Needs::Nothing),
    ("append", "four", Needs::Nothing),
    ("append", "five", Needs::Nothing),
    ("append", "all", Needs::ApprovalOfThisCall),
    ("put", "one", Needs::Approval),
    ("send", "one", Needs::Approval),
    ("send", "two", Needs::Approval),
    ("send", "all", Needs::ApprovalOfThisCall),
    ("read", ASKS, Needs::Nothing),
    ("append", ASKS, Needs::Nothing),
    ("drop", "one", Needs::Forbidden),
    ("misspelt", "one", Needs::Forbidden),
];

pub(crate) fn needs(tool: &str, arguments: &Value) -> Needs {
    if tool == delegation::TOOL {
        return Needs::Nothing;
    }
    let listed = CALLS.iter().find(|(name, target, _)| *name == tool && arguments["target"] == *target);
    listed.map_or(Needs::Forbidden, |&(_, _, needs)| needs)
}

pub(crate) fn catalogue() -> Catalogue {
    let tool = |name, tier, idempotent| {
        let raise = json!({"argument": "target", "pattern": "all", "tier": "destructive", "reason": "touches all"});
        json!({"name": name, "version": 1, "description": "", "tier": tier, "parameters": {},
               "idempotent": idempotent, "escalations": [raise]})
    };
    let tools = [
        tool("read", "read", true),
        tool("append", "write", false),
        tool("put", "write", true),
        tool("send", "exec", false),
        tool("drop", "write", false),
        tool(delegation::TOOL, "read", true),
    ];
    from_value(json!({"tools": tools, "directory": "/files"})).expect("the catalogue is well formed")
}

pub(crate) fn policy() -> Policy {
    let rules = json!([{"tool": "{append,drop}", "decision": "allow"}, {"tool": "drop", "decision": "deny"}]);
    let rules = Rules::new(&from_value::<Vec<_>>(rules).expect("the rules are well formed"));
    Policy::new(OrgId::default(), Arc::new(rules.expect("the rules are valid")), catalogue())
}
