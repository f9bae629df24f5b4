//! Kill switches, and the epoch that makes them hold at once.

use chancery_tests::{Account, Gate, Installation, Reply, Signal, until};
use kit::fail_point::Trigger;
use schemas::{
    ServiceName,
    containment::KillSwitch,
    receipts::EffectStatus,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use super::{decision, failure, follow, installation, push_agent, rule, save, say_to};
use crate::teams::{audited, order, start, write};

async fn throw(account: &Account, scope: &str, target: Option<&str>) -> KillSwitch {
    account.post("/v1/kill-switches", json!({"scope": scope, "target": target, "reason": "A drill"})).await.parse()
}

async fn lift(account: &Account, switch: &KillSwitch) {
    account.delete(&format!("/v1/kill-switches/{}", switch.id)).await.ok();
}

#[tokio::test]
#[ignore = "make test-full"]
async fn each_scope_stops_its_own_work_and_no_other_through_a_restart_until_it_is_lifted() {
    let other = "[models.other]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'other'";
    let mut chancery = installation().toml(other).start().await;
    let acme = chancery.found("Acme").await;
    push_agent(&chancery, "clerk").await;
    for (scope, target) in
        [("tool", json!("shel")), ("model", json!("gpt")), ("agent", json!("clark")), ("tool", Value::Null)]
    {
        let refusal =
            chancery.post("/v1/kill-switches", json!({"scope": scope, "target": target, "reason": "r"})).await;
        assert!(matches!(refusal.status, 400 | 404), "{}", refusal.text);
    }
    acme.post("/v1/kill-switches", json!({"scope": "installation", "reason": "r"})).await.problem(403, "forbidden");

    let list = order("fs_list", json!({}));
    let works = async |account: &Account, task: Value| {
        start(account, task).await.output.is_some_and(|told| !told.contains("kill switch"))
    };
    let tasks = [
        json!({"prompt": "Hi"}),
        json!({"prompt": list}),
        json!({"prompt": "Hi", "agent": "clerk"}),
        json!({"prompt": "Hi", "model": "other"}),
    ];
    for (scope, target, expected) in [
        ("tool", Some("fs_*"), [true, false, true, true, true]),
        ("agent", Some("@Clerk"), [true, true, false, true, true]),
        ("model", Some("other"), [true, true, true, false, true]),
        ("org", None, [false, false, false, false, true]),
        ("installation", None, [false; 5]),
    ] {
        let switch = throw(&chancery, scope, target).await;
        let mut found = Vec::new();
        for (account, task) in tasks.iter().map(|task| (&*chancery, task)).chain([(&acme, &tasks[1])]) {
            found.push(works(account, task.clone()).await);
        }
        assert_eq!(found, expected, "{scope}");
        if scope != "installation" {
            lift(&chancery, &switch).await;
        }
    }
    let [switch] = acme.items::<KillSwitch>("/v1/kill-switches").await.try_into().unwrap();
    acme.delete(&format!("/v1/kill-switches/{}", switch.id)).await.problem(403, "forbidden");
    chancery.restart().await;
    assert_eq!(throw(&chancery, "installation", None).await, switch);
    assert!(failure(&chancery, &chancery.submit("Hi").await, "halted").await.contains("the installation: A drill"));
    lift(&chancery, &switch).await;
    assert!(works(&chancery, tasks[1].clone()).await);
    audited(&chancery, "action=kill_switch_lifted&search=installation").await;
}

#[tokio::test]
async fn a_switch_ends_a_reply_that_is_streaming_and_a_call_that_is_running() {
    let chancery = installation().start().await;
    let gate = Gate::new();
    let endless = Reply::stream().text("On and on").hold(&gate);
    chancery
        .model
        .set_script(move |request| if request.prompt() == "Ramble" { endless.clone() } else { follow(request) });
    save(&chancery, "shell", "org", "rules", "[[rules]]\ntool = 'shell'\ndecision = 'allow'").await;
    let (rambling, sleeping) = (
        chancery.submit("Ramble").await,
        chancery.submit(&order("shell", json!({"command": "touch began; sleep 999"}))).await,
    );
    gate.reached().await;
    until("the command to begin", || chancery.root().join("began").exists()).await;

    throw(&chancery, "org", None).await;
    chancery.model.abandoned(1).await;
    for task in [&rambling, &sleeping] {
        failure(&chancery, task, "halted").await;
    }
    let effect = chancery.effect(EffectStatus::Failed).await;
    assert!(chancery.get(&format!("/v1/tasks/{}/timeline", effect.task_id)).await.text.contains("was cancelled"));
}

/// Leaves a write allowed and not yet admitted, for as long as `change` takes.
async fn overtake(chancery: &Installation, path: &str, change: impl Future<Output = ()>) -> Task {
    let tools = chancery.process("tools").await;
    let armed = chancery.arm_in(ServiceName::Tools, "tools.before_admit", Trigger { skip: 0, pause: true });
    let task = chancery.submit(&write(path, "x")).await;
    armed.fired().await;
    until("tools to pause", || tools.is_paused() || !tools.is_alive()).await;
    change.await;
    tools.signal(Signal::SIGCONT);
    chancery.settled(&task).await
}

#[tokio::test]
async fn an_allow_from_before_a_change_is_decided_again() {
    let chancery = installation().allow("fs_write").start().await;
    // The gate has the catalogue for a second at most, and a policy cannot be saved without it.
    save(&chancery, "open", "org", "rules", &rule("fs_read", "x", "deny")).await;
    let unrelated = overtake(&chancery, "a.txt", async { drop(chancery.delete("/v1/policies/open").await.ok()) }).await;
    assert_eq!((unrelated.status, &*chancery.read("a.txt")), (TaskStatus::Completed, "x"));

    let stopped = overtake(&chancery, "b.txt", async { drop(throw(&chancery, "installation", None).await) }).await;
    assert!(decision(&chancery, &stopped).await["basis"].as_str().unwrap().starts_with("kill_switch:"));
    assert!(!chancery.root().join("b.txt").exists());
    let export = chancery.verified_export().await;
    for (task, expected) in [(&unrelated, ["allow", "allow"]), (&stopped, ["allow", "deny"])] {
        assert_eq!(Vec::from_iter(export.about(task, "decision").iter().map(|it| it["decision"].clone())), expected);
    }
}

#[tokio::test]
async fn a_switch_holds_after_a_crash_in_its_request_and_a_lost_store_does_not_jam_the_gate() {
    let mut chancery = installation().allow("fs_write").start().await;
    let armed = chancery.arm_in(ServiceName::Permissions, "sql.after_commit", Trigger { skip: 0, pause: false });
    throw(&chancery, "tool", Some("fs_write")).await;
    armed.fired().await;
    assert_eq!(chancery.items::<KillSwitch>("/v1/kill-switches").await.len(), 1);
    assert!(say_to(&chancery, &write("a.txt", "a")).await.contains("kill switch"));

    chancery.stop().await;
    chancery.remove_store(ServiceName::Permissions).await;
    chancery.start().await;
    say_to(&chancery, &write("a.txt", "a")).await;
    assert_eq!(chancery.read("a.txt"), "a");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn no_replica_admits_a_call_once_the_request_has_returned() {
    let cluster = installation().allow("fs_write").cluster().await;
    for round in 0..5 {
        let prompts = (0..12).map(|number| write(&format!("{round}-{number}"), "x").repeat(3));
        let tasks = futures::future::join_all(prompts.map(async |prompt| cluster.submit(&prompt).await)).await;
        let switch = throw(&cluster, ["org", "installation"][round % 2], None).await;
        let admissions = async || cluster.export().await.receipts.matches(r#""kind":"admission""#).count();
        let at_return = admissions().await;
        futures::future::join_all(tasks.iter().map(|task| cluster.finished(task))).await;
        failure(&cluster, &cluster.submit("Hi").await, "halted").await;
        assert_eq!(admissions().await, at_return);
        lift(&cluster, &switch).await;
        assert!(!say_to(&cluster, &write("after", "x")).await.contains("denied"));
    }
    cluster.verified_export().await;
}
