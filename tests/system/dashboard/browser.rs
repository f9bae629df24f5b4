//! The dashboard in a real browser.

use std::{fs, io::ErrorKind, net::TcpListener};

use base64::prelude::{BASE64_STANDARD, Engine};
use chancery_tests::{Browser, Gate, Installation, Reply, call_then_report, echo, say, status};
use schemas::task::{Task, TaskStatus};
use serde_json::json;

const ENTER: &str = "\u{e007}";
/// Shift and Enter, then the release of Shift.
const NEW_LINE: &str = "\u{e008}\u{e007}\u{e000}";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const NO_COMPLAINTS: [&str; 0] = [];

async fn send(browser: &Browser, prompt: &str) {
    browser.until("!document.querySelector('#attach').hidden && !document.querySelector('#send').disabled").await;
    browser.type_in("#prompt", &format!("{prompt}{ENTER}")).await;
}

async fn answered(browser: &Browser) {
    browser.shows(".chat-turn:last-of-type .chat-status", "Answered").await;
}

#[tokio::test]
async fn a_person_chats_approves_answers_and_stops_without_leaving_the_page() {
    let chancery = Installation::builder().start().await;
    let browser = chancery.browser().await;
    browser.click("nav a[href=chat]").await;
    send(&browser, &format!("**Bold**{NEW_LINE}second line")).await;
    answered(&browser).await;
    assert_eq!(chancery.model.last_request().prompt(), "**Bold**\nsecond line");
    assert_eq!(browser.texts(".chat-text strong").await, ["Bold"]);
    browser.evaluate("window.isSamePage = true").await;

    let write = ("fs_write", json!({"path": "a.txt", "content": "leave"}));
    chancery
        .model
        .set_script(call_then_report([write, ("ask_user", json!({"question": "Which?", "choices": ["navy"]}))]));
    send(&browser, "Write").await;
    browser.shows(".chat-status", "Waiting for you").await;
    assert!(!chancery.root().join("a.txt").exists());
    browser.click(".chat-call button[value=once]").await;
    browser.shows(".chat-call summary", "succeeded").await;
    browser.click(".chat-call button[value=navy]").await;
    browser.shows(".chat-text", "navy").await;
    assert_eq!(chancery.read("a.txt"), "leave");

    let gate = Gate::new();
    let endless = Reply::stream().text("On and on").hold(&gate);
    chancery.model.set_script(move |request| match &*request.prompt() {
        "Ramble" => endless.clone(),
        _ => status(400, json!({"error": {"message": "out of ink"}})),
    });
    send(&browser, "Ramble").await;
    browser.shows(".chat-draft", "On and on").await;
    send(&browser, "Next").await;
    browser.shows(".chat-status", "Queued").await;
    browser.click("#stop").await;
    browser.shows(".chat-status", "Stopped").await;
    browser.shows(".chat-status .notice", "out of ink").await;
    chancery.model.abandoned(1).await;
    assert_eq!(browser.evaluate("window.isSamePage").await, true);

    let live = browser.texts(".chat-turn").await;
    browser.reload().await;
    assert_eq!(browser.texts(".chat-turn").await, live);
    browser.type_in("#search", "absent").await;
    browser.shows("#sessions", "No chat has those words").await;
    assert_eq!(browser.complaints().await, NO_COMPLAINTS);

    // The task is stored, but its reply is lost on the way back.
    chancery.model.set_script(echo);
    let lose_one = "(real => window.fetch = async (to, how) => { const reply = await real(to, how); \
                    if (to !== 'v1/tasks') return reply; window.fetch = real; throw new Error() })(fetch.bind(window))";
    browser.evaluate(&format!("void {lose_one}")).await;
    send(&browser, "Just once").await;
    browser.shows("#trouble", "Not sent").await;
    assert_eq!(browser.evaluate("document.querySelector('#prompt').value").await, "Just once");
    send(&browser, ENTER).await;
    browser.until("document.querySelector('#prompt').value === ''").await;
    assert_eq!(chancery.items::<Task>("/v1/tasks").await.len(), 5);

    browser.click("form[action=sign-out] button").await;
    browser.find("body.bare").await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_reload_a_hidden_tab_or_a_new_gateway_neither_loses_nor_doubles_text() {
    let [first, second, third] = [Gate::new(), Gate::new(), Gate::new()];
    let reply = Reply::stream().text("Oné\n\ntwo\n\nthr").hold(&first).text("ee four").hold(&second).text(" five");
    let reply = reply.hold(&third).text(" six").finish("stop");
    let chancery = Installation::builder().script(move |_| reply.clone()).start().await;
    let browser = chancery.browser().await;
    let reads = async |text: &str| {
        browser.shows(".chat-text", text.rsplit(' ').next().unwrap()).await;
        assert_eq!(browser.texts(".chat-text").await, [text]);
    };
    browser.open("/chat").await;
    send(&browser, "Count").await;
    reads("Oné two thr").await;
    browser.type_in("#prompt", "half a thought").await;
    browser.reload().await;
    reads("Oné two thr").await;
    assert_eq!(browser.evaluate("document.querySelector('#prompt').value").await, "half a thought");

    // More tabs than a browser has connections for one site.
    let (address, home) = (browser.client.current_url().await.unwrap(), browser.client.window().await.unwrap());
    for _ in 0..6 {
        let tab = browser.client.new_window(true).await.unwrap().handle;
        browser.client.switch_to_window(tab).await.unwrap();
        browser.open(address.path()).await;
        reads("Oné two thr").await;
    }
    first.release();
    reads("Oné two three four").await;
    browser.client.switch_to_window(home).await.unwrap();
    reads("Oné two three four").await;
    assert_eq!(browser.complaints().await, NO_COMPLAINTS);

    chancery.kill("gateway").await;
    second.release();
    reads("Oné two three four five").await;
    third.release();
    answered(&browser).await;
    reads("Oné two three four five six").await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn markup_stays_inert_and_every_page_fits_a_phone() {
    let remote = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/pixel.png", remote.local_addr().unwrap());
    let markup = format!("<img src={url} onerror=\"window.ran=1\"><script>window.ran=1</script>");
    let wide = format!("{}\n\n{}|\n{}|\n", "w".repeat(300), "|heading".repeat(20), "|-:".repeat(20));
    let answer = format!("{markup}\n\n![far]({url}) [run](javascript:window.ran=1) [out](sign-out)\n\n{wide}");
    let read = call_then_report([("fs_read", json!({"path": "page.html"}))]);
    let gate = Gate::new();
    let answer = Reply::stream().text(&answer).hold(&gate).finish("stop");
    let script = move |request: &_| match chancery_tests::ModelRequest::tool_results(request).len() {
        0 => read(request),
        _ => answer.clone(),
    };
    let chancery = Installation::builder().file("page.html", markup.as_str()).script(script).start().await;
    let name = "<img src=x onerror=window.ran=1>.png";
    fs::write(chancery.home().join(name), BASE64_STANDARD.decode(PIXEL).unwrap()).unwrap();

    let browser = chancery.browser().await;
    browser.open("/chat").await;
    browser.type_in("#picker", chancery.home().join(name).to_str().unwrap()).await;
    let files = "(files => (files.items.add(new File(['a'], name)), files))(new DataTransfer())";
    for (name, event) in
        [("pasted.txt", "ClipboardEvent('paste', {clipboardData"), ("dropped.txt", "DragEvent('drop', {dataTransfer")]
    {
        let fire = format!("document.querySelector('#prompt').dispatchEvent(new {event}: {files}, bubbles: true}}))");
        browser.evaluate(&format!("(name => {fire})({name:?})")).await;
    }
    assert_eq!(browser.texts("#attached span").await, [name, "pasted.txt", "dropped.txt"]);
    send(&browser, &markup).await;
    let is_inert = async || {
        for holder in [".chat-prompt p", ".chat-call pre", ".chat-text p", ".chat-head h1"] {
            browser.shows(holder, "<img src=http").await;
        }
        assert_eq!(browser.texts(".chat-prompt .clip").await, [name, "pasted.txt", "dropped.txt"]);
        assert_eq!(browser.texts(".chat-text a").await, ["[image] far"]);
        // The image loads only in view, and the page may yet follow the answer to its end.
        let widths =
            "[...document.querySelectorAll('.chat img')].map(image => (image.scrollIntoView(), image.naturalWidth))";
        browser.until(&format!("{widths} == '1'")).await;
        assert_eq!(browser.evaluate("window.ran ?? document.querySelectorAll('.chat script').length").await, 0);
    };
    is_inert().await;
    gate.release();
    answered(&browser).await;
    is_inert().await;

    let [task] = chancery.items::<Task>("/v1/tasks").await.try_into().unwrap();
    chancery.model.set_script(call_then_report([("fs_write", json!({"path": "a", "content": markup + &wide}))]));
    assert_eq!(chancery.ask_in(&task.session_id, "Write").await.status, TaskStatus::AwaitingApproval);
    browser.resize(390, 800).await;
    let (chat, task) = (format!("/chat/{}", task.session_id), format!("/tasks/{}", task.id));
    for path in ["/", "/chat", &chat, "/approvals", "/tasks", &task, "/receipts", "/system"] {
        browser.open(path).await;
        let boxes = "[...document.querySelectorAll('html, #scroller')]";
        let state = format!("[innerWidth, {boxes}.some(box => box.scrollWidth > box.clientWidth), 'ran' in window]");
        assert_eq!(browser.evaluate(&state).await, json!([390, false, false]), "{path}");
    }
    assert_eq!(browser.complaints().await, NO_COMPLAINTS);
    remote.set_nonblocking(true).unwrap();
    assert_eq!(remote.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "the remote image was asked for");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_long_session_opens_at_its_end_and_leaves_a_reader_where_they_are() {
    let chancery = Installation::builder().script(|_| say("Noted")).start().await;
    let session = chancery.ask("Note 0").await.session_id;
    for number in 1..22 {
        chancery.ask_in(&session, &format!("Note {number}")).await;
    }
    let notes = |range: std::ops::Range<u32>| range.map(|number| format!("You: Note {number}")).collect::<Vec<_>>();
    let browser = chancery.browser().await;
    browser.open(&format!("/chat/{session}")).await;
    assert_eq!(browser.texts(".chat-prompt p").await, notes(2..22));
    let is_at_end = "scroller.scrollTop > 0 && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2";
    chancery.ask_in(&session, "Note 22").await;
    browser.shows(".chat-prompt", "Note 22").await;
    browser.until(is_at_end).await;

    browser.click("#earlier").await;
    browser.shows(".chat-prompt", "Note 0").await;
    let place = browser.evaluate("scroller.scrollTop").await;
    chancery.ask_in(&session, "Note 23").await;
    browser.shows(".chat-prompt", "Note 23").await;
    assert_eq!(browser.texts(".chat-prompt p").await, notes(0..24));
    assert_eq!(browser.evaluate("scroller.scrollTop").await, place);
    browser.click("#latest").await;
    browser.until(is_at_end).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_page_keeps_itself_current_around_the_keyboard_and_never_sends_a_form_again() {
    let chancery = Installation::builder().start().await;
    let (_, approval) = crate::edits::hold(&chancery, crate::edits::file("first.txt", "x")).await;
    let browser = chancery.browser().await;
    let link = format!("#overview-attention a[href*='{}']", approval.id);
    browser.evaluate(&format!("document.querySelector(\"{link}\").focus()")).await;
    chancery.model.set_script(call_then_report([("fs_write", crate::edits::file("second.txt", "x"))]));
    chancery.ask("Again").await;
    browser.shows("#overview-attention", "second.txt").await;
    assert_eq!(browser.evaluate(&format!("document.activeElement.matches(\"{link}\")")).await, true);

    // Sent again, this form would be refused again. The mark is the one that an outage leaves.
    browser.open(&format!("/approvals/{}", approval.id)).await;
    browser.evaluate("document.querySelector('main [data-live]')?.removeAttribute('data-live')").await;
    chancery.decide(&approval, "deny").await;
    browser.click("button[value=once]").await;
    let has_status = |status: u16| format!("performance.getEntriesByType('navigation')[0].responseStatus === {status}");
    browser.until(&has_status(409)).await;
    browser.evaluate("document.querySelector('main > *').dataset.retry = ''").await;
    browser.until(&has_status(200)).await;
}
