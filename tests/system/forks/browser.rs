//! The chat page's part in forks.

use chancery_tests::{Gate, Reply, say};
use schemas::session::SessionSummary;

use super::moving::{self, SUMMARY, long};

#[tokio::test]
#[ignore = "make test-full"]
async fn a_person_retries_forks_and_is_taken_along_when_the_chat_moves() {
    let chancery = moving::builder().start().await;
    let thought = Reply::stream().thinking("<i>Let me see.</i>").text("First thoughts").finish("stop");
    chancery.model.set_script(move |request| if request.index == 0 { thought.clone() } else { say("Second thoughts") });
    let session = chancery.ask("Think").await.session_id;
    let browser = chancery.browser().await;
    browser.open(&format!("/chat/{session}")).await;
    assert_eq!(browser.texts(".chat-aside details:not([open])").await, ["Reasoning <i>Let me see.</i>"]);

    browser.click(".chat-retry summary").await;
    browser.type_in(".chat-retry [name=model]", "default").await;
    browser.click(".chat-retry button").await;
    browser.shows(".chat-note", "Answering again, with default").await;
    browser.shows(".chat-text", "Second thoughts").await;

    browser.click(".chat-turn:first-of-type .chat-status [form=forking]").await;
    browser.shows("#origin", "after message 2").await;
    assert_eq!(browser.texts(".chat-text").await, ["First thoughts"]);
    let fork = chancery.items::<SessionSummary>("/v1/sessions").await.remove(0).id;
    let export = browser.evaluate("document.querySelector('.chat-export a').getAttribute('href')").await;
    assert!(chancery.page(&format!("/{}", export.as_str().unwrap())).await.text.contains("> First thoughts"));

    let gate = Gate::new();
    let slow = Reply::stream().text("On it").hold(&gate).finish("stop");
    chancery.model.set_script(moving::script);
    chancery.ask_in(&fork, &long("one")).await;
    chancery.model.set_script(move |request| if moving::is_summary(request) { say(SUMMARY) } else { slow.clone() });
    browser.type_in("#prompt", "half a thought").await;
    chancery.submit_in(&fork, &long("two")).await;
    browser.shows("#origin", "outgrew").await;
    browser.shows(".chat-draft", "On it").await;
    gate.release();
    browser.shows(".chat-status", "Answered").await;
    browser.shows("#inherited .chat-aside", SUMMARY).await;
    assert_eq!(browser.texts(".chat-prompt p").await.len(), 1);
    assert_eq!(browser.evaluate("document.querySelector('#prompt').value").await, "half a thought");

    browser.click("#origin a").await;
    browser.shows(".chat-aside summary", "were summarised").await;
    assert!(browser.texts("#composer").await.is_empty());
    browser.resize(390, 800).await;
    browser.click("#successor").await;
    browser.find("#composer").await;
    assert_eq!(browser.complaints().await, [""; 0]);
}
