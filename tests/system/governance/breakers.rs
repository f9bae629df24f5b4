//! Breakers, and the incidents that they open.

use chancery_tests::Account;
use schemas::{
    containment::{Containment, Incident},
    task::TaskStatus,
};
use serde_json::json;

use super::{failure, installation, push_agent, read, save, say_to};
use crate::teams::{answer, audited, order};

async fn breaker(account: &Account, name: &str, signal: &str, limit: f64, rest: &str) {
    save(
        account,
        name,
        "org",
        "breaker",
        &format!("signal = '{signal}'\nlimit = {limit}\nwindow_seconds = 3600\n{rest}"),
    )
    .await;
}

async fn open(account: &Account) -> Vec<Incident> {
    account.items("/v1/incidents?status=open").await
}

async fn close(account: &Account, incident: &Incident) -> Incident {
    account.post(&format!("/v1/incidents/{}/close", incident.id), json!({"note": "A drill"})).await.parse()
}

#[tokio::test]
async fn trips_join_one_incident_whose_containment_tightens_until_a_person_closes_it() {
    let mut chancery = installation().rule("fs_read", "deny").start().await;
    push_agent(&chancery, "clerk").await;
    for (name, limit) in [("notify", 2.0), ("require_approval", 3.0), ("suspend", 5.0)] {
        breaker(&chancery, name, "denials", limit, &format!("containment = '{name}'")).await;
    }
    let list = order("fs_list", json!({}));
    let mut containments = Vec::new();
    for _ in 0..4 {
        say_to(&chancery, &read("a")).await;
        containments.push(Vec::from_iter(open(&chancery).await.iter().map(|it| (it.containment, it.trip_count))));
    }
    let asks = Containment::RequireApproval;
    assert_eq!(containments, [vec![], vec![(Containment::Notify, 1)], vec![(asks, 2)], vec![(asks, 3)]]);
    let held = chancery.ask(&list).await;
    assert_eq!(held.status, TaskStatus::AwaitingApproval);
    chancery.cancel(&held).await.ok();

    chancery.restart().await;
    failure(&chancery, &chancery.submit(&read("a")).await, "halted").await;
    assert!(!answer(&chancery, json!({"prompt": list, "agent": "clerk"})).await.contains("denied"));
    let [incident] = open(&chancery).await.try_into().unwrap();
    assert_eq!(incident.trips.last().unwrap().measured, "5 denied within 3600 s");
    assert_eq!(chancery.metric("chancery_waiting_for_person", "kind=\"incident\"").await, 1.0);

    chancery.post("/v1/people", json!({"name": "Robot", "is_service": true, "role": "admin"})).await.ok();
    let robot =
        chancery.with_key(&chancery.issue(json!({"name": "k", "holder": "robot", "scopes": ["manage"]})).await.token);
    robot.post(&format!("/v1/incidents/{}/close", incident.id), json!({})).await.problem(403, "forbidden");
    assert_eq!(close(&chancery, &incident).await.closed_by.unwrap().as_str(), "owner");
    say_to(&chancery, &read("a")).await;
    assert!(open(&chancery).await.is_empty());
    audited(&chancery, "action=incident_closed").await;
}

#[tokio::test]
async fn errors_dlp_hits_and_spend_each_trip_their_own() {
    let priced = "[models.dear]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'dear'\nprice = { input = 1000, output = 1000 }";
    let chancery = installation().toml(priced).start().await;
    save(&chancery, "dlp", "org", "dlp", "[[rules]]\ndetector = 'email'\naction = 'flag'\nstages = ['prompt']").await;
    breaker(&chancery, "errors", "error_rate", 0.3, "min_calls = 6\ncontainment = 'notify'").await;
    breaker(&chancery, "leaks", "dlp_hits", 2.0, "containment = 'notify'").await;
    breaker(&chancery, "costs", "spend", 0.001, "containment = 'notify'").await;
    for (task, signals) in [
        (json!({"prompt": read("missing")}), vec![]),
        (json!({"prompt": read("missing")}), vec!["error_rate"]),
        (json!({"prompt": "a@example.org b@example.org"}), vec!["dlp_hits", "error_rate"]),
        (json!({"prompt": "Hi", "model": "dear"}), vec!["spend", "dlp_hits", "error_rate"]),
    ] {
        answer(&chancery, task).await;
        assert_eq!(Vec::from_iter(open(&chancery).await.iter().map(|it| it.signal.to_string())), signals);
    }
}
