//! Saving policies, and how their scopes combine.

use schemas::{
    policy::{Explanation, PolicyRow},
    task::TaskStatus,
};
use serde_json::{Value, json};

use super::{decision, draft, installation, push_agent, read, rule, save, say_to};
use crate::teams::{answer, audited, comes_to, order, start, write};

#[tokio::test]
async fn a_policy_has_versions_decides_the_very_next_call_and_outlasts_a_restart() {
    let mut chancery = installation().start().await;
    let allowing = rule("fs_write", "notes/*", "allow");
    assert_eq!(save(&chancery, "files", "org", "rules", &allowing).await.policy.version, 1);
    assert_eq!(save(&chancery, "files", "org", "rules", &allowing).await.policy.version, 1);
    let allowed = chancery.ask(&write("notes/a.txt", "a")).await;
    assert_eq!(decision(&chancery, &allowed).await["basis"], "policy:org/files@1#1");
    assert_eq!(chancery.ask(&write("notes/../b.txt", "b")).await.status, TaskStatus::AwaitingApproval);

    let denying = draft("org", "rules", &(rule("fs_write", "*", "deny") + "name = 'frozen'"));
    chancery.put("/v1/policies/files?replaces=0", denying.clone()).await.problem(409, "outdated");
    chancery.put("/v1/policies/files?replaces=1", denying).await.ok();
    let [held] = chancery.pending().await;
    chancery.decide(&held, "always").await;
    assert!(say_to(&chancery, &write("notes/c.txt", "c")).await.contains("rule frozen of the policy files"));
    chancery.restart().await;
    assert!(say_to(&chancery, &write("notes/c.txt", "c")).await.contains("denied"));
    assert!(!chancery.root().join("b.txt").exists());

    chancery.delete("/v1/policies/files").await.ok();
    chancery.get("/v1/policies/files").await.problem(404, "not_found");
    let versions: Vec<PolicyRow> = chancery.items("/v1/policies/files/versions").await;
    assert_eq!(
        Vec::from_iter(versions.iter().map(|row| (row.version, row.removed))),
        [(3, true), (2, false), (1, false)]
    );
    assert_eq!(audited(&chancery, "action=policy_removed").await.facts["version"], "3");
}

#[tokio::test]
async fn an_inner_scope_only_tightens_and_no_grant_lifts_a_policys_ask() {
    let chancery = installation().file("a.txt", "a").start().await;
    let (acme, admin) = (chancery.found("Acme").await, chancery.hire("Admin", "admin").await);
    push_agent(&chancery, "clerk").await;
    chancery.post("/v1/workspaces", json!({"name": "Lab", "members": ["owner"]})).await.ok();
    comes_to(&chancery, "/v1/workspaces/lab", 200).await;
    let first = chancery.ask(&write("first.txt", "x")).await;
    chancery.decide(&chancery.pending::<1>().await[0], "always").await;
    chancery.output(&first).await;

    let floor = draft("installation", "rules", &rule("fs_write", "*.sh", "ask"));
    for account in [&acme, &admin] {
        account.put("/v1/policies/floor", floor.clone()).await.problem(403, "forbidden");
    }
    chancery.put("/v1/policies/floor", floor).await.ok();
    admin.put("/v1/policies/floor", draft("org", "rules", "rules = []")).await.problem(403, "forbidden");
    admin.delete("/v1/policies/floor").await.problem(403, "forbidden");
    let loosening = save(&acme, "floor", "org", "rules", &rule("fs_write", "*.sh", "allow")).await;
    assert_eq!(loosening.warnings[0].kind.to_string(), "contradicted");
    for account in [&*chancery, &acme] {
        let task = account.ask(&write("run.sh", "x")).await;
        assert_eq!(decision(account, &task).await["basis"], "policy:installation/floor@1#1");
        let [held] = account.pending().await;
        account
            .post(&format!("/v1/approvals/{}", held.id), json!({"decision": "always"}))
            .await
            .problem(400, "invalid_request");
        account.decide(&held, "once").await;
        assert!(!account.output(&task).await.contains("denied"));
    }

    save(&chancery, "clerk", "agent:clerk", "rules", &rule("fs_read", "a.txt", "deny")).await;
    save(&chancery, "lab", "workspace:lab", "rules", "[[rules]]\ntool = 'fs_list'\ndecision = 'deny'").await;
    let (list, handed_on) =
        (order("fs_list", json!({})), order("delegate", json!({"briefs": [read("a.txt")], "agent": "default"})));
    for (task, is_denied) in [
        (json!({"prompt": read("a.txt")}), false),
        (json!({"prompt": read("./a.txt"), "agent": "clerk"}), true),
        (json!({"prompt": handed_on, "agent": "clerk"}), true),
        (json!({"prompt": list}), false),
        (json!({"prompt": list, "workspace": "lab"}), true),
    ] {
        assert_eq!(answer(&chancery, task.clone()).await.contains("denied"), is_denied, "{task}");
    }
    assert_eq!(acme.items::<PolicyRow>("/v1/policies").await.len(), 2);
}

#[tokio::test]
async fn an_approval_does_not_outlive_a_policy_that_wants_more_approvers() {
    let chancery = installation().start().await;
    let task = chancery.ask(&write("a.txt", "a")).await;
    save(&chancery, "two", "org", "rules", &(rule("fs_write", "*", "ask") + "approvals = 2")).await;
    chancery.decide(&chancery.pending::<1>().await[0], "once").await;
    assert!(chancery.output(&task).await.contains("other approvers"));
}

#[tokio::test]
async fn cedar_is_validated_when_saved_and_decides_by_person_and_argument() {
    let chancery = installation().start().await;
    let cedar = |source: &str| json!({"scope": "org", "kind": "cedar", "configuration": {"source": source}});
    let nested =
        format!("permit (principal, action, resource) when {{ {}true{} }};", "(".repeat(5000), ")".repeat(5000));
    for (source, cause) in [
        ("permit (principal, action);", "Cedar"),
        ("\nforbid (principal, action == Action::\"fs_wrote\", resource);", "line 2"),
        (
            "forbid (principal, action == Action::\"shell\", resource) when { context.arguments.comand == \"\" };",
            "command",
        ),
        ("@decison(\"ask\") forbid (principal, action, resource);", "`@decison`"),
        ("forbid (principal == ?principal, action, resource);", "template"),
        (&nested, "nesting"),
    ] {
        let refusal = chancery.put("/v1/policies/rich", cedar(source)).await;
        assert!(refusal.problem(400, "invalid_request").contains(cause), "{}", refusal.text);
    }
    let source = r#"
        @id("own-folder") permit (principal in Role::"member", action == Action::"fs_write", resource)
        when { context.arguments.path like "team/*" };
        @id("scripts") @decision("ask") forbid (principal, action in [Action::"fs_write"], resource)
        when { context.arguments.path like "*.sh" };
        forbid (principal, action, resource == Agent::"default") when { context.tier == "exec" };"#;
    chancery.put("/v1/policies/rich", cedar(source)).await.ok();
    let ada = chancery.hire("Ada", "member").await;
    for (account, prompt, outcome) in [
        (&ada, write("team/a.txt", "a"), ["allow", "policy:org/rich@1#own-folder"]),
        (&ada, write("team/../a.txt", "a"), ["ask", "tier:write"]),
        (&*chancery, write("team/a.txt", "a"), ["ask", "tier:write"]),
        (&ada, write("team/a.sh", "a"), ["ask", "policy:org/rich@1#scripts"]),
        (&ada, order("shell", json!({"command": "true"})), ["deny", "policy:org/rich@1#3"]),
    ] {
        let made = decision(account, &start(account, json!({ "prompt": prompt })).await).await;
        assert_eq!([&made["decision"], &made["basis"]], outcome, "{prompt}");
    }
    // A `forbid` that cannot be evaluated holds.
    let told: Explanation = chancery.post("/v1/policy/explain", json!({"tool": "fs_write"})).await.parse();
    assert_eq!(told.finding.basis, "policy:org/rich@1#scripts");

    chancery.post("/v1/teams", json!({"name": "Ops", "members": ["owner"]})).await.ok();
    chancery
        .put("/v1/policies/rich", cedar(r#"forbid (principal in Group::"team:ops", action, resource);"#))
        .await
        .ok();
    let is_denied =
        async || super::say_to(&chancery, &order("fs_list", json!({}))).await.contains("rich").then_some(());
    chancery_tests::eventually("the owner's team to count", is_denied).await;
}

#[tokio::test]
async fn a_draft_that_cannot_mean_what_it_says_is_refused_with_the_cause() {
    let chancery = installation().start().await;
    let many = rule("fs_read", "a", "deny").repeat(2001);
    for (scope, kind, configuration, cause) in [
        ("org", "rules", &*rule("fs_read, fs_write", "a", "deny"), "no spaces"),
        ("org", "rules", &rule("fs_read", "[a", "deny"), "rule 1: \"[a\" is not a glob"),
        ("org", "rules", &many, "at most 2000"),
        ("workspace:nowhere", "rules", "rules = []", "nowhere"),
        ("org", "hosts", "deny = ['https://example.org/']", "is not a host"),
        ("org", "models", "", "give `allow`"),
        ("org", "labels", "order = ['public', 'confidential', 'internal', 'restricted']", "only tighten"),
        ("agent:a", "retention", "days = 1", "`org` or `installation`"),
        ("org", "perimeter", "folders.hr = 'secret'", "the labels are public, internal"),
        ("org", "perimeter", "folders.'hr/*' = 'restricted'", "not a folder's path"),
        ("org", "perimeter", "[[ceilings]]\nlabel = 'public'\nabove = 'ask'", "exactly one"),
        ("org", "dlp", "[[rules]]\nname = 'a'\npattern = '('\naction = 'flag'", "not a regular expression"),
        ("org", "dlp", "[[rules]]\npattern = 'a'\naction = 'flag'", "and a `name`"),
        (
            "org",
            "breaker",
            "signal = 'error_rate'\nlimit = 50\nwindow_seconds = 9\ncontainment = 'notify'",
            "from 0 to 1",
        ),
    ] {
        let refusal = chancery.put("/v1/policies/bad", draft(scope, kind, configuration)).await;
        assert!(
            (400..500).contains(&refusal.status) && refusal.json["detail"].as_str().unwrap().contains(cause),
            "{}",
            refusal.text
        );
    }
    assert!(chancery.items::<Value>("/v1/policies").await.is_empty());
}
