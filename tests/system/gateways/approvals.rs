//! Deciding from a chat, and what a ceiling keeps out of one.

use chancery_tests::Gate;
use schemas::permissions::ApprovalStatus;

use super::{platforms::GROUP, *};
use crate::{
    governance::save,
    teams::{audited, order, write},
};

const ADA: u32 = 11;
const BOB: u32 = 12;
const EVE: u32 = 13;

async fn noted(chancery: &Installation, topic: &str) -> serde_json::Value {
    let note = async || chancery.export().await.lines().into_iter().find(|line| line["payload"]["topic"] == topic);
    eventually(topic, note).await["payload"]["facts"].take()
}

#[tokio::test]
async fn above_the_cap_the_person_is_sent_to_the_dashboard_and_that_is_receipted() {
    let (chancery, platform) = start(Kind::Discord, "chats.900.trust_cap = 'read'").await;
    let ada = paired(&chancery, &platform, "Ada", "member", ADA).await;
    let card = platform.ask(Said::group(ADA, &write("a.txt", "a")), "trusted only up to the tier read").await;
    assert_eq!(card.buttons.iter().map(|(label, _)| label).collect::<Vec<_>>(), ["Deny"]);
    let [held] = ada.pending().await;
    // A client can send any button's value, so the lack of one protects nothing.
    let press = Said { text: format!("/approve {}", held.id), ..Said::press(ADA, &card, "Deny") };
    platform.ask(press, &format!("{}/approvals/{}", chancery.endpoint().http, held.id)).await;
    let facts = noted(&chancery, "approval_capped").await;
    assert_eq!([&facts["approval"], &facts["tier"], &facts["trust_cap"]], [held.id.as_str(), "write", "read"]);
    assert!(
        ada.page(&format!("/approvals/{}", held.id)).await.text.contains("a.txt")
            && !chancery.root().join("a.txt").exists()
    );
    ada.decide(&held, "once").await;
    eventually("the answer", async || {
        platform.posted(GROUP).pop().filter(|it| it.text.contains("a.txt") && it.id != card.id)
    })
    .await;

    platform.ask(Said::direct(ADA, &write("b.txt", "b")), "Approval needed").await;
    platform.ask(Said::direct(ADA, "/approve always"), "at the tier exec").await;
    platform.ask(Said::direct(ADA, "/deny"), "was denied by ada").await;
    assert_eq!(noted(&chancery, "decided_in_chat").await["gateway"], "discord");
    chancery.verified_export().await;
}

#[tokio::test]
async fn another_persons_approval_and_an_ambiguous_one_are_refused() {
    let (chancery, platform) = start(Kind::TelegramPolling, "allow = [11, 12]").await;
    let both = [1, 2].map(|number| ("fs_write", json!({"path": format!("{number}.txt"), "content": "x"})));
    chancery.model.set_script(chancery_tests::call_then_report(both));
    platform.say(Said::direct(ADA, "Write both")).await;
    let [held, other] = chancery.pending().await;
    chancery_tests::until("two cards", || platform.posted(ADA).len() == 2).await;
    let short = held.id.as_str().get(4..12).unwrap();
    for id in [held.id.as_str(), short] {
        platform.ask(Said::direct(BOB, &format!("/approve {id}")), "there is no approval").await;
    }
    platform.ask(Said::direct(BOB, "/approve"), "no call waits here").await;
    platform.ask(Said::direct(ADA, "/approve"), "say which").await;
    platform.ask(Said::direct(ADA, "/approve apr_"), "more than one approval").await;
    chancery.pending::<2>().await;
    platform.ask(Said::direct(ADA, &format!("/Approve {short}")), "was approved").await;
    platform.ask(Said::direct(ADA, &format!("/deny {}", held.id)), "approved already").await;
    assert_eq!(chancery.pending().await, [other]);
}

#[tokio::test]
async fn a_routed_approval_reaches_each_eligible_approver_and_no_one_else() {
    let rule = "[[rules]]\ntool = 'fs_write'\ndecision = 'ask'\napprover = 'approver'\napprovals = 2";
    let (chancery, platform) = start(Kind::SlackSocket, rule).await;
    paired(&chancery, &platform, "Ada", "approver", ADA).await;
    paired(&chancery, &platform, "Bob", "admin", BOB).await;
    let eve = paired(&chancery, &platform, "Eve", "member", EVE).await;
    let task = eve.ask(&write("a.txt", "From the API")).await;
    let (hers, his) = (platform.shows(ADA, "From the API").await, platform.shows(BOB, "From the API").await);
    for _ in 0..2 {
        platform.ask(Said::press(ADA, &hers, "Approve"), "1 of 2").await;
    }
    assert_eq!(eve.pending::<1>().await[0].status, ApprovalStatus::Pending);
    platform.ask(Said::press(BOB, &his, "Approve"), "was approved by bob").await;
    eve.output(&task).await;
    settled(&chancery).await;
    assert_eq!((chancery.read("a.txt").as_str(), platform.texts(EVE).len()), ("From the API", 1));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_ceiling_keeps_an_answer_its_live_text_and_its_cards_out_of_a_chat() {
    let platform = Platform::start(Kind::Discord).await;
    let chancery = connected(installation(&platform, "allow = [11, 12]").file("hr/pay.txt", "Ochre"), &platform).await;
    let ceiling = |above| {
        format!("folders.hr = 'confidential'\nceilings = [{{ chat = 'disc*', label = 'internal', above = '{above}' }}]")
    };
    save(&chancery, "walls", "org", "perimeter", &ceiling("deny")).await;
    platform.ask(Said::direct(ADA, "Say Plain"), "Plain").await;

    platform.ask(Said::direct(ADA, &write("hr/pay.txt", "New")), "Approval needed").await;
    platform.ask(Said::direct(ADA, "/deny"), "was denied").await;

    let gate = Gate::new();
    let slow = Reply::stream().text("Ochre, slowly").hold(&gate).finish("stop");
    chancery.model.set_script(move |request| if request.prompt() == "Slow" { slow.clone() } else { script(request) });
    let denied = platform.ask(Said::direct(ADA, &order("fs_read", json!({"path": "hr/pay.txt"}))), "kept back").await;
    assert_eq!(denied.buttons, []);
    platform.say(Said::direct(ADA, "Slow")).await;
    gate.reached().await;
    // The lists trail the log, and `/status` reads them.
    let is_listed = async || chancery.items::<serde_json::Value>("/v1/tasks?status=running").await.pop();
    chancery_tests::eventually("the task to be listed as running", is_listed).await;
    // Long enough for a draft, since each of these waits out the chat's pace.
    for _ in 0..3 {
        platform.ask(Said::direct(ADA, "/status"), "running").await;
    }
    gate.release();
    platform.ask(Said::direct(ADA, &write("out.txt", "Ochre")), "may not be shown here").await;
    platform.ask(Said::direct(ADA, "/approve"), "cannot be shown here").await;
    platform.ask(Said::direct(ADA, "/deny"), "kept back").await;
    platform.ask(Said::direct(ADA, "/sessions"), "withheld").await;
    assert!(!json!(platform.ledger().requests).to_string().contains("Ochre"));
    audited(&chancery, "action=chat_reply_withheld").await;

    save(&chancery, "walls", "org", "perimeter", &ceiling("ask")).await;
    let asked = platform.ask(Said::group(ADA, &order("fs_read", json!({"path": "hr/pay.txt"}))), "kept back").await;
    platform.ask(Said::press(BOB, &asked, "Send it here"), "only the person who asked").await;
    platform.ask(Said::press(ADA, &asked, "Send it here"), "Ochre").await;
    assert_eq!(audited(&chancery, "action=chat_reply_released").await.actor.as_str(), "discord-11");
}

#[tokio::test]
async fn dlp_keeps_a_file_back_and_a_call_that_is_too_long_to_show_is_not_approved_here() {
    let platform = Platform::start(Kind::Discord).await;
    let chancery =
        connected(installation(&platform, "allow = [11]").file("list.csv", "ada@example.org"), &platform).await;
    save(&chancery, "mail", "org", "dlp", "rules = [{ detector = 'email', action = 'redact' }]").await;
    platform
        .ask(Said::direct(ADA, &order("send_file", json!({"path": "list.csv"}))), "it holds what policy keeps in")
        .await;
    assert!(platform.posted(ADA).iter().all(|it| it.file.is_none()));

    platform.ask(Said::direct(ADA, &write("long.txt", &"word ".repeat(2000))), "too long to show").await;
    platform.ask(Said::direct(ADA, "/approve"), "cannot be shown here").await;
    chancery.pending::<1>().await;
}
