//! Results that go to a webhook.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{Router, http::StatusCode, routing::post};
use chancery_tests::{python, run, until};
use schemas::schedules::{Delivery, DeliveryStatus};
use tokio::process::Command;

use super::*;
use crate::{
    governance::save,
    teams::{audited, order},
    web::site::Site,
};

const VERIFY: &str = "
import json, sys, standardwebhooks
print(json.dumps(standardwebhooks.Webhook(sys.argv[1]).verify(sys.stdin.read(), json.loads(sys.argv[2]))))";

pub(super) async fn delivered(account: &Account, run: &Run) -> Delivery {
    eventually("a delivery", async || {
        settled(account, run).await.deliveries.pop().filter(|it| it.status != DeliveryStatus::Pending)
    })
    .await
}

fn to(site: &Site, prompt: &str) -> Value {
    json!({"prompt": prompt, "at": NEVER, "deliver": [{"type": "webhook", "url": format!("http://{}/", site.address)}]})
}

#[tokio::test]
async fn a_result_is_signed_and_sent_again_under_one_id_through_an_outage_and_a_restart() {
    let is_up = Arc::new(AtomicBool::new(false));
    let state = is_up.clone();
    let site = Site::start(Router::new().route(
        "/",
        post(async move || if state.load(SeqCst) { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY }),
    ))
    .await;
    let mut chancery = installation().start().await;
    let schedule = add(&chancery, to(&site, "Say Grüße")).await;
    let run_made = run_now(&chancery, &schedule).await;
    eventually("a failed try", async || settled(&chancery, &run_made).await.deliveries.pop()?.error).await;
    chancery.stop().await;
    is_up.store(true, SeqCst);
    chancery.start().await;
    assert_eq!(delivered(&chancery, &run_made).await.status, DeliveryStatus::Delivered);

    let visits = site.visits();
    assert!(
        visits.len() >= 2 && visits.iter().all(|visit| visit.headers["webhook-id"] == visits[0].headers["webhook-id"])
    );
    let headers: Value =
        visits[1].headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let mut verify = Command::new(python());
    verify.args(["-c", VERIFY, &hooks::secret(&chancery, &schedule, "delivery").await, &headers.to_string()]);
    let message = run(&mut verify, visits[1].body.as_bytes()).await.json();
    assert_eq!((&message["type"], &message["data"]["text"]), (&json!("schedule.result"), &json!("Grüße")));
    assert_eq!(chancery.items::<Notice>("/v1/inbox").await, []);
    audited(&chancery, "search=schedule_delivery").await;

    chancery.patch(&path(&schedule, ""), json!({"prompt": "Fail"})).await.ok();
    run_now(&chancery, &schedule).await;
    until("word of the failure", || site.visits().last().unwrap().body.contains("schedule.failure")).await;
    assert_eq!(notices(&chancery, NoticeKind::Failure).await.len(), 1);
}

#[tokio::test]
async fn a_result_above_a_hosts_ceiling_goes_to_the_inbox_in_its_place() {
    let site = Site::start(Router::new().route("/", post(async || ()))).await;
    let chancery = installation().file("hr/pay.txt", "Pay").start().await;
    save(
        &chancery,
        "edge",
        "org",
        "perimeter",
        "folders.hr = 'restricted'\nceilings = [{ host = '*', label = 'internal', above = 'ask' }]",
    )
    .await;
    let run =
        run_now(&chancery, &add(&chancery, to(&site, &order("fs_read", json!({"path": "hr/pay.txt"})))).await).await;
    assert!(delivered(&chancery, &run).await.error.unwrap().contains("ceiling"));
    assert!(notices(&chancery, NoticeKind::Failure).await[0].text.contains("Pay") && site.visits().is_empty());
}

#[tokio::test]
async fn one_organisations_slow_recipients_take_only_its_share_of_the_couriers() {
    let site = Site::start(Router::new().route("/", post(std::future::pending::<()>))).await;
    let chancery = installation().start().await;
    let many =
        Vec::from_iter((0..20).map(|number| json!({"type": "webhook", "url": site.url(&format!("/?{number}"))})));
    run_now(&chancery, &add(&chancery, json!({"prompt": "Hi", "at": NEVER, "deliver": many})).await).await;
    until("its share", || site.visits().len() >= 8).await;
    let acme = chancery.found("Acme").await;
    let theirs = run_now(&acme, &add(&acme, to(&site, "Hi")).await).await;
    assert!(delivered(&acme, &theirs).await.error.unwrap().contains("out of reach"));
    assert!(site.visits().len() < 20);
}
