use std::{sync::Arc, time::Duration};

use kit::config::Rule;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use schemas::{
    ActorId, ApprovalId, CallId, MessageId, OrgId, SessionId, TaskId, Timestamp,
    call::{LogPosition, Tier, ToolCall},
    permissions::{ApprovalStatus, Choice},
    receipts::Decision::{self, Allow, Ask, Deny},
    task::Surface,
    tools::{Catalogue, Escalation, ToolSpec},
};
use serde_json::{Value, json};

use super::*;

const TIERS: &[Tier] = &[Tier::Read, Tier::Network, Tier::Write, Tier::Exec, Tier::Destructive, Tier::Unknown];
const CHOICES: &[Choice] = &[Choice::Once, Choice::Session, Choice::Always, Choice::Deny];
const EXPIRY: Duration = Duration::from_secs(600);

fn start() -> Timestamp {
    Timestamp::from_millis(1_000_000)
}

fn raise(pattern: &str, tier: Tier) -> Escalation {
    Escalation { argument: "command".into(), pattern: pattern.into(), tier, reason: "deletes files".into() }
}

fn catalogue(tier: Tier, escalations: Vec<Escalation>) -> Catalogue {
    let (name, description, parameters) = ("shell".into(), String::new(), json!({}));
    let spec = ToolSpec {
        name,
        version: 1,
        description,
        tier,
        parameters,
        idempotent: false,
        escalations,
        reads: Default::default(),
        sends: Default::default(),
    };
    Catalogue { tools: vec![spec], directory: "/srv".into() }
}

fn policy(rules: &[Rule], catalogue: Catalogue) -> Policy {
    Policy::new(OrgId::default(), Arc::new(Rules::new(rules).unwrap()), catalogue)
}

fn shell(rules: &[Rule]) -> Policy {
    policy(rules, catalogue(Tier::Exec, vec![raise(r"\brm\b", Tier::Destructive)]))
}

fn rule(tool: &str, decision: Decision, up_to: Option<Tier>) -> Rule {
    Rule { tool: tool.into(), decision, up_to, approver: None, approvals: None, other_than_requester: None }
}

fn call(command: impl Into<Value>) -> ToolCall {
    ToolCall {
        remit: None,
        id: CallId::derive(&["call"]),
        session_id: SessionId::derive(&["session"]),
        task_id: TaskId::derive(&["task"]),
        position: LogPosition { reply: 1, message_id: MessageId::derive(&["reply"]) },
        tool: "shell".into(),
        arguments: json!({"command": command.into()}),
        surface: Surface::Http,
        agent: "default".into(),
        mandate: None,
        exposure: Default::default(),
    }
}

fn ask(policy: &Policy, call: &ToolCall) -> Question {
    let Assessment { fingerprint, tier, .. } = policy.assess(call);
    Question {
        requester: schemas::ActorId::owner(),
        routing: Default::default(),
        approved_by: Vec::new(),
        id: ApprovalId::derive(&[call.id.as_str()]),
        session_id: call.session_id.clone(),
        tool: call.tool.clone(),
        fingerprint,
        tier,
        status: ApprovalStatus::Pending,
        decision: None,
        decided_by: None,
        expires_at: start() + EXPIRY,
    }
}

fn answered(policy: &Policy, call: &ToolCall, choice: Choice) -> (Question, Vec<Leave>) {
    let mut question = ask(policy, call);
    let leave = question.answer(choice, &ActorId::owner(), start()).unwrap();
    (question, leave.into_iter().collect())
}

fn decide(policy: &Policy, call: &ToolCall, question: Option<&Question>, grants: &[Leave], after: Duration) -> Ruling {
    judge(call, &policy.assess(call), question, grants, start() + after)
}

#[test]
fn with_no_rules_only_reading_and_the_network_are_allowed() {
    let decisions = TIERS.iter().map(|&tier| policy(&[], catalogue(tier, vec![])).assess(&call("ls")).ruling.decision);
    assert_eq!(decisions.collect::<Vec<_>>(), [Allow, Allow, Ask, Ask, Ask, Ask]);
}

#[test]
fn the_strictest_rule_that_reaches_a_call_decides_it() {
    for (rules, command, decision, basis) in [
        (vec![rule("sh*", Allow, None)], "ls", Allow, "rule:1"),
        (vec![rule("fs_*", Allow, None)], "ls", Ask, "tier:exec"),
        (vec![rule("*", Allow, None)], "rm x", Ask, "tier:destructive"),
        (vec![rule("*", Allow, Some(Tier::Destructive))], "rm x", Allow, "rule:1"),
        (vec![rule("*", Allow, Some(Tier::Write))], "ls", Ask, "tier:exec"),
        (vec![rule("shell", Allow, None), rule("*", Ask, None)], "ls", Ask, "rule:2"),
        (vec![rule("*", Ask, None), rule("{a,shell}", Deny, None), rule("*", Deny, None)], "ls", Deny, "rule:2"),
    ] {
        let ruling = shell(&rules).assess(&call(command)).ruling;
        assert_eq!((ruling.decision, ruling.basis.as_str()), (decision, basis), "{rules:?} {command}");
    }
}

#[test]
fn an_unknown_tool_is_denied_whatever_is_allowed() {
    let unknown = ToolCall { tool: "€".repeat(5000), ..call("ls") };
    let ruling = shell(&[rule("*", Allow, Some(Tier::Destructive))]).assess(&unknown).ruling;
    assert_eq!((ruling.decision, ruling.basis.as_str()), (Deny, "unknown_tool"));
    assert!(ruling.reason.len() < 200, "{}", ruling.reason);
}

#[test]
fn an_escalation_looks_into_lists_and_fails_closed() {
    let raised = shell(&[]).assess(&call(json!(["sudo", "rm"])));
    assert_eq!(raised.ruling.reason, "This call deletes files, so its tier is destructive.");
    let broken = policy(&[], catalogue(Tier::Read, vec![raise("(", Tier::Destructive)]));
    assert_eq!(broken.assess(&call("ls")).tier, Tier::Destructive);
}

#[test]
fn an_escalation_reads_a_flag() {
    let policy = policy(&[], catalogue(Tier::Exec, vec![raise("true", Tier::Destructive)]));
    assert_eq!([true, false].map(|flag| policy.assess(&call(flag)).tier), [Tier::Destructive, Tier::Exec]);
}

#[test]
fn always_covers_the_tool_short_of_destructive_calls() {
    let policy = shell(&[]);
    for first in ["ls", "rm x"] {
        let (_, grants) = answered(&policy, &call(first), Choice::Always);
        let ruling = decide(&policy, &call("date"), None, &grants, SESSION_GRANT_LIFETIME * 400);
        assert_eq!((ruling.decision, ruling.approvers), (Allow, vec![ActorId::owner()]));
        assert_eq!(decide(&policy, &call("rm x"), None, &grants, Duration::ZERO).decision, Ask);
    }
}

#[test]
fn a_session_grant_is_that_call_in_that_session_for_a_day() {
    let (policy, same) = (shell(&[]), call("rm x"));
    let (_, grants) = answered(&policy, &same, Choice::Session);
    let elsewhere = ToolCall { session_id: SessionId::derive(&["other"]), ..same.clone() };
    let almost = SESSION_GRANT_LIFETIME - Duration::from_millis(1);
    for (call, after, decision) in [
        (&same, almost, Allow),
        (&same, SESSION_GRANT_LIFETIME, Ask),
        (&call("rm y"), Duration::ZERO, Ask),
        (&elsewhere, Duration::ZERO, Ask),
    ] {
        assert_eq!(decide(&policy, call, None, &grants, after).decision, decision, "{call:?} {after:?}");
    }
}

#[test]
fn an_approval_is_bound_to_what_was_shown() {
    let base = || catalogue(Tier::Exec, vec![]);
    let (asking, mut newer) = (policy(&[], base()), base());
    newer.tools[0].version = 2;
    let (question, _) = answered(&asking, &call("ls"), Choice::Once);
    let decision = |policy: &Policy, command| decide(policy, &call(command), Some(&question), &[], EXPIRY).decision;
    assert_eq!(decision(&asking, "ls"), Allow);
    assert_eq!(decision(&asking, "ls -l"), Deny);
    for changed in [newer, Catalogue { directory: "/".into(), ..base() }, catalogue(Tier::Destructive, vec![])] {
        let changed = policy(&[], changed);
        assert_ne!(changed.digest(), asking.digest());
        assert_eq!(decision(&changed, "ls"), Deny);
    }
}

#[test]
fn a_question_takes_one_answer_and_none_after_its_expiry() {
    let (policy, owner) = (shell(&[]), ActorId::owner());
    let mut question = ask(&policy, &call("ls"));
    assert_eq!(question.answer(Choice::Once, &owner, start() + EXPIRY), Err(ApprovalStatus::Expired));
    assert_eq!(decide(&policy, &call("ls"), Some(&question), &[], EXPIRY).decision, Deny);
    assert_eq!(question.answer(Choice::Deny, &owner, start()), Ok(None));
    assert_eq!(question.answer(Choice::Always, &owner, start()), Err(ApprovalStatus::Denied));
}

#[test]
fn an_edit_is_a_new_call_that_has_the_leave_unless_its_tier_is_higher() {
    let (policy, owner, now) = (shell(&[]), ActorId::owner(), Duration::ZERO);
    // The decisions on the edited call, and then on a later call with its arguments and with the model's.
    for (proposed, edited, choice, decisions) in [
        ("ls", "date", Choice::Once, [Allow, Ask, Ask]),
        ("ls", "date", Choice::Session, [Allow, Allow, Ask]),
        ("ls", "date", Choice::Always, [Allow, Allow, Allow]),
        ("rm x", "ls", Choice::Always, [Allow, Allow, Ask]),
        ("rm x", "rm y", Choice::Session, [Allow, Allow, Ask]),
        ("ls", "rm x", Choice::Session, [Ask, Ask, Ask]),
        ("ls", "rm x", Choice::Always, [Ask, Ask, Ask]),
    ] {
        let (proposed, edited) = (call(proposed), call(edited));
        let mut old = ask(&policy, &proposed);
        let mut amend = || old.amend(ApprovalId::generate(), &policy.assess(&edited), choice, &owner, start(), EXPIRY);
        let Amendment { question, leave } = amend().unwrap();
        assert_eq!(amend(), Err(ApprovalStatus::Edited));
        let grants = Vec::from_iter(leave);
        let decision = |call, question| decide(&policy, call, question, &grants, now).decision;
        let made = [decision(&edited, Some(&question)), decision(&edited, None), decision(&proposed, None)];
        assert_eq!(made, decisions, "{edited:?} {choice}");
        for (call, question) in [(&proposed, &old), (&edited, &old), (&proposed, &question)] {
            assert_eq!(decision(call, Some(question)), Deny);
        }
        assert_eq!(decide(&shell(&[rule("*", Deny, None)]), &edited, Some(&question), &grants, now).decision, Deny);
    }
}

fn any_rules() -> impl Strategy<Value = Vec<Rule>> {
    let up_to = proptest::option::of(select(&TIERS[..5]));
    let one = (select(&["*", "shell", "sh?ll", "fs_*"][..]), select(&[Allow, Allow, Ask, Deny][..]), up_to)
        .prop_map(|(tool, decision, up_to)| rule(tool, decision, up_to.filter(|_| decision == Allow)));
    vec(one, 0..4)
}

fn any_catalogue() -> impl Strategy<Value = Catalogue> {
    let escalation = (select(&["a", "^b", "ab$", "("][..]), select(TIERS)).prop_map(|(pattern, to)| raise(pattern, to));
    (select(TIERS), vec(escalation, 0..3)).prop_map(|(tier, escalations)| catalogue(tier, escalations))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn arguments_never_lower_a_tier(catalogue in any_catalogue(), command in "[ab]{0,3}") {
        let mut fewer = catalogue.clone();
        fewer.tools[0].escalations.pop();
        let own = catalogue.tools[0].tier;
        let tier = |catalogue| policy(&[], catalogue).assess(&call(command.as_str())).tier;
        let (with_fewer, with_all) = (tier(fewer), tier(catalogue));
        prop_assert!(own <= with_fewer && with_fewer <= with_all);
    }

    #[test]
    fn the_order_of_rules_decides_nothing(
        (rules, shuffled) in any_rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
        catalogue in any_catalogue(),
    ) {
        let decision = |rules| policy(rules, catalogue.clone()).assess(&call("ab")).ruling.decision;
        prop_assert_eq!(decision(&rules), decision(&shuffled));
    }

    #[test]
    fn revoking_a_rule_is_deleting_it_wherever_it_stands_and_never_loosens(
        (rules, shuffled) in any_rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
        catalogue in any_catalogue(),
    ) {
        let (call, reordered) = (call("ab"), policy(&shuffled, catalogue.clone()));
        let checked = Rules::new(&rules).unwrap();
        for revoked in checked.iter() {
            let stays = |(_, listed): &(_, &schemas::permissions::Rule)| listed.id != revoked.id || listed.decision != Allow;
            let rest: Vec<_> = rules.iter().cloned().zip(checked.iter()).filter(stays).map(|(rule, _)| rule).collect();
            let without = reordered.assess_without(std::slice::from_ref(&revoked.id), &call.tool, &call.arguments);
            prop_assert_eq!(without.ruling.decision, policy(&rest, catalogue.clone()).assess(&call).ruling.decision);
            prop_assert!(without.ruling.decision >= reordered.assess(&call).ruling.decision);
        }
    }

    #[test]
    fn a_deny_rule_beats_every_grant_and_approval(
        mut rules in any_rules(), catalogue in any_catalogue(), choice in select(CHOICES), asked: bool,
    ) {
        let (question, grants) = answered(&policy(&rules, catalogue.clone()), &call("ab"), choice);
        rules.push(rule("shell", Deny, None));
        let ruling = decide(&policy(&rules, catalogue), &call("ab"), asked.then_some(&question), &grants, EXPIRY);
        prop_assert_eq!(ruling.decision, Deny);
    }

    #[test]
    fn nothing_overrides_a_persons_no(rules in any_rules(), catalogue in any_catalogue(), other in select(CHOICES)) {
        let policy = policy(&rules, catalogue);
        let (refused, _) = answered(&policy, &call("ab"), Choice::Deny);
        let (_, grants) = answered(&policy, &call("ab"), other);
        prop_assert_eq!(decide(&policy, &call("ab"), Some(&refused), &grants, Duration::ZERO).decision, Deny);
    }

    #[test]
    fn blanket_leave_reaches_a_destructive_call_only_by_name(
        rules in any_rules(), catalogue in any_catalogue(), command in "[ab]{0,3}",
    ) {
        let (policy, call) = (policy(&rules, catalogue), call(command));
        let (_, grants) = answered(&policy, &call, Choice::Always);
        let tier = policy.assess(&call).tier;
        if tier >= Tier::Destructive && decide(&policy, &call, None, &grants, Duration::ZERO).decision == Allow {
            prop_assert!(rules.iter().any(|rule| rule.up_to == Some(tier)));
        }
    }
}
