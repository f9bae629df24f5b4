//! Who gets an agent, and with whose rights.

use kit::sql;
use schemas::{ServiceName, gateways::ChatLink, people::Person};

use super::{platforms::GROUP, *};
use crate::teams::{audited, write};

#[tokio::test]
async fn a_stranger_gets_no_agent_and_a_code_works_once_in_a_direct_chat() {
    let (chancery, platform) = start(Kind::Discord, "").await;
    let (ada, bob) = (chancery.hire("Ada", "member").await, chancery.hire("Bob", "member").await);
    let code = code_of(&ada).await;
    for words in ["Say Hello", "/status", "/approve"] {
        platform.say(Said::direct(11, words)).await;
    }
    platform.ask(Said::direct(11, &format!(" {} ", code.to_lowercase())), "You are linked as ada").await;
    let told = platform.texts(11);
    assert!(told.len() <= 3 && told[0].contains("`11`") && told.iter().all(|text| !text.contains(&code)), "{told:?}");
    assert_eq!(tasks(&chancery).await, []);
    audited(&chancery, "action=chat_linked&actor=ada").await;

    platform.ask(Said::direct(12, &code), "wrong, used or more than").await;
    let (exposed, foreign) =
        (code_of(&bob).await, chancery.found("Acme").await.post("/v1/pairing-codes", json!({})).await);
    assert!(foreign.problem(400, "invalid_request").contains("no bot"));
    platform.ask(Said::group(12, &exposed), "void").await;
    platform.ask(Said::direct(12, &exposed), "wrong, used or more than").await;
    let old = code_of(&bob).await;
    chancery
        .store(ServiceName::Gateways)
        .await
        .execute(sql!("UPDATE codes SET expires_at = expires_at - 600000"))
        .await
        .unwrap();
    platform.ask(Said::direct(12, &format!("/pair {old}")), "wrong, used or more than").await;

    platform.ask(Said::direct(11, "Say Mine"), "Mine").await;
    assert_eq!(tasks(&ada).await[0].requester.as_ref().unwrap().as_str(), "ada");
    assert_eq!(bob.items::<ChatLink>("/v1/chat-links").await, []);
    let [link] = ada.items::<ChatLink>("/v1/chat-links").await.try_into().unwrap();
    ada.delete(&format!("/v1/chat-links/{}", link.id)).await.ok();
    platform.ask(Said::group(11, "Say Gone"), "linked their account").await;
    assert_eq!(tasks(&chancery).await.len(), 1);
}

#[tokio::test]
async fn guesses_are_limited_and_then_even_the_right_code_is_refused() {
    let (chancery, platform) = start(Kind::Discord, "").await;
    let code = code_of(&chancery).await;
    for guess in 2..7 {
        platform.say(Said::direct(11, &format!("AAAAA{guess}"))).await;
    }
    platform.ask(Said::direct(11, &code), "Too many wrong codes").await;
    platform.ask(Said::direct(12, &format!("/start {code}")), "You are linked as owner").await;
}

#[tokio::test]
async fn each_allowed_id_is_a_member_of_its_own_in_the_bots_organisation() {
    let platform = Platform::start(Kind::TelegramPolling).await;
    let mut chancery = installation(&platform, "org = 'acme'\nallow = [11, '12']").start().await;
    let acme = chancery.found("Acme").await;
    platform.ask(Said::direct(11, "Say One"), "One").await;
    platform.ask(Said::direct(12, "/sessions"), "no sessions").await;
    platform.ask(Said::direct(12, "/status"), "telegram-12, with the role member").await;
    assert_eq!(
        (tasks(&chancery).await.len(), tasks(&acme).await[0].requester.as_ref().unwrap().as_str()),
        (0, "telegram-11")
    );
    assert_eq!(acme.get("/v1/people/telegram-11").await.parse::<Person>().role.to_string(), "member");
    assert_eq!(chancery.items::<Bot>("/v1/gateways").await, []);

    acme.patch("/v1/people/telegram-11", json!({"disabled": true})).await.ok();
    eventually("a refusal", async || {
        platform.ask(Said::direct(11, "/status"), "").await.text.contains("disabled").then_some(())
    })
    .await;
    chancery.configure(&format!("{}\norg = 'acme'", platform.configuration()));
    chancery.restart().await;
    platform.ask(Said::direct(12, "Say Two"), "linked their account").await;
}

#[tokio::test]
async fn a_link_gets_no_more_than_its_persons_role_and_the_key_that_made_its_code() {
    let (chancery, platform) = start(Kind::Discord, "").await;
    paired(&chancery, &platform, "Aud", "auditor", 11).await;
    platform.ask(Said::direct(11, "Say No"), "only a member").await;
    let key = chancery.issue(json!({"name": "narrow", "scopes": ["manage", "run"]})).await;
    platform.ask(Said::direct(12, &code_of(&chancery.with_key(&key.token)).await), "You are linked").await;
    platform.ask(Said::direct(12, &write("a.txt", "a")), "Approval needed").await;
    platform.ask(Said::direct(12, "/approve"), "the scope").await;
    chancery.pending::<1>().await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_person_has_twenty_messages_a_minute_over_all_their_chats() {
    let (chancery, platform) = start(Kind::Discord, "allow = [11, 12]").await;
    for number in 0..24 {
        platform.say(Said::direct(11, &format!("Say {number}"))).await;
    }
    platform.shows(11, "more than 20 messages").await;
    platform.ask(Said::group(11, "Say There"), "more than 20 messages").await;
    platform.ask(Said::direct(12, "Say Other"), "Other").await;
    bot_with(&chancery, "all to be read", |bot| bot.unread == 0).await;
    assert_eq!((tasks(&chancery).await.len(), platform.texts(GROUP).len()), (21, 1));
    assert_eq!(chancery.metric("chancery_chat_messages_total", "rate_limited").await, 5.0);
}
