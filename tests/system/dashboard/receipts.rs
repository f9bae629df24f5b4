//! Browsing and verifying receipts, on the page, over HTTP and on the command line.

use chancery_tests::{Installation, call_then_report};
use kit::sql;
use schemas::{ServiceName, receipts::ReceiptRow};
use serde_json::json;

fn shown(page: &str) -> usize {
    page.matches(r#"<li class="receipt">"#).count()
}

#[tokio::test]
async fn receipts_are_found_by_session_task_and_call() {
    let script = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    let chancery = Installation::builder().script(script).allow("fs_write").start().await;
    let first = chancery.ask("Write").await;
    let second = chancery.ask_in(&first.session_id, "Again").await;
    let elsewhere = chancery.ask("Elsewhere").await;

    let of_first: Vec<ReceiptRow> = chancery.items(&format!("/v1/receipts?task_id={}", first.id)).await;
    let writes: Vec<_> = of_first.iter().filter(|receipt| receipt.tool.as_deref() == Some("fs_write")).collect();
    assert_eq!(writes.iter().map(|receipt| &receipt.kind).collect::<Vec<_>>(), ["outcome", "admission", "decision"]);
    let export = chancery.page("/v1/receipts/export").await.text;
    assert!(of_first.iter().all(|receipt| export.lines().any(|line| line == receipt.line)));
    assert_eq!(
        chancery.cli(&["receipts", "list", "--task", first.id.as_str(), "--json"]).await.json(),
        json!(of_first)
    );
    assert_eq!(
        chancery.cli(&["receipts", "list", "--kind", "outcome", "--tool", "fs_write"]).await.ok().lines().count(),
        4
    );

    let page = chancery.page(&format!("/receipts?task_id=+{}+&session_id=&kind=", first.id)).await.text;
    assert_eq!(shown(&page), of_first.len());
    assert!(page.contains("fs_write succeeded") && page.contains(&format!(r#"href="tasks/{}""#, first.id)), "{page}");
    assert!(page.contains(&format!("receipts/verify?session_id={}", first.session_id)));
    assert!(!page.contains(second.id.as_str()), "{page}");
    let page = chancery.page(&format!("/receipts?session_id={}", first.session_id)).await.text;
    assert!(page.contains(second.id.as_str()) && !page.contains(elsewhere.id.as_str()));
    let call = writes[0].call_id.as_ref().unwrap();
    assert_eq!(shown(&chancery.page(&format!("/receipts?call_id={call}")).await.text), 3);

    assert!(chancery.page("/receipts?task_id=tsk_unknown").await.text.contains("No receipts match"));
    assert_eq!(chancery.get("/v1/receipts?task_id=tsk_unknown").await.ok(), json!({"items": [], "next": null}));
    assert!(chancery.get("/v1/receipts?kind=seal").await.problem(400, "invalid_request").contains("checkpoint"));
    assert_eq!(chancery.page("/receipts?cursor=soon").await.status, 400);
}

#[tokio::test]
async fn a_receipt_that_was_altered_in_the_store_is_caught() {
    let script = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    let chancery = Installation::builder().script(script).allow("fs_write").start().await;
    let (altered, untouched) = (chancery.ask("Write").await, chancery.ask("Write").await);
    let page = chancery.page("/receipts/verify").await.text;
    assert!(page.contains("<h2>Verified</h2>") && page.contains("in 3 chains") && page.contains("own keys"), "{page}");

    let outcome: Vec<ReceiptRow> = chancery.items(&format!("/v1/receipts?task_id={}&kind=outcome", altered.id)).await;
    let serial = outcome[0].serial;
    let alter = r#"UPDATE receipts SET line = replace(line, '"is_error":false', '"is_error":true') WHERE serial = $1"#;
    assert_eq!(chancery.store(ServiceName::Receipts).await.execute(sql!(alter, serial)).await, Ok(1));

    let page = chancery.page("/receipts/verify").await.text;
    assert!(page.contains(&format!("Receipt {serial} is broken")) && page.contains("fs_write failed"), "{page}");
    let verify = async |session: &str| chancery.get(&format!("/v1/receipts/verify?session_id={session}")).await;
    let found = verify(altered.session_id.as_str()).await.ok();
    assert_eq!((&found["status"], &found["position"]), (&json!("invalid"), &json!(3)));
    assert_eq!(found["receipt"]["serial"], serial);
    assert_eq!(verify(untouched.session_id.as_str()).await.ok()["status"], "verified");
    verify("ses_unknown").await.problem(404, "not_found");

    let forge = r#"UPDATE receipts SET line = replace(line, 'fs_write', '<img src=x>') WHERE serial = $1"#;
    assert_eq!(chancery.store(ServiceName::Receipts).await.execute(sql!(forge, serial)).await, Ok(1));
    let page = chancery.page("/receipts?tool=%3Cimg+src%3Dx%3E").await.text;
    assert!(shown(&page) == 1 && !page.contains("<img src=x>"), "{page}");

    let offline = chancery.export().await.verify().await;
    assert!(
        (offline.stdout + &offline.stderr).contains(&format!("line {serial}: {}", found["cause"].as_str().unwrap()))
    );
}
