//! Keys, invitations, roles and the sign-in log.

use std::time::Duration;

use chancery_tests::{Account, Gate, Installation, ModelRequest, Response, echo, eventually};
use reqwest::Method;
use schemas::{Timestamp, audit::SignInRecord, identity::SignInLink, keys::ApiKey};
use serde_json::json;

use super::{answer, audited, comes_to};

#[tokio::test]
async fn a_key_is_shown_once_stored_as_a_digest_and_ends_on_its_date() {
    let mut chancery = Installation::builder().sqlite().start().await;
    let lasting = chancery.issue(json!({"name": "lasting"})).await;
    let brief = json!({"name": "brief", "expires_at": Timestamp::now() + Duration::from_secs(8)});
    let brief = chancery.issue(brief).await;
    assert!(!chancery.get("/v1/keys").await.text.contains(&lasting.token));
    comes_to(&chancery.with_key(&brief.token), "/v1/me", 401).await;
    assert!(chancery.items::<ApiKey>("/v1/keys").await.iter().all(|key| key.name != "brief"));
    assert_eq!(audited(&chancery, "search=lasting").await.actor.as_str(), "owner");

    chancery.restart().await;
    chancery.with_key(&lasting.token).get("/v1/me").await.ok();
    chancery.stop().await;
    let mut grep = tokio::process::Command::new("grep");
    grep.args(["-rlF", "-e", &lasting.token]).arg(chancery.home());
    assert_eq!(chancery_tests::run(&mut grep, b"").await.code, Some(1), "the key's text is stored");
}

#[tokio::test]
async fn no_one_gives_more_than_they_have() {
    let chancery = Installation::builder().start().await;
    let admin = chancery.hire("Admin", "admin").await;
    chancery.hire("Boss", "owner").await;
    chancery.hire("Ada", "member").await;
    let refused = [
        admin.post("/v1/people", json!({"name": "Puppet", "role": "owner"})).await,
        admin.patch("/v1/people/admin", json!({"role": "owner"})).await,
        admin.patch("/v1/people/boss", json!({"disabled": true})).await,
        admin.post("/v1/people/boss/invitation", json!({})).await,
        admin.post("/v1/people/admin/invitation", json!({})).await,
        admin.post("/v1/keys", json!({"name": "Hers", "holder": "ada"})).await,
        chancery.post("/v1/keys", json!({"name": "The host's", "holder": "service-account"})).await,
        chancery.patch("/v1/people/owner", json!({"disabled": true})).await,
    ];
    for (case, response) in refused.iter().enumerate() {
        assert_eq!(response.status, 403, "case {case}: {}", response.text);
    }

    let end = Timestamp::now() + Duration::from_hours(1);
    let parent = admin.issue(json!({"name": "parent", "scopes": ["manage", "read"], "expires_at": end})).await;
    let narrow = admin.with_key(&parent.token);
    assert_eq!(narrow.issue(json!({"name": "child", "scopes": ["read"]})).await.key.expires_at, Some(end));
    narrow.post("/v1/keys", json!({"name": "wider", "scopes": ["run"]})).await.problem(403, "forbidden");
    // A sign-in is no way round a key's scopes.
    let run = narrow.signed_in(Method::POST, "/v1/tasks").await.json(&json!({"prompt": "Hello"}));
    assert!(Response::of(run).await.problem(403, "forbidden").contains("`run`"));
}

#[tokio::test]
async fn an_ended_key_or_account_ends_its_streams_waits_and_sign_ins() {
    let gate = Gate::new();
    let held = gate.clone();
    let chancery =
        Installation::builder().script(move |request: &ModelRequest| echo(request).after(&held)).start().await;
    let ada = chancery.hire("Ada", "member").await;
    let issued = ada.issue(json!({"name": "spare"})).await;
    let (spare, task) = (ada.with_key(&issued.token), ada.submit("Hello").await);
    let (mut by_spare, mut by_first) = (spare.events(&task.session_id).await, ada.events(&task.session_id).await);
    spare.page("/tasks").await.ok();
    let wait = format!("/v1/tasks/{}?wait=100", task.id);
    let revoke = async { ada.delete(&format!("/v1/keys/{}", issued.key.id)).await.ok() };
    tokio::join!(spare.get(&wait), revoke).0.problem(401, "unauthorized");
    while by_spare.next().await.is_some() {}
    signed_out(&spare).await;
    ada.page("/tasks").await.ok();

    chancery.patch("/v1/people/ada", json!({"disabled": true})).await.ok();
    while by_first.next().await.is_some() {}
    comes_to(&ada, "/v1/me", 401).await;
    chancery.patch("/v1/people/ada", json!({"disabled": false})).await.ok();
    assert_eq!(ada.get("/v1/me").await.status, 401, "a key came back");
    signed_out(&ada).await;
}

/// The gateway remembers a cookie for a moment, apart from the key that it came from.
async fn signed_out(account: &Account) {
    eventually("the end of the sign-in", async || (account.page("/tasks").await.status != 200).then_some(())).await;
}

#[tokio::test]
async fn an_invitation_works_once_and_gives_way_to_the_next() {
    let chancery = Installation::builder().start().await;
    chancery.post("/v1/people", json!({"name": "Ada"})).await.ok();
    let invite = async || chancery.post("/v1/people/ada/invitation", json!({})).await.parse::<SignInLink>().url;
    let (first, second) = (invite().await, invite().await);
    assert_eq!(chancery.spend(&first).await.header("set-cookie"), None);
    let me = chancery.navigation(Method::GET, "/v1/me").header("cookie", chancery.spend(&second).await.cookie());
    assert_eq!(Response::of(me).await.ok()["actor"], "ada");
    assert_eq!(chancery.spend(&second).await.header("set-cookie"), None);
    let log: Vec<SignInRecord> = chancery.items("/v1/sign-ins").await;
    assert_eq!(log.iter().map(|record| record.refusal.is_some()).collect::<Vec<_>>(), [true, false, true]);
}

#[tokio::test]
async fn guessing_is_slowed_and_logged_while_good_keys_still_work() {
    let chancery = Installation::builder().start().await;
    let (ada, mut guesses) = (chancery.hire("Ada", "member").await, 0..);
    let guess = async || {
        let response = chancery.with_key(&format!("guess-{}", guesses.next()?)).get("/v1/me").await;
        (response.status != 401).then_some(response)
    };
    let limited = eventually("the limit", guess).await;
    assert!(limited.status == 429 && limited.header("retry-after").is_some(), "{limited:?}");
    assert_eq!(answer(&ada, json!({"prompt": "Hello"})).await, "Hello");
    let log = chancery.get("/v1/sign-ins").await.text;
    assert!(log.contains("127.0.0.1") && !log.contains("guess-"), "{log}");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn every_replica_refuses_a_revoked_key_and_serves_a_new_organisation() {
    let mut cluster = Installation::builder().cluster().await;
    let acme = cluster.found("Acme").await;
    let issued = acme.issue(json!({"name": "orders", "holder": "service-account"})).await;
    let mut client = super::bus::Client::connect(&acme.with_key(&issued.token), "acme").await;
    let task = client.ask(json!({"prompt": "Hello", "agent": "assistant"})).await;
    let mut holders = Vec::new();
    for gateway in ["gateway-1", "gateway-2"] {
        cluster.use_gateway(gateway);
        let holder = cluster.with_key(&issued.token);
        holders.push((holder.events(&task.session_id).await, holder));
    }
    acme.delete(&format!("/v1/keys/{}", issued.key.id)).await.ok();
    for (mut events, holder) in holders {
        while events.next().await.is_some() {}
        comes_to(&holder, "/v1/me", 401).await;
    }
    client.hears("disconnected").await;
}
