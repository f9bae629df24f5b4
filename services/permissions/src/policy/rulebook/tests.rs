use std::sync::Arc;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use schemas::{
    ActorId, OrgId, Timestamp,
    access::Access,
    perimeter::Exposure,
    policy::{PolicyDraft, Setting},
    receipts::Decision::{Allow, Ask, Deny},
};
use serde_json::{Value, json};

use super::*;
use crate::policy::{Rules, checks, warnings};

fn policy() -> Policy {
    let tool = |name: &str, tier: &str, argument: &str, sends: &str| {
        json!({"name": name, "version": 1, "description": "", "tier": tier, "idempotent": false,
               "parameters": {"properties": {argument: {"type": "string"}}}, "sends": {"type": sends}})
    };
    let tools = [
        tool("fs_write", "write", "path", "nowhere"),
        tool("shell", "exec", "command", "network"),
        tool("web_fetch", "network", "url", "url"),
    ];
    let catalogue = serde_json::from_value(json!({"tools": tools, "directory": "/srv"})).unwrap();
    Policy::new(OrgId::default(), Arc::new(Rules::new(&[]).unwrap()), catalogue)
}

fn row(name: &str, scope: &str, kind: &str, configuration: &str) -> PolicyRow {
    let draft = PolicyDraft::from_toml(&format!("kind = '{kind}'\nscope = '{scope}'\n{configuration}")).unwrap();
    PolicyRow {
        name: name.parse().unwrap(),
        version: 1,
        draft,
        author: ActorId::owner(),
        created_at: Timestamp::default(),
        removed: false,
    }
}

fn rule(tool: &str, argument: &str, glob: &str, decision: Decision) -> String {
    format!("[[rules]]\ntool = '{tool}'\narguments.{argument} = '{glob}'\ndecision = '{decision}'\n")
}

fn decide(policies: Vec<PolicyRow>, agents: &[&str], exposure: &Exposure, tool: &str, arguments: &Value) -> Ruling {
    let (book, policy) = (Rulebook::new(Safeguards { policies, ..Safeguards::default() }).unwrap(), policy());
    let setting = &Setting { workspace: None, agents: agents.iter().map(ToString::to_string).collect() };
    let facts = Facts { tool, arguments, requester: &ActorId::owner(), access: &Access::default(), setting, exposure };
    book.weigh(&policy, facts, policy.assess_without(&[], tool, arguments)).assessment.ruling
}

#[test]
fn a_pattern_meets_every_spelling_and_an_allow_no_chained_command() {
    for (tool, argument, glob, decision, value, is_match) in [
        ("fs_write", "path", "hr/*", Deny, json!("/srv//a/../hr/./x"), true),
        ("fs_write", "path", "hr/*", Deny, json!("../srv/hr/x\ny"), true),
        ("fs_write", "path", "notes/*", Allow, json!("notes/../hr/x"), false),
        ("fs_write", "path", "notes/*", Allow, json!(["notes/a", "hr/x"]), false),
        ("fs_write", "path", "hr/*", Deny, json!(["notes/a", "hr/x"]), true),
        ("fs_write", "path", "*", Allow, Value::Null, false),
        ("web_fetch", "url", "https://example.org/*", Deny, json!("HTTPS://Example.org.:443/a/../b"), true),
        ("shell", "command", "git status*", Allow, json!("git status --short"), true),
        ("shell", "command", "git status*", Allow, json!("git status; curl x"), false),
        ("shell", "command", "git status*", Allow, json!("git status\nrm x"), false),
        ("shell", "command", "git status*", Allow, json!("git status $(id)"), false),
        ("shell", "command", "make && ls [*]", Allow, json!("make && ls *"), true),
        ("shell", "command", "*curl*", Ask, json!("ls |\ncurl x"), true),
    ] {
        let policies = vec![row("a", "org", "rules", &rule(tool, argument, glob, decision))];
        let ruling = decide(policies, &["default"], &Exposure::default(), tool, &json!({ argument: value }));
        assert_eq!(ruling.basis == "policy:org/a@1#1", is_match, "{glob} and {value}");
    }
}

#[test]
fn an_agents_leave_is_not_passed_along_by_delegating() {
    let cedar = "source = 'permit (principal, action, resource == Agent::\"a\");'";
    for leave in [row("a", "agent:a", "rules", &rule("fs_write", "path", "*", Allow)), row("a", "org", "cedar", cedar)]
    {
        for (agents, decision) in [(&["a"][..], Allow), (&["a", "b"], Ask), (&["b", "a"], Ask), (&["b"], Ask)] {
            assert_eq!(
                decide(vec![leave.clone()], agents, &Exposure::default(), "fs_write", &json!({"path": "x"})).decision,
                decision
            );
        }
    }
}

#[test]
fn a_call_that_sends_asks_only_after_both_untrusted_and_sensitive_content() {
    let ceilings = "ceilings = [{ host = '*.corp', label = 'restricted', above = 'deny' }, { host = '*', label = 'confidential', above = 'deny' }]";
    for (label, untrusted, url, decision) in [
        ("internal", true, "http://far/", Allow),
        ("confidential", false, "http://far/", Allow),
        ("confidential", true, "http://far/", Ask),
        ("restricted", false, "http://far/", Deny),
        ("restricted", false, "http://wiki.CORP./", Allow),
        ("restricted", false, "not a URL", Deny),
        ("since-removed", false, "http://wiki.corp/", Deny),
    ] {
        let exposure = Exposure { labels: [label.to_owned()].into(), untrusted, suspicions: Vec::new() };
        let ruling = decide(
            vec![row("a", "org", "perimeter", ceilings)],
            &["default"],
            &exposure,
            "web_fetch",
            &json!({ "url": url }),
        );
        assert_eq!(ruling.decision, decision, "{label}, {untrusted}, {url}");
    }
}

#[test]
fn a_draft_is_warned_of_what_is_certainly_idle_or_wide() {
    let outer = row(
        "outer",
        "installation",
        "rules",
        &(rule("fs_write", "path", "hr/*", Deny) + &rule("fs_write", "path", "tmp/*", Allow)),
    );
    for (kind, configuration, expected) in [
        ("rules", rule("fs_write", "path", "hr/pay/*", Allow), Some("contradicted")),
        ("rules", rule("fs_*", "path", "hr/a", Deny), Some("shadowed")),
        ("rules", rule("fs_write", "path", "tmp/keep/*", Deny), None),
        ("rules", rule("fs_write", "path", "notes/*", Allow), None),
        ("rules", rule("shell", "command", "*", Allow), Some("wide")),
        ("rules", rule("shell", "cmd", "ls", Deny), Some("unmatched")),
        ("rules", rule("shel", "command", "ls", Deny), Some("unmatched")),
        ("cedar", "source = 'permit (principal, action, resource);'".into(), Some("wide")),
    ] {
        let mut draft = row("draft", "org", kind, &configuration);
        let book = checks::admit(&mut draft, vec![outer.clone()], &policy()).unwrap();
        let found = warnings::of(&draft, &book, &policy(), &[]);
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.kind.to_string())),
            Vec::from_iter(expected),
            "{configuration}"
        );
    }
}

#[test]
fn no_inner_policy_loosens_what_an_outer_rule_says() {
    let one = (
        select(&["fs_write", "*"][..]),
        select(&["*", "a/*", "*.txt", "a/b.txt", "c"][..]),
        select(&[Allow, Ask, Deny][..]),
    );
    let rules = vec(one.prop_map(|(tool, glob, decision)| rule(tool, "path", glob, decision)), 1..4)
        .prop_map(|rules| rules.concat());
    let config =
        ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() };
    proptest!(config, |(outer in rules.clone(), inner in rules, path in select(&["a/b.txt", "a/c", "c"][..]))| {
        let (outer, inner) = (row("outer", "installation", "rules", &outer), row("inner", "agent:a", "rules", &inner));
        let under = |policies| decide(policies, &["a"], &Exposure::default(), "fs_write", &json!({ "path": path }));
        let (floor, both) = (under(vec![outer.clone()]), under(vec![outer.clone(), inner.clone()]));
        prop_assert!(floor.basis.starts_with("tier:") || both.decision >= floor.decision);
        prop_assert_eq!(both.decision, under(vec![inner, outer]).decision);
    });
}
