//! The HTTP API as a client meets it: bad input, paging, repeats, waits and event streams.

use std::collections::{BTreeSet, HashSet};

use chancery_tests::{
    Event, Gate, Installation, Reply, Response, Signal, call_then_report, eventually, in_order, say, within,
};
use futures::{StreamExt, stream};
use reqwest::Method;
use schemas::{
    Page, ServiceName,
    permissions::Approval,
    service::Instance,
    task::{MAX_PROMPT_BYTES, Task, TaskStatus},
};
use serde_json::{Value, json};

pub(crate) async fn post_text(chancery: &Installation, path: &str, body: impl Into<String>) -> Response {
    Response::of(chancery.request(Method::POST, path).body(body.into())).await
}

async fn post_with(chancery: &Installation, header: (&str, &str), body: Value) -> Response {
    Response::of(chancery.request(Method::POST, "/v1/tasks?wait=100").header(header.0, header.1).json(&body)).await
}

async fn writes_a_file() -> Installation {
    let write = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    Installation::builder().script(write).start().await
}

#[track_caller]
fn refused(response: Response, status: u16, code: &str, cause: &str) {
    let detail = response.problem(status, code);
    assert!(detail.contains(cause), "{detail:?} does not name {cause:?}");
}

pub(crate) fn named(name: &str) -> impl Fn(&Event) -> bool {
    move |event| event.name == name
}

#[tokio::test]
async fn bad_input_gets_a_problem_that_names_its_cause_and_starts_nothing() {
    let chancery = Installation::builder().start().await;

    for (body, status, code, cause) in [
        (r#"{"prompt": "hi""#, 400, "malformed_json", "line 1 column 15"),
        (r#"{"prompt": "hi", "sesion_id": "s"}"#, 400, "invalid_request", "sesion_id"),
        (r#"{"prompt": 7}"#, 400, "invalid_request", "`prompt`"),
        (r#"{"prompt": " \n"}"#, 400, "invalid_request", "`prompt` is empty"),
        (r#"{"prompt": "hi", "session_id": "a.>"}"#, 400, "invalid_request", "`session_id`"),
        (r#"{"prompt": "hi", "agent": "nobody"}"#, 404, "not_found", "nobody"),
    ] {
        refused(post_text(&chancery, "/v1/tasks", body).await, status, code, cause);
    }
    for bytes in [MAX_PROMPT_BYTES + 1, 30 << 20] {
        let body = format!(r#"{{"prompt": "{}"}}"#, "x".repeat(bytes));
        refused(post_text(&chancery, "/v1/tasks", body).await, 413, "too_large", "4 MiB");
    }
    for header in [("Idempotency-Key", ""), ("Idempotency-Key", &"k".repeat(256)), ("Chancery-Surface", "bus")] {
        refused(post_with(&chancery, header, json!({"prompt": "hi"})).await, 400, "invalid_request", header.0);
    }
    refused(chancery.post("/v1/approvals/a", json!({"decision": "yes"})).await, 400, "invalid_request", "`once`");
    refused(chancery.post("/v1/effects/a", json!({})).await, 400, "invalid_request", "`resolution`");

    for (path, cause) in [
        ("/v1/tasks/a.b", "not a valid id"),
        ("/v1/tasks/%ff", "UTF-8"),
        ("/v1/tasks/a?wait=soon", "wait: expected a number of seconds"),
        ("/v1/tasks?cursor=nonsense", "cursor"),
        ("/v1/approvals?status=open", "`pending`"),
        ("/v1/approvals?stauts=pending", "stauts"),
    ] {
        refused(chancery.get(path).await, 400, "invalid_request", cause);
    }
    for path in ["nope", "tasks/nope", "sessions/nope", "sessions/nope/events", "approvals/nope", "effects/nope"] {
        refused(chancery.get(&format!("/v1/{path}")).await, 404, "not_found", "nope");
    }
    refused(post_text(&chancery, "/v1/tasks/nope/cancel", "").await, 404, "not_found", "nope");

    let wrong_method = chancery.delete("/v1/tasks").await;
    assert!(wrong_method.header("allow").is_some_and(|allowed| allowed.contains("POST")), "{wrong_method:?}");
    refused(wrong_method, 405, "method_not_allowed", "DELETE");

    assert_eq!(chancery.items::<Task>("/v1/tasks").await, []);
    assert!(chancery.model.requests().is_empty());
}

#[tokio::test]
async fn every_versioned_route_refuses_a_missing_or_wrong_key() {
    let chancery = Installation::builder().start().await;
    let document = Response::of(chancery.anonymous(Method::GET, "/openapi.json")).await.ok();
    let token = &chancery.endpoint().token;
    let wrong = format!("{token}x");

    for (method, route) in operations(&document) {
        let request =
            || chancery.anonymous(method.parse().unwrap(), &route.replace("{id}", "x").replace("{name}", "x"));
        if matches!(route.as_str(), "/healthz" | "/readyz") {
            Response::of(request()).await.ok();
            continue;
        }
        // A signature stands for a key.
        if route.starts_with("/hooks/") {
            continue;
        }
        for request in [request(), request().header("authorization", token)] {
            let response = Response::of(request).await;
            assert_eq!((response.status, response.header("www-authenticate")), (401, Some("Bearer")), "{route}");
            assert!(route.starts_with("/scim/") || response.json["code"] == "unauthorized", "{route}");
            assert!(!response.text.contains(token));
        }
        // So many wrong keys meet the limit on failed sign-ins.
        let response = Response::of(request().bearer_auth(&wrong)).await;
        assert!(matches!(response.status, 401 | 429) && !response.text.contains(token), "{route}: {response:?}");
    }
    let lower_case = chancery.anonymous(Method::GET, "/v1/tasks").header("authorization", format!("bearer  {token}"));
    Response::of(lower_case).await.ok();
    assert!(!chancery.log().contains(token));
}

#[tokio::test]
async fn a_body_is_read_whatever_its_type_and_however_it_is_escaped() {
    let chancery = Installation::builder().start().await;
    let as_curl_sends_it = chancery
        .request(Method::POST, "/v1/tasks?wait=100")
        .header("content-type", "application/x-www-form-urlencoded")
        .body(r#"{"prompt": "a=b&c é"}"#);
    assert_eq!(Response::of(as_curl_sends_it).await.ok()["output"], "a=b&c é");

    let largest = format!(r#"{{"prompt": "{}"}}"#, r"\u0041".repeat(MAX_PROMPT_BYTES));
    let task: Task = post_text(&chancery, "/v1/tasks", largest).await.parse();
    let accepted = chancery.events(&task.session_id).await.through(named("task_accepted")).await.pop().unwrap();
    assert!(accepted.data["prompt"] == "A".repeat(MAX_PROMPT_BYTES));
}

#[tokio::test]
async fn lists_come_a_hundred_at_a_time_with_nothing_lost_or_doubled() {
    let chancery = Installation::builder().start().await;
    let ask = async |n| chancery.post("/v1/tasks?wait=100", json!({"prompt": format!("{n}")})).await.parse::<Task>();
    let tasks: Vec<Task> = stream::iter(0..103).map(ask).buffered(16).collect().await;
    for (n, task) in tasks.iter().enumerate() {
        assert_eq!(task.output, Some(n.to_string()), "a waiter got another's answer");
    }

    let task_ids: HashSet<_> = tasks.iter().map(|task| json!(task.id)).collect();
    let session_ids: HashSet<_> = tasks.iter().map(|task| json!(task.session_id)).collect();
    for (list, expected) in [("/v1/tasks?status=completed&", task_ids), ("/v1/sessions?", session_ids)] {
        let first: Page<Value> = chancery.get(list).await.parse();
        let second: Page<Value> = chancery.get(&format!("{list}cursor={}", first.next.unwrap())).await.parse();
        assert_eq!((first.items.len(), second.items.len(), second.next), (100, 3, None), "{list}");
        let listed = first.items.iter().chain(&second.items).map(|item| item["id"].clone());
        assert_eq!(listed.collect::<HashSet<_>>(), expected, "{list}");
    }
    assert_eq!(chancery.items::<Task>(&format!("/v1/tasks?session_id={}", tasks[0].session_id)).await, tasks[..1]);
    assert_eq!(chancery.items::<Task>("/v1/tasks?status=failed").await, []);
}

#[tokio::test]
async fn an_idempotency_key_makes_one_task_and_refuses_another_body() {
    let chancery = Installation::builder().start().await;
    let send = async |key, prompt| post_with(&chancery, ("Idempotency-Key", key), json!({"prompt": prompt})).await;

    let (first, racing) = tokio::join!(send("order 1.*", "hello"), send("order 1.*", "hello"));
    let first: Task = first.parse();
    assert_eq!(first.status, TaskStatus::Completed);
    assert_eq!(racing.parse::<Task>(), first);

    chancery.kill("gateway").await;
    assert_eq!(send("order 1.*", "hello").await.parse::<Task>(), first);
    send("order 1.*", "goodbye").await.problem(409, "idempotency_conflict");
    assert_eq!(chancery.model.requests().len(), 1);

    assert_ne!(send("order 2", "hello").await.parse::<Task>().id, first.id);
}

#[tokio::test]
async fn too_many_tasks_are_refused_with_a_time_to_come_back() {
    let chancery = Installation::builder().toml("[limits]\ntasks_per_minute = 1").start().await;
    let accepted = chancery.submit("one").await;
    let refusal = chancery.post("/v1/tasks", json!({"prompt": "two"})).await;

    assert!((1..=60).contains(&refusal.header("retry-after").unwrap().parse::<u64>().unwrap()));
    refused(refusal, 429, "rate_limited", "tasks_per_minute");
    assert_eq!(chancery.output(&accepted).await, "one");
}

#[tokio::test]
async fn a_wait_ends_with_its_time_or_with_the_task() {
    let gate = Gate::new();
    let chancery = Installation::builder().script(in_order([say("late").after(&gate)])).start().await;

    let task: Task = chancery.post("/v1/tasks?wait=0.1", json!({"prompt": "hi"})).await.parse();
    assert!(!task.status.has_ended(), "{task:?}");

    let path = format!("/v1/tasks/{}?wait=1000", task.id);
    let release = async {
        gate.reached().await;
        gate.release();
    };
    let (one, another, ()) = tokio::join!(chancery.get(&path), chancery.get(&path), release);
    assert_eq!([&one.ok()["output"], &another.ok()["output"]], ["late", "late"]);
}

#[tokio::test]
async fn a_wait_returns_an_answer_too_large_for_a_notice() {
    let answer = "€".repeat(500_000);
    let reply = in_order([Reply::stream().text(&answer).usage(1, 1).finish("stop")]);
    let chancery = Installation::builder().script(reply).start().await;
    let task: Task = chancery.post("/v1/tasks?wait=100", json!({"prompt": "hi"})).await.parse();
    assert!(task.output == Some(answer) && !task.output_cut, "{:?}", task.error);
}

#[tokio::test]
async fn a_wait_after_a_decision_or_a_cancel_does_not_see_the_old_state() {
    let chancery = writes_a_file().await;
    let held = async || {
        let task: Task = chancery.post("/v1/tasks?wait=100", json!({"prompt": "write"})).await.parse();
        assert_eq!(task.status, TaskStatus::AwaitingApproval);
        let [approval]: [Approval; 1] =
            chancery.items(&format!("/v1/approvals?session_id={}", task.session_id)).await.try_into().unwrap();
        (task, approval)
    };
    let status =
        async |task: &Task| chancery.get(&format!("/v1/tasks/{}?wait=100", task.id)).await.parse::<Task>().status;

    let (task, approval) = held().await;
    chancery.decide(&approval, "once").await;
    assert_eq!(status(&task).await, TaskStatus::Completed);
    let again = chancery.post(&format!("/v1/approvals/{}", approval.id), json!({"decision": "once"})).await;
    again.problem(409, "already_decided");

    let (task, _) = held().await;
    chancery.cancel(&task).await.ok();
    assert_eq!(status(&task).await, TaskStatus::Cancelled);
}

/// An approval can be listed, and so decided, before its task has stored that it waits.
#[tokio::test]
async fn a_wait_does_not_report_an_approval_that_was_decided_at_once() {
    let chancery = writes_a_file().await;
    let race = async |_| {
        let task = chancery.submit("write").await;
        let path = format!("/v1/approvals?session_id={}", task.session_id);
        let listed = async {
            loop {
                if let Some(approval) = chancery.items::<Approval>(&path).await.pop() {
                    break approval;
                }
            }
        };
        chancery.decide(&within("the approval", listed).await, "deny").await;
        chancery.get(&format!("/v1/tasks/{}?wait=100", task.id)).await.parse::<Task>().status
    };
    let statuses: Vec<_> = stream::iter(0..40).map(race).buffered(8).collect().await;
    assert_eq!(statuses, [TaskStatus::Completed; 40]);
}

#[tokio::test]
async fn a_task_keeps_its_trace_parent_and_ignores_a_malformed_one() {
    let chancery = Installation::builder().start().await;
    let parent = "00-0123456789abcdef0123456789abcdef-00000000000000a7-01";
    for (sent, kept) in [(parent, json!(parent)), ("nonsense", Value::Null)] {
        let task: Task = post_with(&chancery, ("traceparent", sent), json!({"prompt": "hi"})).await.parse();
        let accepted = chancery.events(&task.session_id).await.through(named("task_accepted")).await.pop().unwrap();
        assert_eq!(accepted.data["requester"]["traceparent"], kept);
    }
}

#[tokio::test]
async fn events_replay_and_resume_from_any_id() {
    let chancery = writes_a_file().await;
    let task = chancery.ask("write\nit").await;
    let [approval] = chancery.pending().await;
    chancery.decide(&approval, "once").await;
    chancery.finished(&task).await;
    let session = &task.session_id;
    let count = chancery.get(&format!("/v1/sessions/{session}")).await.ok()["last_event_id"].as_u64().unwrap();
    let is_last = |event: &Event| event.id == Some(count.to_string());

    let all = chancery.events(session).await.through(is_last).await;
    for (event, number) in all.iter().zip(1..) {
        assert_eq!((&event.id, &event.data["type"]), (&Some(number.to_string()), &json!(event.name)));
        assert!(event.data["at"].is_string(), "{event:?}");
    }
    let story = all.iter().map(|event| event.name.as_str()).filter(|name| *name != "state_changed");
    assert_eq!(
        story.collect::<Vec<_>>().join(" "),
        "task_accepted task_started model_replied call_held call_woken call_finished model_replied task_ended"
    );
    for seen in 0..all.len() {
        assert_eq!(chancery.events_after(session, &seen.to_string()).await.through(is_last).await, all[seen..]);
    }

    for (id, cause) in [("first".into(), "whole number".into()), ((count + 1).to_string(), format!("only {count}"))] {
        let request = chancery.request(Method::GET, &format!("/v1/sessions/{session}/events"));
        refused(Response::of(request.header("last-event-id", id)).await, 400, "invalid_request", &cause);
    }

    let mut caught_up = chancery.events_after(session, &count.to_string()).await;
    post_with(&chancery, ("Chancery-Surface", "cli"), json!({"prompt": "again", "session_id": session})).await.ok();
    let next = caught_up.next().await.unwrap();
    assert_eq!((next.id, &next.data["prompt"]), (Some((count + 1).to_string()), &json!("again")));
    assert_eq!([&all[0].data["surface"], &next.data["surface"]], ["http", "cli"]);
}

#[tokio::test]
async fn live_text_streams_and_a_second_attempt_resets_it() {
    let [followed, first_seen, second_seen] = [Gate::new(), Gate::new(), Gate::new()];
    let script = in_order([
        Reply::stream().text("Wrong").hold(&first_seen).hang_up().after(&followed),
        Reply::stream().text("Right\n").hold(&second_seen).text("again").finish("stop"),
    ]);
    let chancery = Installation::builder().script(script).start().await;
    let task = chancery.submit("hi").await;
    let mut events = chancery.events(&task.session_id).await;
    followed.release();

    let mut opening = events.through(named("delta")).await;
    let wrong = opening.pop().unwrap();
    assert!(opening.iter().any(named("task_started")), "{opening:?}");
    assert_eq!((&wrong.id, &wrong.data["text"]), (&None, &json!("Wrong")));
    first_seen.release();

    let [reset, right] = events.through(named("delta")).await.try_into().unwrap();
    assert_eq!((reset.name.as_str(), reset.id), ("reset", None));
    assert_eq!(reset.data, json!({"task_id": task.id, "message_id": wrong.data["message_id"]}));
    assert_eq!((&right.data["offset"], &right.data["text"]), (&json!(0), &json!("Right\n")));
    second_seen.release();

    let replied = events.through(named("model_replied")).await.pop().unwrap();
    assert_eq!(replied.data["message_id"], right.data["message_id"]);
    let closing = events.through(named("task_ended")).await;
    assert!(closing.iter().all(|event| event.id.is_some()), "{closing:?}");
    assert_eq!(closing.last().unwrap().data["task"]["output"], "Right\nagain");
}

#[tokio::test]
async fn a_stopping_gateway_closes_its_streams_and_the_next_one_resumes_them() {
    let gate = Gate::new();
    let chancery = Installation::builder().script(in_order([say("done").after(&gate)])).start().await;
    let task = chancery.submit("hi").await;
    let mut events = chancery.events(&task.session_id).await;
    let mut seen = events.through(named("task_started")).await;

    chancery.signal("gateway", Signal::SIGTERM).await;
    while let Some(event) = events.next().await {
        seen.push(event);
    }
    gate.release();

    let last = seen.last().unwrap().id.clone().expect("the stream closed after a stored event");
    seen.extend(chancery.events_after(&task.session_id, &last).await.through(named("task_ended")).await);
    seen.retain(|event| event.id.is_some());
    assert_eq!(seen, chancery.events(&task.session_id).await.through(named("task_ended")).await);
    assert!(!chancery.log().contains("stopping with work in hand"));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_stream_outlives_a_restart_of_the_bus_and_ends_with_a_problem_if_it_stays_away() {
    let chancery = Installation::builder().start().await;
    let session = chancery.ask("one").await.session_id;
    let mut events = chancery.events(&session).await;
    events.through(named("task_ended")).await;

    let nats = chancery.kill("nats").await;
    eventually("readiness", async || (chancery.get("/readyz").await.status == 200).then_some(())).await;
    chancery.submit_in(&session, "two").await;
    assert_eq!(events.through(named("task_ended")).await.pop().unwrap().data["task"]["output"], "two");

    // A paused supervisor restarts nothing.
    chancery.supervisor().signal(Signal::SIGSTOP);
    nats.signal(Signal::SIGKILL);
    let refusal = chancery.get("/v1/tasks").await;
    assert_eq!(refusal.header("retry-after"), Some("1"));
    refused(refusal, 503, "unavailable", "bus");
    let last = events.through(named("problem")).await.pop().unwrap();
    assert_eq!((last.id, &last.data["code"]), (None, &json!("unavailable")));
    assert_eq!(events.next().await, None);
}

#[tokio::test]
async fn readiness_names_a_silent_service_and_a_restart_only_delays_a_reply() {
    let chancery = Installation::builder().start().await;
    let listed = eventually("every service to answer", async || {
        let listed = chancery.items::<Instance>("/v1/status").await;
        (listed.len() == ServiceName::ALL.len()).then_some(listed)
    });
    let services: BTreeSet<_> = listed.await.into_iter().map(|process| process.service).collect();
    assert_eq!(services, ServiceName::NAMES.iter().map(ToString::to_string).collect());

    let session = chancery.signal("session", Signal::SIGSTOP).await;
    let unready = eventually("readiness to fail", async || {
        Some(chancery.get("/readyz").await).filter(|response| response.status != 200)
    });
    refused(unready.await, 503, "unavailable", "session");
    chancery.get("/healthz").await.ok();

    session.signal(Signal::SIGKILL);
    assert_eq!(chancery.post("/v1/tasks?wait=100", json!({"prompt": "hi"})).await.ok()["output"], "hi");
}

/// Each operation's method, in capitals, and path.
pub(crate) fn operations(document: &Value) -> BTreeSet<(String, String)> {
    let keys = |object: &Value| object.as_object().expect("an object").keys().cloned().collect::<Vec<_>>();
    let methods =
        |path: String| keys(&document["paths"][&path]).into_iter().map(move |m| (m.to_uppercase(), path.clone()));
    keys(&document["paths"]).into_iter().flat_map(methods).collect()
}
