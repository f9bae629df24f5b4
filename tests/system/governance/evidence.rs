//! Slices, proofs, the installation's checkpoint and the alarm.

use std::fs;

use axum::Router;
use chancery_tests::{Export, Installation, eventually, run};
use kit::sql;
use schemas::{ServiceName, evidence::AlarmState, receipts::ReceiptRow};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{failure, installation, read, say_to};
use crate::{
    teams::{audited, order, write},
    web::site::Site,
};

/// Requires that Chancery's verifier and the one in Python both exit with `code`, and returns what the first said.
pub(super) async fn both_say(chancery: &Installation, code: i32, receipts: &str) -> String {
    let keys = chancery.cli(&["receipts", "keys"]).await.ok();
    let [file, trusted] = ["file.jsonl", "keys.json"].map(|name| chancery.home().join(name));
    fs::write(&file, receipts).and(fs::write(&trusted, &keys)).unwrap();
    let programs = run(&mut Command::new(chancery_tests::project().join("tests/python-env")), b"").await.ok();
    let mut python = Command::new(format!("{}/python", programs.trim()));
    python.arg(chancery_tests::project().join("examples/verify_receipts.py")).arg(file).arg(trusted);
    let (theirs, ours) = (run(&mut python, b"").await, Export { receipts: receipts.into(), keys }.verify().await);
    assert_eq!([ours.code, theirs.code], [Some(code); 2], "{ours:?}\n{theirs:?}");
    ours.stdout + &ours.stderr
}

fn without(text: &str, number: usize) -> String {
    text.lines().enumerate().filter(|(place, _)| *place != number).map(|(_, line)| format!("{line}\n")).collect()
}

#[tokio::test]
async fn an_export_a_slice_and_a_proof_verify_offline_and_no_edit_of_one_does() {
    let chancery = installation().file("a.txt", "ripe é").start().await;
    let ann = chancery.hire("Ann", "admin").await;
    let steps =
        [read("a.txt"), order("run_lua", json!({"code": "return 1", "odd": [1e21, -0.5]})), write("b.txt", "plum")];
    let task = chancery.ask(&steps.concat()).await;
    ann.decide(&chancery.pending::<1>().await[0], "once").await;
    chancery.output(&task).await;
    for (account, answer) in [(&*chancery, "once"), (&ann, "deny")] {
        let other = chancery.ask(&write("c.txt", "c")).await;
        account.decide(&chancery.pending::<1>().await[0], answer).await;
        chancery.output(&other).await;
    }
    let export = async |filter: &[&str]| chancery.cli(&[&["receipts", "export"], filter].concat()).await.ok();

    let whole = export(&[]).await;
    both_say(&chancery, 0, &whole).await;
    for edited in
        [whole.replacen("\"deny\"", "\"allow\"", 1), without(&whole, 3), without(&whole, whole.lines().count() - 1)]
    {
        both_say(&chancery, 1, &edited).await;
    }

    let approved = export(&["--since", "yesterday", "--approver", "ann"]).await;
    let summary = both_say(&chancery, 0, &approved).await;
    assert!(summary.contains("a slice of 1 receipt,") && summary.contains(r#""approver":"ann""#), "{summary}");
    let writes = export(&["--tool", "fs_write", "--kind", "decision", "--person", "ann"]).await;
    assert!(both_say(&chancery, 0, &writes).await.contains("2 receipts"));
    assert!(both_say(&chancery, 0, &export(&["--period", "March 2020"]).await).await.contains("0 receipts"));
    let spliced = [approved.lines().next().unwrap(), &without(&writes, 0)].join("\n");
    for edited in [without(&writes, 0), without(&writes, 1), without(&writes, 3), spliced, format!("{writes}{whole}")] {
        both_say(&chancery, 1, &edited).await;
    }
    let [listed] = chancery.items::<ReceiptRow>("/v1/receipts?approver=ann&since=7d").await.try_into().unwrap();
    assert!(approved.contains(&listed.line));

    let proof = chancery.cli(&["receipts", "prove", task.id.as_str()]).await.ok();
    assert!(both_say(&chancery, 0, &proof).await.contains("discloses 3 of 3 calls"));
    let twice = [(r#""arguments":{"#, r#""arguments":{"path":"z","#), (r#""results":{"#, r#""results":{"1":"z","#)];
    for (true_word, false_word) in [("plum", "pear"), ("ripe é", "ripe e"), ("-0.5", "0.5")].into_iter().chain(twice) {
        assert!(proof.contains(true_word) && !proof.contains("c.txt"));
        both_say(&chancery, 1, &proof.replace(true_word, false_word)).await;
    }

    let hide = sql!("DELETE FROM receipts WHERE line LIKE '%\"approvers\":[\"ann\"]%'");
    assert!(chancery.store(ServiceName::Receipts).await.execute(hide).await.unwrap() > 0);
    for path in ["receipts/export?approver=ann".into(), format!("tasks/{}/proof", task.id)] {
        assert!(chancery.get(&format!("/v1/{path}")).await.problem(423, "halted").contains("missing"));
    }
}

async fn alarm(account: &chancery_tests::Account) -> AlarmState {
    account.get("/v1/receipts/alarm").await.parse()
}

#[tokio::test]
async fn a_break_refuses_every_call_until_an_owner_clears_it() {
    let mut chancery = installation().toml("[receipts]\ncheck_seconds = 1").file("a.txt", "ripe").start().await;
    let (acme, admin) = (chancery.found("Acme").await, chancery.hire("Admin", "admin").await);
    let session = chancery.ask(&read("a.txt")).await.session_id;
    for round in 0..2 {
        let clean = alarm(&chancery).await.checked_at;
        let checked =
            eventually("a check", async || Some(alarm(&chancery).await).filter(|state| state.checked_at > clean));
        assert_eq!(checked.await.alarm, None, "round {round}");
        let tamper = sql!("UPDATE receipts SET line = replace(line, 'fs_read', 'fs_list') WHERE org = 'default'");
        chancery.store(ServiceName::Receipts).await.execute(tamper).await.unwrap();
        assert!(eventually("the alarm", async || alarm(&chancery).await.alarm).await.cause.contains("changed"));
        if round == 0 {
            assert!(!say_to(&acme, &order("fs_list", json!({}))).await.contains("alarm"));
            admin.delete("/v1/receipts/alarm").await.problem(403, "forbidden");
            chancery.get("/v1/receipts/export?tool=fs_read").await.problem(423, "halted");
            chancery.restart().await;
            assert!(chancery.page("/tasks").await.text.contains("every call is refused"));
            assert_eq!(chancery.cli(&["receipts", "alarm"]).await.code, Some(1));
        }
        failure(&chancery, &chancery.submit(&read("a.txt")).await, "halted").await;
        chancery.cli(&["receipts", "alarm", "--clear"]).await.ok();
        assert!(chancery.ask_in(&session, &read("a.txt")).await.output.unwrap().contains("ripe"));
    }
    audited(&chancery, "action=alarm_raised").await;
    assert_eq!(chancery.export().await.verify().await.code, Some(1));
}

#[tokio::test]
async fn the_installations_checkpoint_shows_a_history_that_was_deleted_whole() {
    let witness = Site::start(Router::new().fallback(async || "")).await;
    let settings = format!(
        "[receipts]\ncheckpoint_seconds = 1\ncheckpoint_file = 'heads.jsonl'\ncheckpoint_url = '{}'",
        witness.url("/")
    );
    let chancery = installation().toml(&settings).start().await;
    let acme = chancery.found("Acme").await;
    say_to(&acme, &order("fs_list", json!({}))).await;
    let (kept, keys) = (chancery.home().join("kept.jsonl"), chancery.home().join("keys.json"));
    let named =
        async || witness.visits().into_iter().find(|visit| visit.body.contains("\"acme\"")).map(|visit| visit.body);
    let line = eventually("a checkpoint of both", named).await;
    assert!(fs::read_to_string(chancery.config_file().with_file_name("heads.jsonl")).unwrap().contains(&line));
    fs::write(&kept, line + "\n" + &chancery.cli(&["receipts", "checkpoint"]).await.ok()).unwrap();
    fs::write(&keys, chancery.cli(&["receipts", "keys"]).await.ok()).unwrap();
    let verify = async |pinned: bool| {
        let file = chancery.home().join("acme.jsonl");
        fs::write(&file, acme.get("/v1/receipts/export").await.text).unwrap();
        let paths = [&file, &keys, &kept].map(|path| path.to_str().unwrap());
        let arguments = ["receipts", "verify", paths[0], "--trust", paths[1], "--checkpoint", paths[2]];
        chancery.cli(&arguments[..if pinned { 7 } else { 5 }]).await.code
    };
    assert_eq!(verify(true).await, Some(0));
    // A further delivery shows that the one before it has been kept.
    let delivered = witness.visits().len();
    eventually("the next delivery", async || (witness.visits().len() > delivered).then_some(())).await;

    let mut tx = chancery.store(ServiceName::Receipts).await.begin().await.unwrap();
    tx.lock(["receipts/acme"]).await.unwrap();
    for wipe in ["DELETE FROM receipts WHERE org = 'acme'", "DELETE FROM chains WHERE org = 'acme'"] {
        tx.execute(kit::sql::Statement::new(wipe, Vec::new())).await.unwrap();
    }
    tx.commit().await.unwrap();
    eventually("the alarm", async || alarm(&acme).await.alarm).await;
    assert_eq!([verify(false).await, verify(true).await], [Some(0), Some(1)]);
    assert_eq!(chancery.get("/v1/receipts/alarm").await.ok()["alarm"], Value::Null);
}

#[tokio::test]
async fn clearing_an_alarm_leaves_every_other_organisations_pin() {
    let chancery = installation().toml("[receipts]\ncheck_seconds = 1").start().await;
    let (acme, store) = (chancery.found("Acme").await, chancery.store(ServiceName::Receipts).await);
    let pins = async || {
        let row = store.fetch_optional(sql!("SELECT line FROM installation_checkpoints")).await.unwrap()?;
        Some(row.json::<Value>("line").unwrap()["payload"]["orgs"].take())
    };
    let before = eventually("the first checkpoint", pins).await;
    chancery.hire("Ann", "member").await;
    audited(&chancery, "search=ann").await;
    say_to(&acme, &order("fs_list", json!({}))).await;
    let tamper = sql!("UPDATE receipts SET line = replace(line, 'fs_list', 'fs_read') WHERE org = 'acme'");
    store.execute(tamper).await.unwrap();
    eventually("the alarm", async || alarm(&acme).await.alarm).await;
    acme.delete("/v1/receipts/alarm").await.ok();
    let after = pins().await.unwrap();
    assert!(before["default"].is_object() && after["default"] == before["default"] && after["acme"] != before["acme"]);
}
