//! Which session a message goes to, and what a group is told.

use chancery_tests::Gate;

use super::{platforms::GROUP, *};
use crate::teams::order;

const ADA: u32 = 11;
const BOB: u32 = 12;

async fn push_agent(account: &Account, handle: &str) {
    let source = format!("---\nhandle: {handle}\ndescription: Helps\n---\nYou are {handle}.");
    account.post("/v1/agents", json!({"source": source, "visibility": "organisation"})).await.ok();
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_direct_chat_is_a_session_that_commands_steer() {
    let (chancery, platform) = start(Kind::TelegramPolling, "agent = 'porter'").await;
    push_agent(&chancery, "porter").await;
    push_agent(&chancery, "clerk").await;
    let ada = paired(&chancery, &platform, "Ada", "admin", ADA).await;
    let ask = async |words: &str, expected: &str| platform.ask(Said::direct(ADA, words), expected).await;
    let answered_by = |agent: &str| chancery.model.last_request().system().contains(&format!("You are {agent}."));

    ask("@Clerk Say One", "One").await;
    assert!(answered_by("clerk"));
    ask("Say Two", "Two").await;
    assert!(answered_by("porter") && chancery.model.last_request().texts("user") == ["Say One", "Say Two"]);
    ask("@nobody Say Lost", "no agent").await;
    ask("/agent @clerk", "from now on").await;
    ask("/new", "new session").await;
    ask("Say Three", "Three").await;
    assert!(answered_by("clerk") && chancery.model.last_request().texts("user") == ["Say Three"]);

    // She is an admin, and so reads this one on the dashboard.
    let (theirs, hers) = (chancery.ask("Say Theirs").await.session_id, tasks(&ada).await[0].session_id.to_string());
    let listed = ask("/sessions", "Say One").await.text;
    assert!(listed.contains("Say Three (this one)") && !listed.contains("Theirs"), "{listed}");
    ask(&format!("/attach {theirs}"), "there is no session").await;
    ask("/attach ses_", "more than one session").await;
    ask(&format!("/attach {}", hers.get(4..14).unwrap()), "Going on with: Say One").await;
    ask("Say Four", "Four").await;
    assert_eq!(chancery.model.last_request().texts("user").len(), 3);
    assert!(ask("!help", "/approve").await.text.contains("/attach ID"));
}

#[tokio::test]
async fn stop_cancels_what_runs_and_what_waits_and_a_failure_is_told() {
    let (chancery, platform) = start(Kind::Discord, "allow = [11]").await;
    let gate = Gate::new();
    let held = Reply::stream().text("Begun").hold(&gate).finish("stop");
    chancery.model.set_script(move |request| {
        if request.prompt() == "Fail" { chancery_tests::status(400, "no such model") } else { held.clone() }
    });
    let draft = platform.ask(Said::direct(ADA, "First"), "Begun").await;
    platform.say(Said::direct(ADA, "Second")).await;
    platform.ask(Said::direct(ADA, "/status"), "running, with 1 behind it").await;
    platform.ask(Said::direct(ADA, "/stop"), "Stopping").await;
    platform.ask(Said::direct(ADA, "Fail"), "That failed").await;
    let stopped: Vec<_> = platform.posted(ADA).into_iter().filter(|it| it.text == "Stopped.").map(|it| it.id).collect();
    assert!(stopped.len() == 2 && stopped[0] == draft.id, "{stopped:?}");
}

#[tokio::test]
async fn a_thread_is_one_session_with_each_speakers_rights_and_none_of_their_memories() {
    let platform = Platform::start(Kind::SlackSocket).await;
    let chancery = connected(installation(&platform, "").file("plan.txt", "The plan"), &platform).await;
    let (ada, bob) = (paired(&chancery, &platform, "Ada", "member", ADA).await, chancery.hire("Bob", "member").await);
    chancery.patch("/v1/people/bob", json!({"tools": ["fs_list"]})).await.ok();
    platform.ask(Said::direct(BOB, &code_of(&bob).await), "You are linked").await;
    ada.post("/v1/memories", json!({"text": "Is leaving in May", "kind": "profile"})).await.ok();

    platform.ask(Said::direct(ADA, "Say Private"), "Private").await;
    assert!(chancery.model.last_request().system().contains("leaving in May"));
    let read = order("fs_read", json!({"path": "plan.txt"}));
    platform.ask(Said::group(ADA, &read), "The plan").await;
    platform.ask(Said::group(ADA, &order("recall", json!({"query": "leaving"}))), "").await;
    platform.ask(Said::group(BOB, &read), "denied").await;
    let request = chancery.model.last_request();
    assert!(request.texts("user").len() == 3 && request.prompt().ends_with("(Said by bob in a group chat.)"));
    assert!(!json!(request.messages()).to_string().contains("in May"));

    platform.ask(Said { thread: None, ..Said::group(BOB, "Say Apart") }, "Apart").await;
    assert_eq!(chancery.model.last_request().texts("user").len(), 1);
    let (all, listed) = (tasks(&chancery).await, platform.ask(Said::group(ADA, "!sessions"), "Say Apart").await.text);
    assert!(!listed.contains("Private"), "{listed}");
    platform.ask(Said::group(ADA, &format!("!attach {}", all[0].session_id)), "there is no session").await;
    // The room is no team: outside it, not even those who spoke there see its sessions.
    ada.get(&format!("/v1/sessions/{}", all[1].session_id)).await.problem(404, "not_found");
    assert!(platform.posted(GROUP).iter().all(|it| it.thread.is_some()));
}

#[tokio::test]
async fn a_question_is_answered_by_a_button_or_by_the_next_message() {
    let (chancery, platform) = start(Kind::TelegramPolling, "allow = [11, 12]").await;
    let question = || Said::direct(ADA, &order("ask_user", json!({"question": "Which?", "choices": ["Tea", "Cocoa"]})));
    let card = platform.ask(question(), "2. Cocoa").await;
    platform.ask(Said::press(ADA, &card, "Cocoa"), "Cocoa").await;
    platform.ask(Said::press(ADA, &card, "Tea"), "already").await;
    platform.ask(question(), "Which?").await;
    platform.ask(Said::direct(ADA, "Just water"), "Just water").await;
    assert_eq!(tasks(&chancery).await.len(), 2);
    let card = platform.ask(Said::group(ADA, &question().text), "Which?").await;
    platform.ask(Said::press(BOB, &card, "Tea"), "that question is for telegram-11").await;
}
