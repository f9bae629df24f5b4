//! Schedules and the inbox, delivered to a chat.

use schemas::{Timestamp, gateways::ChatLink, inbox::Notice};

use super::{platforms::GROUP, *};
use crate::{governance::save, schedules, teams::write};

const ADA: u32 = 11;

fn once(name: &str, prompt: &str, deliver: serde_json::Value) -> serde_json::Value {
    json!({"name": name, "prompt": prompt, "at": Timestamp::now(), "deliver": deliver})
}

#[tokio::test]
async fn a_schedule_delivers_only_where_its_creator_has_spoken() {
    let (chancery, platform) = start(Kind::Discord, "").await;
    let (direct, group) =
        (json!({"type": "chat", "gateway": "discord"}), json!({"type": "chat", "gateway": "discord", "chat": "900"}));
    let ada = paired(&chancery, &platform, "Ada", "member", ADA).await;
    for (account, place) in [(&*chancery, &direct), (&ada, &group)] {
        let refusal = account.post("/v1/schedules", once("No", "Say No", json!([place]))).await;
        assert!(refusal.problem(400, "invalid_request").contains("must first write to the bot"));
    }
    platform.ask(Said::group(ADA, "/status"), "chat:discord:900").await;
    let add = ["schedules", "add", "Say **Good** morning", "--name", "Daily", "--at", &Timestamp::now().to_string()];
    chancery
        .cli_as(&ada, &[&add[..], &["--deliver", "chat:discord", "--deliver", "Chat:discord:900"]].concat())
        .await
        .ok();
    for chat in [ADA, GROUP] {
        assert!(platform.shows(chat, "morning").await.text.starts_with("**Daily**\n**Good** morning"));
    }

    save(&chancery, "walls", "org", "perimeter", "ceilings = [{ chat = '*', label = 'public', above = 'ask' }]").await;
    schedules::add(&ada, once("Kept", "Say Ochre", json!([direct]))).await;
    let undelivered = eventually("a notice", async || ada.items::<Notice>("/v1/inbox").await.pop()).await;
    assert!(
        undelivered.title.starts_with("Not delivered to chat:discord") && undelivered.text.contains("Ochre"),
        "{undelivered:?}"
    );
    assert_eq!(platform.texts(ADA).len(), 2);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_inbox_is_sent_on_once_until_its_person_is_erased() {
    let (chancery, platform) = start(Kind::TelegramPolling, "").await;
    let ada = paired(&chancery, &platform, "Ada", "member", ADA).await;
    schedules::add(&ada, once("Before", "Say Before", json!([{"type": "inbox"}]))).await;
    eventually("a notice", async || ada.items::<Notice>("/v1/inbox").await.pop()).await;
    let [link] = ada.items::<ChatLink>("/v1/chat-links").await.try_into().unwrap();
    chancery
        .patch(&format!("/v1/chat-links/{}", link.id), json!({"forwards_inbox": true}))
        .await
        .problem(403, "forbidden");
    chancery.cli_as(&ada, &["gateways", "forward", link.id.as_str()]).await.ok();

    schedules::add(&ada, once("Both", "Say Both", json!([{"type": "inbox"}, {"type": "chat", "gateway": "telegram"}])))
        .await;
    platform.shows(ADA, "Both").await;
    schedules::add(&ada, once("After", "Say After", json!([{"type": "inbox"}]))).await;
    platform.shows(ADA, "After").await;
    let task = ada.ask(&write("a.txt", "From elsewhere")).await;
    platform.ask(Said::press(ADA, &platform.shows(ADA, "From elsewhere").await, "Approve"), "approved").await;
    ada.output(&task).await;
    assert_eq!(platform.texts(ADA).len(), 5, "{:?}", platform.texts(ADA));

    chancery.post("/v1/erasures", json!({"person": "ada"})).await.ok();
    assert_eq!(chancery.items::<ChatLink>("/v1/chat-links").await, []);
}
