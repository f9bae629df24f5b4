//! A2A, from both sides.

use axum::{
    Json, Router,
    routing::{get, post},
};
use chancery_tests::{Account, Response, eventually, http_client, within};
use schemas::task::{Task, TaskStatus};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use super::{installation, runner, servers::result_of};
use crate::teams::{order, write};

async fn rpc(account: &Account, method: &str, params: Value) -> Value {
    account.post("/a2a", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await.ok()
}

/// `message` holds further fields of the message.
pub(crate) async fn send(account: &Account, text: &str, mut message: Value) -> Value {
    (message["messageId"], message["role"], message["parts"]) =
        ("m".into(), "ROLE_USER".into(), json!([{"text": text}]));
    let reply = rpc(account, "SendMessage", json!({"message": message})).await;
    reply.get("error").unwrap_or(&reply["result"]["task"]).clone()
}

#[tokio::test]
async fn a_peer_answers_questions_but_gives_no_leave_and_sees_no_one_elses_task() {
    let chancery = installation().start().await;
    let asking = send(&chancery, &order("ask_user", json!({"question": "Which?"})), json!({})).await;
    assert_eq!(asking["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    for other in [chancery.found("Acme").await, chancery.hire("Ada", "member").await] {
        for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
            assert_eq!(rpc(&other, method, json!({"id": asking["id"]})).await["error"]["code"], -32001);
        }
        assert_eq!(send(&other, "Red", json!({"taskId": asking["id"]})).await["code"], -32001);
        assert_eq!(send(&other, "Red", json!({"contextId": asking["contextId"]})).await["code"], -32602);
        assert_eq!(rpc(&other, "ListTasks", json!({})).await["result"]["totalSize"], 0);
    }
    assert_eq!(
        send(&chancery, "Blue", json!({"taskId": asking["id"]})).await["artifacts"][0]["parts"][0]["text"],
        "Blue"
    );

    let held = send(&chancery, &write("a.txt", "a"), json!({})).await;
    assert_eq!(held["status"]["state"], "TASK_STATE_AUTH_REQUIRED");
    assert_eq!(send(&chancery, &write("a.txt", "a"), json!({})).await["id"], held["id"], "a repeat made a second task");
    assert_eq!(send(&chancery, "approve", json!({"taskId": held["id"]})).await["code"], -32004);
    assert_eq!(
        rpc(&chancery, "CancelTask", json!({"id": held["id"]})).await["result"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    assert!(!chancery.root().join("a.txt").exists());
}

#[tokio::test]
async fn a_remote_agent_is_a_tool_whose_card_must_be_signed_by_a_trusted_key() {
    let far = installation().start().await;
    let url = &far.endpoint().http;
    let mut keys = Response::of(http_client().get(format!("{url}/.well-known/jwks.json"))).await.ok();
    let agent = |name: &str, more: &str| {
        format!(
            "[[a2a_agents]]\nname = '{name}'\nurl = '{url}'\ndescription = 'Far'\ntoken_env = 'FAR_TOKEN'\n{more}\n"
        )
    };
    let builder =
        installation().allow("a2a:*").env("FAR_TOKEN", runner(&far).await.key()).file("right.json", keys.to_string());
    keys["keys"][0]["x"] = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo".into();
    let agents = agent("far", "")
        + &agent("pinned", "keys_file = 'work/right.json'")
        + &agent("false", "keys_file = 'work/wrong.json'");
    let near = builder.file("wrong.json", keys.to_string()).toml(&agents).start().await;

    let refused = result_of(&near, "a2a:false", json!({"message": "Hello"})).await;
    assert!(refused.contains("no trusted key made it") && far.model.requests().is_empty(), "{refused}");
    assert!(result_of(&near, "a2a:pinned", json!({"message": "Hello"})).await.contains("Hello\n[context: ses_"));
    assert!(
        result_of(&near.found("Acme").await, "a2a:far", json!({"message": "Hello"})).await.contains("no tool named")
    );

    let task = near.ask(&order("a2a:far", json!({"message": order("ask_user", json!({"question": "Which?"}))}))).await;
    let [question] = near.asked().await;
    assert_eq!(question.text, "a2a:far asks: Which?");
    near.post(&format!("/v1/questions/{}", question.id), json!({"answer": "Blue"})).await.ok();
    assert!(near.output(&task).await.contains("Blue"));

    let task = near.submit(&order("a2a:far", json!({"message": write("a.txt", "a")}))).await;
    let [_] = far.pending().await;
    near.cancel(&task).await;
    eventually("the cancel", async || {
        (far.items::<Task>("/v1/tasks").await[0].status == TaskStatus::Cancelled).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_remote_task_is_cancelled_though_the_cancel_overtakes_the_reply_that_names_it() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (hear, mut heard)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    let card = json!({"supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]});
    let answer = async move |Json(request): Json<Value>| {
        let (release, released) = oneshot::channel::<()>();
        hear.send((request, release)).unwrap();
        let _ = released.await;
        Json(json!({"result": {"task": {"id": "theirs", "status": {"state": "TASK_STATE_WORKING"}}}}))
    };
    let routes = Router::new().route("/", post(answer)).fallback(get(async || Json(card)));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let agent = format!("[[a2a_agents]]\nname = 'slow'\nurl = '{url}'\ndescription = 'Slow'\nunsigned = true");
    let chancery = installation().allow("a2a:*").toml(&agent).start().await;

    let task = chancery.submit(&order("a2a:slow", json!({"message": "Hello"}))).await;
    let (_, reply) = within("the message", heard.recv()).await.unwrap();
    chancery.cancel(&task).await;
    drop(reply);
    let cancel = eventually("the cancel", async || {
        heard.try_recv().ok().map(|(request, _)| request).filter(|request| request["method"] == "CancelTask")
    });
    assert_eq!(cancel.await["params"]["id"], "theirs");
}
