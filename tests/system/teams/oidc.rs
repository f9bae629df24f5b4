//! Signing in through a real OpenID provider.

use chancery_tests::{Account, Installation, OidcProvider, Response};
use reqwest::Method;
use serde_json::{Value, json};

use super::{answer, comes_to};

const AUDIENCE: &str = "urn:chancery";

async fn start(accounts: Value) -> (OidcProvider, Installation, Account) {
    let provider = OidcProvider::start(accounts).await;
    let settings = format!(
        "[oidc.corp]\nissuer = '{}'\nclient_id = 'chancery'\nclient_secret_env = 'CORP_SECRET'\norg = 'acme'\n\
         audience = '{AUDIENCE}'\nroles = {{ staff = 'member', ops = 'admin' }}",
        provider.issuer
    );
    let chancery = Installation::builder().toml(&settings).env("CORP_SECRET", OidcProvider::SECRET).start().await;
    let acme = chancery.found("Acme").await;
    (provider, chancery, acme)
}

/// `ORG/ACCOUNT ROLE` of whoever the answer signs in, or else its text.
async fn arrival(site: &Account, answer: Response) -> String {
    let set = answer.headers.get_all("set-cookie").iter().filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
    let cookies = set.collect::<Vec<_>>().join("; ");
    let me = Response::of(site.navigation(Method::GET, "/v1/me").header("cookie", cookies)).await;
    let text = |pointer| me.json.pointer(pointer).and_then(Value::as_str).unwrap();
    if me.status == 200 { format!("{}/{} {}", text("/org"), text("/actor"), text("/access/role")) } else { answer.text }
}

#[tokio::test]
async fn groups_give_the_role_and_a_verified_address_finds_the_account() {
    let mut accounts = json!({
        "u1": {"name": "Ada King", "groups": ["staff", "ops"]},
        "u2": {"name": "Robert", "email": "Bob@example.com", "email_verified": true, "groups": ["staff"]},
        "u3": {"name": "Mimic", "email": "cy@example.com", "email_verified": false, "groups": ["staff"]},
        "u4": {"name": "Visitor", "groups": ["guests"]},
    });
    let (provider, chancery, acme) = start(accounts.clone()).await;
    for name in ["bob", "cy"] {
        acme.post("/v1/people", json!({"name": name, "email": format!("{name}@example.com")})).await.ok();
    }
    let sign_in =
        async |login| arrival(&acme, Response::of(provider.authorise(&acme, "corp", login).await).await).await;
    assert!(Response::of(chancery.navigation(Method::GET, "/sign-in")).await.text.contains("sign-in/corp"));
    assert_eq!(sign_in("u1").await, "acme/ada-king admin");
    assert_eq!(sign_in("u2").await, "acme/bob member");
    assert_eq!(sign_in("u3").await, "acme/mimic member");
    assert!(sign_in("u4").await.contains("none of your groups has a role here"));

    accounts["u1"]["groups"] = json!(["staff"]);
    provider.set_accounts(&accounts);
    assert_eq!(sign_in("u1").await, "acme/ada-king member");
    acme.patch("/v1/people/bob", json!({"disabled": true})).await.ok();
    assert!(sign_in("u2").await.contains("disabled"));
}

#[tokio::test]
async fn an_answer_counts_once_and_only_in_the_browser_that_asked() {
    let (provider, _chancery, acme) = start(json!({"u1": {"name": "Ada", "groups": ["staff"]}})).await;
    let back = provider.authorise(&acme, "corp", "u1").await;
    let address = back.try_clone().unwrap().build().unwrap().url().clone();
    let path = format!("{}?{}", address.path(), address.query().unwrap());
    let other = Response::of(acme.navigation(Method::GET, "/sign-in/corp")).await.cookie();
    let elsewhere = Response::of(acme.navigation(Method::GET, &path).header("cookie", other)).await;
    assert!(arrival(&acme, elsewhere).await.contains("another browser"));
    assert_eq!(arrival(&acme, Response::of(back.try_clone().unwrap()).await).await, "acme/ada member");
    assert!(arrival(&acme, Response::of(back).await).await.contains("refused the code"));
}

#[tokio::test]
async fn the_api_takes_a_providers_token_for_its_own_audience_alone() {
    let (provider, _chancery, acme) = start(json!({"robot": {"groups": ["staff"]}})).await;
    let (token, other) = (provider.token_for(AUDIENCE).await, provider.token_for("urn:other").await);
    let robot = acme.with_key(&token);
    assert_eq!(answer(&robot, json!({"prompt": "Hello"})).await, "Hello");
    robot.get("/v1/audit").await.problem(403, "forbidden");

    let (signed, signature) = (token.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", signed.split_once('.').unwrap().1);
    for unfit in [&other, &format!("{signed}.{signature}"), &unsigned] {
        acme.with_key(unfit).get("/v1/me").await.problem(401, "unauthorized");
    }
    acme.patch("/v1/people/robot", json!({"disabled": true})).await.ok();
    comes_to(&robot, "/v1/me", 401).await;
}
