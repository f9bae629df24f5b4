//! Chat without script, and the live text that a late follower gets.

use chancery_tests::{Gate, Installation, Reply};
use schemas::task::Task;
use serde_json::json;

#[tokio::test]
async fn a_form_sent_twice_makes_one_task_and_a_refused_one_keeps_its_text() {
    let chancery = Installation::builder().start().await;
    let form = [("key", "one"), ("session", ""), ("prompt", "Two\r\n*lines*")];
    let (first, second) = tokio::join!(chancery.submit_form("/chat", &form), chancery.submit_form("/chat", &form));
    let [task] = chancery.items::<Task>("/v1/tasks").await.try_into().unwrap();
    let path = format!("/chat/{}", task.session_id);
    for reply in [first, second] {
        assert!(reply.header("location").is_some_and(|to| to.contains(&path)), "{reply:?}");
    }
    assert_eq!(chancery.output(&task).await, "Two\n*lines*");
    assert!(chancery.page(&path).await.text.contains("<em>lines</em>"));
    assert!(chancery.page("/chat?search=LINES").await.text.contains(task.session_id.as_str()));
    assert!(!chancery.page("/chat?search=circles").await.text.contains(task.session_id.as_str()));

    let refused = chancery.submit_form("/chat", &[("key", "two"), ("session", "gone"), ("prompt", "Keep me")]).await;
    assert_eq!(refused.status, 404);
    assert!(refused.text.contains("Keep me</textarea>") && refused.text.contains("Not sent"), "{}", refused.text);
    for path in ["/chat/gone", "/chat/gone/live?after=0"] {
        assert_eq!(chancery.page(path).await.status, 404);
    }
}

#[tokio::test]
async fn a_late_follower_gets_the_text_so_far_and_an_early_one_does_not_get_it_again() {
    let gates = [Gate::new(), Gate::new()];
    let reply = Reply::stream().text("Hél").hold(&gates[0]).text("lo").hold(&gates[1]).finish("stop");
    let chancery = Installation::builder().script(move |_| reply.clone()).start().await;
    let session = chancery.submit("Greet").await.session_id;
    let next_text = async |events: &mut chancery_tests::Events| {
        let delta = events.through(|event| event.name == "delta").await.pop().unwrap().data;
        json!([delta["offset"], delta["text"]])
    };
    let mut followers = Vec::new();
    for _ in 0..2 {
        let mut events = chancery.events(&session).await;
        assert_eq!(next_text(&mut events).await, json!([0, "Hél"]));
        followers.push(events);
    }
    gates[0].release();
    for events in &mut followers {
        assert_eq!(next_text(events).await, json!([4, "lo"]));
    }
}
