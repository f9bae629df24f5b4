//! `chancery owner reset`.

use std::fs;

use chancery_tests::{Export, Installation, Output, Response, eventually, run};
use reqwest::Method;
use serde_json::Value;

/// The status that a request with this key gets.
pub(crate) async fn answer_to(chancery: &Installation, key: &str) -> u16 {
    Response::of(chancery.anonymous(Method::GET, "/v1/tools").bearer_auth(key)).await.status
}

/// Runs a command with the data directory alone, as someone on the host does.
pub(crate) async fn on_host(chancery: &Installation, args: &[&str]) -> Output {
    run(chancery.command(args).env_remove("CHANCERY_URL").env_remove("CHANCERY_TOKEN"), b"").await
}

pub(crate) async fn reset(chancery: &Installation) -> String {
    on_host(chancery, &["owner", "reset"]).await.ok().trim().into()
}

/// Waits until a verified export holds exactly `count` resets.
pub(crate) async fn receipted(chancery: &Installation, count: usize) -> Export {
    let probe = async || {
        let export = chancery.verified_export().await;
        let found = export.receipts.lines().filter(|line| line.contains("owner_key_reset")).count();
        assert!(found <= count, "{}", export.receipts);
        (found == count).then_some(export)
    };
    eventually("the receipts of the resets", probe).await
}

#[tokio::test]
async fn a_reset_ends_the_old_key_for_good_and_leaves_a_receipt() {
    let mut chancery = Installation::builder().start().await;
    let (old, secrets) = (chancery.endpoint().token.clone(), chancery.data().join("secrets/installation.json"));
    let old_secrets = fs::read(&secrets).unwrap();
    let keys = chancery.export().await.keys;
    assert_eq!(answer_to(&chancery, &old).await, 200);

    let new = reset(&chancery).await;
    assert_eq!((answer_to(&chancery, &old).await, answer_to(&chancery, &new).await), (401, 200));
    let export = receipted(&chancery, 1).await;
    assert_eq!(export.keys, keys);
    assert!(!export.receipts.contains(&new) && !chancery.log().contains(&new));

    chancery.restart().await;
    assert_eq!(chancery.endpoint().token, new);
    assert_eq!((answer_to(&chancery, &old).await, answer_to(&chancery, &new).await), (401, 200));

    chancery.stop().await;
    fs::write(&secrets, old_secrets).unwrap();
    chancery.start().await;
    assert_eq!((answer_to(&chancery, &old).await, answer_to(&chancery, &new).await), (401, 200));
}

#[tokio::test]
async fn resets_that_race_through_a_crash_leave_one_key_and_one_receipt_each() {
    let chancery = Installation::builder().start().await;
    chancery.arm("identity@sql.after_commit");
    let (first, second) = tokio::join!(reset(&chancery), reset(&chancery));
    chancery.fired("identity@sql.after_commit").await;

    let endpoint: Value = serde_json::from_slice(&fs::read(chancery.data().join("endpoint.json")).unwrap()).unwrap();
    let (kept, replaced) = if endpoint["token"] == first { (first, second) } else { (second, first) };
    assert_eq!((answer_to(&chancery, &kept).await, answer_to(&chancery, &replaced).await), (200, 401));
    receipted(&chancery, 2).await;
}

#[tokio::test]
async fn a_reset_needs_a_running_installation_and_its_host() {
    let chancery = Installation::builder().prepare().await;
    for (args, cause) in [
        (&["owner", "reset"][..], "not running"),
        (&["owner", "reset", "--url", chancery.model.url(), "--token", "key"], "the host's own files"),
    ] {
        let refusal = chancery.cli(args).await;
        assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{refusal:?}");
    }
    assert!(!chancery.data().exists());
}
