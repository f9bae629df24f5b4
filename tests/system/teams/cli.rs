//! Setting a team up from the command line.

use chancery_tests::{Installation, eventually, run};
use serde_json::Value;

#[tokio::test]
async fn an_owner_sets_up_an_organisation_and_reads_it_back_from_the_audit_log() {
    let chancery = Installation::builder().start().await;
    let key = |printed: Value| chancery.with_key(printed["token"].as_str().unwrap());
    let acme = key(chancery.cli(&["orgs", "add", "Acme", "--queued-tasks", "50", "--json"]).await.json());
    assert!(chancery.cli(&["orgs"]).await.ok().contains("50"));
    let cli = async |line: &str| chancery.cli_as(&acme, &line.split(' ').collect::<Vec<_>>()).await;
    let steps = [
        ("whoami", "acme"),
        ("people add Ada --role approver --email ada@example.com", "ada"),
        ("people invite ada", "/sign-in?"),
        ("people add Orders --service", "orders"),
        ("teams add Ops --members ada,orders", "ops"),
        ("workspaces add Lab --members orders", "lab"),
        ("teams show ops", "orders"),
        ("people", "approver"),
    ];
    for (line, words) in steps {
        let printed = cli(line).await.ok();
        assert!(printed.contains(words), "{line}: {printed}");
    }
    assert!(cli("people set ada --tools fs_raed,web_*").await.stderr.contains("No tool matches `fs_raed`"));
    let orders = key(cli("keys add nightly --for orders --days 7 --json").await.json());
    let task = chancery.cli_as(&orders, &["run", "Hello", "--workspace", "lab", "--visibility", "team:ops"]).await;
    assert_eq!(task.ok().trim(), "Hello");
    assert!(chancery.cli_as(&orders, &["people", "add", "Eve"]).await.stderr.contains("only an admin or an owner"));
    cli("people disable orders").await.ok();
    eventually("the refusal", async || (chancery.cli_as(&orders, &["whoami"]).await.code != Some(0)).then_some(()))
        .await;
    assert!(cli("sign-ins").await.ok().contains("orders"));
    eventually("the entry", async || cli("audit nightly").await.ok().contains("key_").then_some(())).await;

    run(&mut chancery.command(&["provider-keys", "set", "default"]), b"an-own-key\n").await.ok();
    assert!(chancery.cli(&["provider-keys", "--json"]).await.json()[0]["set_at"].is_string());
    let receipts = cli("receipts export").await.ok();
    assert!(receipts.contains("person_added") && !receipts.contains("provider_key"));
    chancery_tests::Export { receipts, keys: cli("receipts keys").await.ok() }.verify().await.ok();
}
