//! The same story on each platform, and in each of its ways of receiving.

use chancery_tests::{Gate, python, run, until};

use super::{platforms::GROUP, *};
use crate::teams::{order, write};

const ADA: u32 = 11;
const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\xff\0";
const DATA: &[u8] = b"\0\xfe\r\n--data";

/// Returns the bot's requests.
pub(super) async fn tell(kind: Kind) -> Vec<(String, serde_json::Value)> {
    let platform = Platform::start(kind).await;
    let builder = installation(&platform, "")
        .file("chart.png", PICTURE)
        .file("zoë.bin", DATA)
        .env("CHANCERY_LOG", "warn,chancery_gateways=trace,reqwest=trace,tungstenite=trace");
    let chancery = connected(builder, &platform).await;
    platform.ask(Said::direct(ADA, "Hello"), "linked their account").await;
    platform.ask(Said::direct(ADA, &code_of(&chancery).await), "You are linked as owner").await;

    streams_into_one_message(&chancery, &platform).await;
    approves_with_a_button(&chancery, &platform).await;
    answers_a_group_only_when_addressed(&chancery, &platform).await;
    passes_files_both_ways(&chancery, &platform).await;
    keeps_the_order_through_a_pause_and_an_outage(&chancery, &platform).await;
    shows_a_revoked_token(&chancery, &platform).await;
    assert!(!chancery.log().contains("of-the-"), "a secret is in the log");

    let requests = platform.ledger().requests.clone();
    if kind != Kind::Discord {
        let mut conform = tokio::process::Command::new(python());
        conform.arg(chancery_tests::project().join("tests/chat/conform.py")).arg(kind.name());
        assert_eq!(run(&mut conform, json!(requests).to_string().as_bytes()).await.ok(), "");
    }
    requests
}

async fn streams_into_one_message(chancery: &Installation, platform: &Platform) {
    let (gate, known) = (Gate::new(), platform.posted(ADA).len());
    let reply = Reply::stream()
        .text("First **half**")
        .hold(&gate)
        .text(" and [the rest](https://example.org/a)")
        .finish("stop");
    chancery.model.set_script(move |_| reply.clone());
    let draft = platform.ask(Said::direct(ADA, "Tell me"), "First").await;
    until("the typing indicator", || platform.ledger().typed_in.contains(&ADA)).await;
    gate.release();
    let answer = platform.shows(ADA, "the rest").await;
    settled(chancery).await;
    assert!(
        answer.id == draft.id && answer.edits > 0 && answer.request.to_string().contains("https://example.org/a"),
        "{answer:?}"
    );
    assert_eq!(platform.posted(ADA).len(), known + 1);
    chancery.model.set_script(script);
}

async fn approves_with_a_button(chancery: &Installation, platform: &Platform) {
    let card = platform.ask(Said::direct(ADA, &write("note.txt", "<b>Hi</b> & @everyone")), "Approval needed").await;
    assert!(card.text.contains("+<b>Hi</b> & @everyone") && !chancery.root().join("note.txt").exists(), "{card:?}");
    platform.ask(Said::press(ADA, &card, "Approve"), "note.txt").await;
    assert_eq!(chancery.read("note.txt"), "<b>Hi</b> & @everyone");
    settled(chancery).await;
    let closed = platform.posted(ADA).into_iter().find(|it| it.id == card.id).unwrap();
    assert!(closed.buttons.is_empty() && closed.text.contains("approved by owner"), "{closed:?}");
}

async fn answers_a_group_only_when_addressed(chancery: &Installation, platform: &Platform) {
    let known = tasks(chancery).await.len();
    platform.say(Said { mentions_bot: false, ..Said::group(ADA, "Say Unaddressed") }).await;
    platform.say(Said { is_by_bot: true, ..Said::group(ADA, "Say From a bot") }).await;
    let answer = platform.ask(Said::group(ADA, "Say Addressed"), "Addressed").await;
    assert_eq!((platform.texts(GROUP), tasks(chancery).await.len()), (vec!["Addressed".into()], known + 1));
    assert_eq!(answer.thread, matches!(platform.kind.name(), "slack" | "teams").then_some(1));
}

async fn passes_files_both_ways(chancery: &Installation, platform: &Platform) {
    let read = Said::direct(ADA, &order("read_artifact", json!({"artifact": "März.txt"})));
    platform.ask(Said { file: Some(("März.txt".into(), "Sent to the bot".into())), ..read }, "Sent to the bot").await;
    platform
        .say(Said::direct(
            ADA,
            &["chart.png", "zoë.bin"].map(|path| order("send_file", json!({"path": path}))).concat(),
        ))
        .await;
    let files = || platform.posted(ADA).into_iter().filter_map(|it| it.file).collect::<Vec<_>>();
    if platform.kind == Kind::Teams {
        let offer = eventually("an offer", async || platform.posted(ADA).pop().filter(|it| it.text == "zoë.bin")).await;
        platform.say(Said::press(ADA, &offer, "Allow")).await;
    }
    until("two files", || files().len() == 2).await;
    assert_eq!(files(), [PICTURE, DATA]);
    settled(chancery).await;
}

async fn keeps_the_order_through_a_pause_and_an_outage(chancery: &Installation, platform: &Platform) {
    let (known, words) = (platform.posted(ADA).len(), Vec::from_iter((0..2600).map(|number| format!("w{number}"))));
    let long = words.join(" ");
    chancery.model.set_script(move |request| if request.prompt() == "Long" { say(&long) } else { script(request) });
    {
        let mut ledger = platform.ledger();
        (ledger.throttle, ledger.outage) = (Some(3), 1);
    }
    platform.say(Said::direct(ADA, "Long")).await;
    platform.ask(Said::direct(ADA, "Say Last"), "Last").await;
    let texts = platform.texts(ADA).split_off(known);
    assert!(texts.len() > 2, "it was not split");
    assert_eq!(
        texts.iter().flat_map(|text| text.split_whitespace()).collect::<Vec<_>>().join(" "),
        words.join(" ") + " Last"
    );
}

async fn shows_a_revoked_token(chancery: &Installation, platform: &Platform) {
    let gate = Gate::new();
    let reply = say("Kept").after(&gate);
    chancery.model.set_script(move |_| reply.clone());
    platform.say(Said::direct(ADA, "One more")).await;
    gate.reached().await;
    platform.ledger().is_revoked = true;
    gate.release();
    let bot =
        bot_with(chancery, "a refused token", |bot| bot.status == BotStatus::Unauthorized && bot.unsent > 0).await;
    let (status, complaint) = (chancery.cli(&["status"]).await.ok(), format!("bot {} is unauthorized", bot.name));
    assert!(status.contains(&complaint) && !status.contains("of-the-"), "{status}");
}

#[tokio::test]
async fn on_telegram_by_polling() {
    tell(Kind::TelegramPolling).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn on_telegram_by_webhook() {
    let requests = tell(Kind::TelegramWebhook).await;
    let (_, hook) = requests.iter().find(|(method, _)| method == "setWebhook").unwrap();
    assert_eq!(hook["url"], "https://agents.example.org/hooks/gateways/telegram");
    assert!(requests.iter().all(|(method, _)| method != "getUpdates"));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn on_slack_by_socket() {
    tell(Kind::SlackSocket).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn on_slack_by_events() {
    tell(Kind::SlackEvents).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn on_discord() {
    tell(Kind::Discord).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn on_teams() {
    tell(Kind::Teams).await;
}
