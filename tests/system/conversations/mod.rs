//! Long conversations: every request fits its window, as the model's server counts it.

mod age;

use chancery_tests::{Builder, Installation, ModelRequest, Reply, call, say, status};
use schemas::{ServiceName, SessionId, event::Event, message::Role, session::Transcript};
use serde_json::json;

const WINDOW: u64 = 4096;
const RULE: &str = "Antworte bitte nur auf Deutsch.";
const SUMMARY: &str = "The user has had pages read.";

/// The server's own count, which is higher than Chancery's first guess.
fn tokens(request: &ModelRequest) -> u64 {
    request.body.to_string().len() as u64 / 3
}

fn is_summary(request: &ModelRequest) -> bool {
    request.system().starts_with("Summarise")
}

/// Reads the file that ends each prompt, and answers with the prompt's last line.
fn reader(request: &ModelRequest) -> Reply {
    let prompt = request.prompt();
    let (line, file) = (prompt.lines().last().unwrap(), prompt.rsplit(' ').next().unwrap());
    let reply = match () {
        () if is_summary(request) && prompt.contains(RULE) => Reply::stream().text(&format!("> {RULE}\n{SUMMARY}")),
        () if is_summary(request) => Reply::stream().text(SUMMARY),
        () if file.ends_with(".txt") && request.tool_results().is_empty() => {
            Reply::stream().calls([("fs_read", json!({"path": file}))])
        }
        () => Reply::stream().text(line),
    };
    reply.usage(tokens(request), 20).finish("stop")
}

fn small_window() -> Builder {
    let builder = Installation::builder().toml(&format!("[models.default]\ncontext_tokens = {WINDOW}"));
    builder.file("page.txt", "word ".repeat(120)).file("book.txt", "€uro ".repeat(300_000)).script(reader)
}

#[track_caller]
fn assert_all_fit(chancery: &Installation) {
    let largest = chancery.model.requests().into_iter().max_by_key(tokens).unwrap();
    assert!(tokens(&largest) <= WINDOW, "{} tokens: {:#}", tokens(&largest), largest.body["messages"]);
}

async fn log(chancery: &Installation, session: &SessionId) -> Vec<Event> {
    let log = chancery.bus_as(ServiceName::Gateway).await.read_log(session, 0).await.unwrap();
    log.entries.into_iter().flat_map(|entry| entry.events).collect()
}

async fn answer(chancery: &Installation, session: &SessionId, prompt: &str) -> String {
    let task = chancery.ask_in(session, prompt).await;
    task.output.clone().unwrap_or_else(|| panic!("{task:?}"))
}

#[tokio::test]
#[ignore = "make test-full"]
async fn three_hundred_turns_with_tool_calls_fit_a_small_window_and_keep_the_first_instruction() {
    let chancery = small_window().start().await;
    let session = chancery.ask(RULE).await.session_id;
    for turn in 1..=300 {
        let prompt = format!("Turn {turn}: read {}", if turn % 50 == 25 { "book.txt" } else { "page.txt" });
        assert_eq!(answer(&chancery, &session, &prompt).await, prompt);
    }
    assert_all_fit(&chancery);
    let summaries = chancery.model.requests().into_iter().filter(is_summary).count();
    assert!((30..=320).contains(&summaries), "{summaries} summaries");

    let opening = chancery.model.last_request().texts("user").remove(0);
    let (untrusted, trusted) = opening.split_once("</untrusted>").expect("a summary of files is tainted");
    assert!(untrusted.contains(SUMMARY) && trusted.contains(RULE), "{opening}");

    let transcript: Transcript = chancery.get(&format!("/v1/sessions/{session}")).await.parse();
    assert_eq!(transcript.messages.iter().filter(|message| message.role == Role::Tool).count(), 300);
}

#[tokio::test]
async fn a_result_larger_than_the_window_is_clipped_for_the_model_and_whole_in_the_log() {
    let chancery = small_window().start().await;
    let task = chancery.ask("Read book.txt").await;
    assert_eq!(task.output.as_deref(), Some("Read book.txt"));
    assert_all_fit(&chancery);
    let shown = chancery.model.last_request().tool_results().remove(0);
    assert!(shown.contains("bytes were left out") && shown.ends_with("</untrusted>") && shown.len() > 2000, "{shown}");
    let is_whole = |event: &Event| matches!(event, Event::CallFinished { output, .. } if output.text.len() > 60_000);
    assert!(log(&chancery, &task.session_id).await.iter().any(is_whole));
}

#[tokio::test]
async fn reported_usage_decides_when_to_summarise() {
    let chancery = Installation::builder().script(|_| say("Noted")).start().await;
    let session = chancery.ask("Note 0").await.session_id;
    let turn = async |number: u32, reported: u64| {
        chancery.model.set_script(move |_| Reply::stream().text("Noted").usage(reported, 1).finish("stop"));
        answer(&chancery, &session, &format!("Note {number}")).await;
        chancery.model.requests().into_iter().filter(is_summary).count()
    };
    // Of 32,768 tokens, 70% is 22,937.
    for number in 1..=6 {
        assert_eq!(turn(number, 22_000).await, 0);
    }
    assert_eq!([turn(7, 23_000).await, turn(8, 2000).await], [0, 1]);
    let request = chancery.model.last_request();
    assert_eq!(request.texts("user")[1..], ["Note 5", "Note 6", "Note 7", "Note 8"]);
    assert_eq!(request.texts("assistant").len(), 4);
}

#[tokio::test]
async fn a_failed_summary_leaves_a_marked_cut_and_the_next_summary_takes_in_what_was_cut() {
    let refusal = || status(400, json!({"error": {"message": "no summaries today"}}));
    let chancery = small_window().start().await;
    chancery.model.set_script(move |request| if is_summary(request) { refusal() } else { reader(request) });
    let session = chancery.ask("Never use tabs. The code word is quince.").await.session_id;
    let until_summary = async |session: &SessionId, count: usize| {
        while chancery.model.requests().into_iter().filter(is_summary).count() < count {
            assert_eq!(answer(&chancery, session, "Read page.txt").await, "Read page.txt");
        }
    };
    until_summary(&session, 1).await;
    let opening = chancery.model.last_request().texts("user").remove(0);
    assert!(opening.contains("were cut here") && opening.contains("Never use tabs.") && !opening.contains("quince"));
    let is_cut =
        |event: &Event| matches!(event, Event::Compacted { failure: Some(why), .. } if why.detail.contains("today"));
    assert!(log(&chancery, &session).await.iter().any(is_cut));

    chancery.model.set_script(reader);
    let fork = crate::forks::fork(&chancery, &session, json!({})).await;
    for (session, count) in [(&session, 2), (&fork, 3)] {
        until_summary(session, count).await;
        assert!(chancery.model.requests().into_iter().rfind(is_summary).unwrap().prompt().contains("quince"));
        assert!(!chancery.model.last_request().texts("user")[0].contains("were cut here"));
    }
    assert_all_fit(&chancery);
}

#[tokio::test]
async fn a_conversation_that_a_summary_cannot_shrink_enough_goes_on_in_a_new_session() {
    let chancery = small_window().start().await;
    let long = |turn: u32| format!("{}\nTurn {turn}", "word ".repeat(500));
    let first = chancery.ask("Always be brief.\nHello").await.session_id;
    let mut session = first.clone();
    for turn in 1..=8 {
        let task = chancery.ask_in(&session, &long(turn)).await;
        assert_eq!(task.output, Some(format!("Turn {turn}")), "{task:?}");
        session = task.session_id;
    }
    assert_ne!(session, first);
    assert!(chancery.model.last_request().texts("user")[0].contains("Always be brief."));
    assert_all_fit(&chancery);
}

/// For the kill matrix: adds a line, is refused for its length, and answers only from the summary.
pub(crate) fn compacting_script(request: &ModelRequest) -> Reply {
    const ADDED: &str = "The line was added.";
    match () {
        () if is_summary(request) => say(ADDED),
        () if request.prompt().contains(ADDED) => say("Done"),
        () if request.tool_results().is_empty() => {
            call("fs_edit", json!({"path": "tally.txt", "old": "END", "new": "ran\nEND"}))
        }
        () => status(400, json!({"error": {"code": "context_length_exceeded", "message": "maximum context length"}})),
    }
}
