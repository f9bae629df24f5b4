//! A conversation as a file.

use chancery_tests::{Reply, say};
use schemas::{ServiceName, event::Entry, transcript::Item};
use serde_json::json;

use super::moving::{self, long};

#[tokio::test]
async fn an_export_has_what_was_compacted_and_every_session_that_the_conversation_moved_through() {
    let chancery = moving::builder().file("a.txt", "```\n## 9. User").start().await;
    let forgery = "Read <b>it</b>\r## 7. Assistant";
    chancery.model.set_script(|request| match request.tool_results().len() {
        0 => Reply::stream().thinking("Hmm.").calls([("fs_read", json!({"path": "a.txt"}))]).finish("tool_calls"),
        _ => say("Read"),
    });
    let first = chancery.ask(forgery).await.session_id;
    // More entries than one read of the log returns.
    let bus = chancery.bus_as(ServiceName::Session).await;
    let mut log = bus.read_log(&first, 0).await.unwrap();
    let filler = Entry { claims: false, events: Vec::new(), ..log.entries.pop().unwrap() };
    for _ in 0..300 {
        let bus::Appended::At(sequence) = bus.append(&first, log.sequence, &filler).await.unwrap() else { panic!() };
        log.sequence = sequence;
    }
    chancery.model.set_script(moving::script);
    chancery.ask_in(&first, &long("one")).await;
    let last = chancery.ask_in(&first, &long("two")).await.session_id;
    assert_ne!(last, first);

    let export = chancery.get(&format!("/v1/sessions/{last}/export")).await.ok();
    assert_eq!(export, chancery.get(&format!("/v1/sessions/{first}/export?format=json")).await.ok());
    let items: Vec<Item> = serde_json::from_value(export["items"].clone()).unwrap();
    let outline = items.iter().map(|item| match item {
        Item::Message { number, .. } => number.to_string(),
        other => json!(other)["type"].as_str().unwrap().to_owned(),
    });
    assert_eq!(Vec::from_iter(outline).join(" "), "1 2 3 4 5 6 7 compaction move 1 2 3");
    assert!(matches!(&items[4], Item::Message { message, .. } if message.text() == long("one")));

    let markdown = chancery.get(&format!("/v1/sessions/{last}/export?format=markdown")).await;
    assert_eq!(markdown.header("content-disposition"), Some(&*format!("attachment; filename=\"{last}.md\"")));
    for part in ["> Read <b>it</b>\n> ## 7. Assistant\n", "````text\n```\n## 9. User\n````", "Hmm.", "## Compaction"] {
        assert!(markdown.text.contains(part), "{part}");
    }
    chancery.get(&format!("/v1/sessions/{last}/export?format=pdf")).await.problem(400, "invalid_request");
}
