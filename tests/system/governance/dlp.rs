//! DLP at each of its four stages.

use chancery_tests::{Gate, Reply, call_then_report};
use schemas::receipts::ReceiptRow;
use serde_json::{Value, json};

use super::{failure, installation, read, save, say_to};
use crate::{forks::keyed, teams::audited};

const CARD: &str = "4111 1111 1111 1111";

fn rules(stage: &str, action: &str) -> String {
    format!("[[rules]]\ndetector = 'card'\naction = '{action}'\nstages = ['{stage}']")
}

#[tokio::test]
async fn prompts_arguments_and_results_are_flagged_redacted_or_blocked() {
    let long = format!("{}\n{CARD}", "x".repeat(40_000));
    let chancery = installation().allow("fs_write").file("cards.txt", CARD).file("long.txt", long).start().await;
    let set = async |stage, action| drop(save(&chancery, "dlp", "org", "dlp", &rules(stage, action)).await);
    set("prompt", "redact").await;
    let send = async || keyed(&chancery, "/v1/tasks", "pay", json!({"prompt": format!("Pay {CARD}")})).await.parse();
    let task = chancery.finished(&send().await).await;
    assert_eq!(task.output.as_deref(), Some("Pay [redacted: card]"));
    assert!(!chancery.get(&format!("/v1/sessions/{}", task.session_id)).await.text.contains("4111"));
    assert!(audited(&chancery, "action=dlp_hit").await.facts["hits"].starts_with("redact 1 card"));
    set("prompt", "flag").await;
    assert_eq!(send().await, task, "a repeat is known by what was sent");
    set("prompt", "block").await;
    chancery.post("/v1/tasks", json!({"prompt": CARD})).await.problem(422, "blocked_content");
    chancery
        .nats()
        .await
        .request("tasks.default", json!({"id": "card", "prompt": CARD}).to_string().into())
        .await
        .unwrap();
    crate::teams::comes_to(&chancery, "/v1/tasks/card", 200).await;
    assert_eq!(chancery.get("/v1/tasks/card?wait=60").await.ok()["error"]["code"], "blocked_content");

    for (action, words) in [("flag", CARD), ("redact", "[redacted: card]"), ("block", "its result was blocked")] {
        set("result", action).await;
        for file in ["cards.txt", "long.txt"] {
            let told = say_to(&chancery, &read(file)).await;
            assert!(told.contains(words) && (action == "flag" || !told.contains("4111")), "{action}: {told:.200}");
        }
    }

    for (action, written) in [("flag", Some(CARD)), ("redact", Some("[redacted: card]")), ("block", None)] {
        set("arguments", action).await;
        chancery.model.set_script(call_then_report([("fs_write", json!({"path": action, "content": CARD}))]));
        let session = chancery.ask("Go").await.session_id;
        assert_eq!(std::fs::read_to_string(chancery.root().join(action)).ok().as_deref(), written);
        let noted =
            async || chancery.items::<ReceiptRow>(&format!("/v1/receipts?kind=note&session_id={session}")).await.pop();
        assert!(chancery_tests::eventually("the note", noted).await.summary.contains(&format!("{action} 1 card")));
    }
    assert!(!chancery.verified_export().await.receipts.contains(CARD));
}

#[tokio::test]
async fn a_match_that_is_split_across_chunks_never_reaches_a_follower() {
    let chancery = installation().start().await;
    for action in ["redact", "block"] {
        save(&chancery, "dlp", "org", "dlp", &rules("answer", action)).await;
        let (gate, lead) = (Gate::new(), "Lead. ".repeat(80));
        let reply = Reply::stream()
            .text(&format!("{lead}4111 1111 "))
            .hold(&gate)
            .text("1111 1")
            .text("111 ends")
            .finish("stop");
        chancery.model.set_script(move |_| reply.clone());
        let task = chancery.submit("Go").await;
        let mut stream = chancery.events(&task.session_id).await;
        let mut seen = stream.through(|event| event.name == "delta").await;
        gate.release();
        seen.extend(stream.through(|event| event.name == "task_ended").await);
        let shown: String =
            seen.iter().filter(|event| event.name == "delta").filter_map(|event| event.data["text"].as_str()).collect();
        let whole = format!("{lead}[redacted: card] ends");
        assert!(whole.starts_with(&shown) && shown.starts_with("Lead."), "{shown}");
        assert!(seen.iter().all(|event| !event.data.to_string().contains("4111 1")));
        match action {
            "redact" => assert_eq!(chancery.output(&task).await, whole),
            _ => drop(failure(&chancery, &task, "blocked_content").await),
        }
    }
    let trial: Value =
        chancery.post("/v1/dlp/simulate", json!({"text": format!("a {CARD}"), "stage": "answer"})).await.ok();
    assert_eq!([&trial["text"], &trial["pieces"][1]["text"]], [&Value::Null, &json!(CARD)]);
}
