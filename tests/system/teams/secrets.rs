//! Provider keys and personal secrets.

use axum::{Router, http::HeaderMap};
use chancery_tests::{Account, Installation, eventually, run};
use serde_json::json;

use super::{answer, obey, order};
use crate::web::site::Site;

async fn is_stored_in_clear(chancery: &mut Installation, secret: &str) -> bool {
    chancery.stop().await;
    let mut grep = tokio::process::Command::new("grep");
    run(grep.args(["-rlF", secret]).arg(chancery.home()), b"").await.code != Some(1)
}

#[tokio::test]
async fn an_organisations_provider_key_pays_for_its_own_calls() {
    let builder = Installation::builder().toml("models.default.api_key_env = 'HOST_KEY'").env("HOST_KEY", "the-hosts");
    let mut chancery = builder.start().await;
    let acme = chancery.found("Acme").await;
    acme.put("/v1/provider-keys/default", json!({"secret": " acmes-own-key\r\n"})).await.ok();
    acme.put("/v1/provider-keys/other", json!({"secret": "acmes-own-key"})).await.problem(404, "not_found");
    chancery.restart().await;
    let acme = chancery.with_key(acme.key());
    let key_of = async |account: &Account| {
        answer(account, json!({"prompt": "Hello"})).await;
        chancery.model.last_request().headers["authorization"].to_str().unwrap().to_owned()
    };
    assert_eq!([key_of(&acme).await, key_of(&chancery).await], ["Bearer acmes-own-key", "Bearer the-hosts"]);
    acme.delete("/v1/provider-keys/default").await.ok();
    eventually("the host's key", async || (key_of(&acme).await == "Bearer the-hosts").then_some(())).await;
    assert!(!is_stored_in_clear(&mut chancery, "acmes-own-key").await);
}

#[tokio::test]
async fn a_personal_connection_carries_its_callers_secret_and_the_hosts_serve_the_host() {
    let site = Site::start(Router::new().fallback(async |headers: HeaderMap| format!("{headers:?}"))).await;
    let url = site.url("/");
    let connections = format!(
        "[connections.crm]\nbase_url = '{url}'\npersonal = true\n[connections.books]\nbase_url = '{url}'\nsecret_env = 'BOOKS'"
    );
    let builder = Installation::builder().script(obey).toml(&connections).env("BOOKS", "the-hosts-secret");
    let mut chancery = builder.start().await;
    let acme = chancery.found("Acme").await;
    let (ada, bob) = (acme.hire("Ada", "member").await, acme.hire("Bob", "member").await);
    ada.put("/v1/secrets/crm", json!({"secret": "adas-own-secret"})).await.ok();
    let fetch =
        |name| json!({"prompt": order("http_request", json!({"connection": name, "method": "GET", "path": "a"}))});
    assert!(answer(&ada, fetch("crm")).await.contains("Bearer [secret]"));
    assert!(answer(&bob, fetch("crm")).await.contains("chancery connections set crm"));
    answer(&ada, fetch("books")).await;
    let sent: Vec<_> = site.visits().iter().map(|visit| visit.headers["authorization"].clone()).collect();
    assert_eq!(sent, ["Bearer adas-own-secret"]);
    assert!(!is_stored_in_clear(&mut chancery, "adas-own-secret").await);
}
