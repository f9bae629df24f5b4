//! Rotating and distrusting signing keys.

use schemas::receipts::PublicKeys;
use serde_json::json;

use super::{evidence::both_say, installation};
use crate::teams::{audited, write};

#[tokio::test]
async fn a_chain_spans_three_algorithms_and_a_replaced_key_never_signs_again() {
    let mut chancery = installation().allow("fs_write").start().await;
    let session = chancery.ask(&write("first", "x")).await.session_id;
    let first = chancery.export().await;
    for algorithm in ["P384", "ml-dsa-87"] {
        chancery.cli(&["receipts", "rotate", "--algorithm", algorithm, "--file"]).await.ok();
        chancery.restart().await;
        chancery.ask_in(&session, &write(algorithm, "x")).await;
    }
    let PublicKeys { keys } = chancery.get("/v1/receipts/keys").await.parse();
    assert_eq!(Vec::from_iter(keys.iter().map(|key| &*key.algorithm)), ["ed25519", "p384", "ml-dsa-87"]);
    let chain = chancery.cli(&["receipts", "export", "--session", session.as_str()]).await.ok();
    assert!(keys.iter().all(|key| chain.contains(&key.keyid)));
    both_say(&chancery, 0, &chain).await;
    for key in &keys {
        let signed: Vec<_> = chain.lines().filter(|line| line.contains(&key.keyid)).collect();
        let [own, other] = [signed[0], signed[1]].map(|line| line.split_once("\"sig\"").unwrap().1);
        both_say(&chancery, 1, &chain.replacen(own, other, 1)).await;
    }
    assert_eq!(chancery_tests::Export { receipts: chain.clone(), ..first }.verify().await.code, Some(5));
    assert_eq!(audited(&chancery, "action=signing_key_rotated&search=p384").await.facts["replaces"], keys[0].keyid);

    chancery
        .post(&format!("/v1/receipts/keys/{}/compromise", keys[2].keyid), json!({}))
        .await
        .problem(400, "invalid_request");
    chancery.cli(&["receipts", "compromise", &keys[1].keyid]).await.ok();
    both_say(&chancery, 6, &chain).await;
    assert_eq!(chancery.get("/v1/receipts/verify").await.ok()["status"], "verified");

    chancery.cli(&["secret", "remove", "CHANCERY_SIGNING_KEY"]).await.ok();
    let refused = chancery.cli(&["serve", "receipts", "--config", chancery.config_file().to_str().unwrap()]).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("was replaced by"), "{refused:?}");
}
