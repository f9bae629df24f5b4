//! The Rust SDK, over each road.

use chancery_tests::{Gate, Reply, eventually, within};
use sdk::{Choice, Client, Code, NewTask, TaskStatus, Update};

use super::installation;
use crate::teams::{obey, write};

#[tokio::test]
#[ignore = "make test-full"]
async fn a_task_is_submitted_once_approved_followed_through_a_crash_and_cancelled() {
    let chancery = installation().start().await;
    let (endpoint, key) = (chancery.endpoint(), chancery.key());
    let roads = [
        ("http", Client::http(&endpoint.http, key).unwrap()),
        ("nats", Client::nats(&endpoint.nats.url, key).await.unwrap()),
    ];
    for (road, client) in roads {
        let gate = Gate::new();
        let answer = Reply::stream().text("Half").hold(&gate).text(" and the rest").finish("stop");
        chancery
            .model
            .set_script(move |request| if request.tool_results().is_empty() { obey(request) } else { answer.clone() });
        let wish = NewTask { prompt: write(road, "Written"), ..NewTask::default() };
        let task = client.submit_once(road, &wish).await.unwrap();
        assert_eq!(client.submit_once(road, &wish).await.unwrap().id, task.id);

        let (mut updates, mut text, mut last) = (client.follow(&task), String::new(), None);
        while let Some(update) = within("an update", updates.next()).await.unwrap() {
            match update {
                Update::Held(id) => {
                    assert_eq!(client.approvals(&task).await.unwrap()[0].id, id);
                    client.decide(&id, Choice::Once).await.unwrap();
                    client.decide(&id, Choice::Once).await.unwrap();
                    assert_eq!(client.decide(&id, Choice::Deny).await.unwrap_err().code(), Some(Code::AlreadyDecided));
                }
                Update::Text(more) => {
                    if text.is_empty() {
                        chancery.kill("gateway").await;
                        gate.release();
                    }
                    text += &more;
                }
                Update::Ended(task) => last = task.output,
                _ => {}
            }
        }
        assert_eq!(
            (text.as_str(), last.as_deref(), chancery.read(road).as_str()),
            ("Half and the rest", Some("Half and the rest"), "Written")
        );
        let held = client.ask(&write("never", "")).await.unwrap();
        client.cancel(&held.id).await.unwrap();
        eventually("the cancel", async || {
            (client.task(&held.id).await.unwrap().status == TaskStatus::Cancelled).then_some(())
        })
        .await;

        let stranger = Client::nats(&endpoint.nats.url, chancery.found(road).await.key()).await.unwrap();
        assert_eq!(stranger.task(&task.id).await.unwrap_err().code(), Some(Code::NotFound));
    }
    assert_eq!(
        Client::http(&endpoint.http, "wrong").unwrap().ask("Hi").await.unwrap_err().code(),
        Some(Code::Unauthorized)
    );
}
