//! Nothing is dropped and nothing is done twice, whatever dies.

use chancery_tests::{Gate, Signal, side_by_side, until};
use kit::fail_point::Trigger;
use schemas::ServiceName;

use super::*;
use crate::teams::{audited, write};

const ADA: u32 = 11;

#[tokio::test]
async fn a_message_whose_reply_was_lost_is_sent_again_with_its_key_and_the_connection_resumes() {
    let (chancery, platform) = start(Kind::Discord, "allow = [11]").await;
    platform.ledger().swallows_reply = true;
    platform.ask(Said::direct(ADA, "Say Once"), "Once").await;
    chancery.signal("gateways", Signal::SIGSTOP).await;
    platform.say(Said::direct(ADA, "Say Meanwhile")).await;
    chancery.kill("gateways").await;
    platform.shows(ADA, "Meanwhile").await;
    platform.ledger().sockets += 1;
    platform.ask(Said::direct(ADA, "Say Reconnected"), "Reconnected").await;
    assert_eq!(platform.texts(ADA), ["Once", "Meanwhile", "Reconnected"]);
    assert_eq!(platform.ledger().requests.iter().filter(|(_, body)| body["content"] == "Once").count(), 2);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_message_is_acknowledged_only_once_it_is_stored_and_waits_for_session() {
    for kind in [Kind::TelegramPolling, Kind::SlackSocket] {
        let (chancery, platform) = start(kind, "allow = ['11', 'U11']").await;
        let store = chancery.store(ServiceName::Gateways).await;
        chancery.signal("session", Signal::SIGSTOP).await;
        platform.say(Said::direct(ADA, "Say Kept")).await;
        until("the acknowledgement", || !platform.ledger().acknowledged.is_empty()).await;
        assert_eq!(store.fetch_all(kit::sql!("SELECT id FROM items WHERE queue = 'inbox'")).await.unwrap().len(), 1);
        chancery.kill("gateways").await;
        chancery.kill("session").await;
        platform.shows(ADA, "Kept").await;
        settled(&chancery).await;
        let kept = store.fetch_all(kit::sql!("SELECT id FROM items WHERE record IS NOT NULL")).await.unwrap();
        assert_eq!((platform.texts(ADA).len(), tasks(&chancery).await.len(), kept.len()), (1, 1, 0));
    }
}

#[tokio::test]
async fn one_replica_holds_the_connection_and_the_other_takes_over_in_mid_answer() {
    let platform = Platform::start(Kind::SlackSocket).await;
    let chancery = connected(installation(&platform, "allow = ['U11']"), &platform).await;
    let mut second = chancery.command(&["serve", "gateways", "--health-file", "second", "--config"]);
    let second = second.arg(chancery.config_file()).spawn().unwrap();
    until("a second replica", || chancery.home().join("second").exists()).await;
    let gate = Gate::new();
    let reply = Reply::stream().text("Begun").hold(&gate).text(" and ended").finish("stop");
    chancery.model.set_script(move |request| if request.prompt() == "Tell" { reply.clone() } else { script(request) });
    platform.ask(Said::direct(ADA, "Tell"), "Begun").await;
    settled(&chancery).await;
    assert_eq!(platform.ledger().sockets, 1);

    // With `up` paused too, nothing takes the first one's place but the second.
    let first = chancery.signal("gateways", Signal::SIGSTOP).await;
    chancery.supervisor().signal(Signal::SIGSTOP);
    until("the takeover", || platform.ledger().sockets == 2).await;
    gate.release();
    platform.shows(ADA, "Begun and ended").await;
    first.signal(Signal::SIGCONT);
    platform.ask(Said::direct(ADA, "Say After"), "After").await;
    assert_eq!(platform.texts(ADA), ["Begun and ended", "After"]);
    drop(second);
}

#[tokio::test]
async fn a_paused_bot_keeps_what_arrives_and_a_blocked_chat_holds_up_no_other() {
    let (mut chancery, platform) = start(Kind::TelegramPolling, "allow = [11, 12]").await;
    chancery.hire("Ada", "member").await.post("/v1/gateways/telegram/pause", json!({})).await.problem(403, "forbidden");
    chancery.cli(&["gateways", "pause", "telegram"]).await.ok();
    platform.ledger().blocked = Some(12);
    platform.say(Said::direct(12, "Say Blocked")).await;
    platform.say(Said::direct(ADA, "Say Later")).await;
    bot_with(&chancery, "both to be stored", |bot| bot.unread == 2).await;
    chancery.restart().await;
    assert!(bot_is(&chancery, BotStatus::Paused).await.unread == 2 && tasks(&chancery).await.is_empty());
    chancery.cli(&["gateways", "resume", "telegram"]).await.ok();
    platform.shows(ADA, "Later").await;
    bot_with(&chancery, "one to be given up", |bot| (bot.undelivered, bot.unsent) == (1, 0)).await;
    audited(&chancery, "action=gateway_paused").await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_on_either_side_of_any_commit_makes_one_task_one_effect_and_one_answer() {
    let cases =
        (0..14).flat_map(|skip| ["sql.before_commit", "sql.after_commit"].map(|point| format!("{point} {skip}")));
    side_by_side(cases, async |case: &String| {
        let ((point, skip), (chancery, platform)) =
            (case.split_once(' ').unwrap(), start(Kind::Discord, "allow = [11]").await);
        let armed =
            chancery.arm_in(ServiceName::Gateways, point, Trigger { skip: skip.parse().unwrap(), pause: false });
        let card = platform.ask(Said::direct(ADA, &write("a.txt", "a")), "Approval needed").await;
        platform.ask(Said::press(ADA, &card, "Approve"), "a.txt").await;
        armed.fired().await;
        platform.ask(Said::direct(ADA, "Say End"), "End").await;
        assert_eq!((platform.texts(ADA).len(), tasks(&chancery).await.len()), (4, 2), "{:?}", platform.texts(ADA));
        assert_eq!(chancery.items::<serde_json::Value>("/v1/receipts?kind=admission").await.len(), 1);
    })
    .await;
}

/// The stand-in fails the test if it gets two messages for one chat within a second.
#[tokio::test]
async fn a_chats_pace_is_kept_across_a_clean_stop() {
    let (chancery, platform) = start(Kind::TelegramPolling, "allow = [11]").await;
    platform.ask(Said::direct(11, "/sessions"), "no sessions").await;
    let stopped = chancery.signal("gateways", Signal::SIGTERM).await;
    until("the service to stop", || !stopped.is_alive()).await;
    platform.ask(Said::direct(11, "/status"), "with the role member").await;
}
