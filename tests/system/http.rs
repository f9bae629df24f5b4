//! The HTTP API as a client meets it: bad input, paging, repeats, waits, event streams and the OpenAPI document.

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

async fn post_text(chancery: &Installation, path: &str, body: impl Into<String>) -> Response {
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

fn named(name: &str) -> impl Fn(&Event) -> bool {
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
fn operations(document: &Value) -> BTreeSet<(String, String)> {
    let keys = |object: &Value| object.as_object().expect("an object").keys().cloned().collect::<Vec<_>>();
    let methods =
        |path: String| keys(&document["paths"][&path]).into_iter().map(move |m| (m.to_uppercase(), path.clone()));
    keys(&document["paths"]).into_iter().flat_map(methods).collect()
}

/// Holds requests and replies against the OpenAPI document, and notes which operations it has seen.
struct Conformance<'a> {
    chancery: &'a Installation,
    document: Value,
    unseen: BTreeSet<(String, String)>,
}

impl Conformance<'_> {
    fn check(&mut self, method: &str, route: &str, part: &[&str], value: &Value) {
        self.unseen.remove(&(method.into(), route.into()));
        let operation = &self.document["paths"][route][method.to_lowercase()];
        let mut schema = part.iter().fold(operation, |object, key| &object[key])["schema"].clone();
        assert!(schema.is_object(), "{method} {route} does not describe {part:?}");
        schema["components"] = self.document["components"].clone();
        let validator = jsonschema::draft202012::new(&schema).expect("a valid schema");
        validator.validate(value).unwrap_or_else(|error| panic!("{method} {route}: {error}"));
        assert!(!validator.is_valid(&json!([])), "{method} {route} has a schema that takes anything");
    }

    /// Sends `request`, such as `GET /v1/tasks/{id}?wait=1`, and returns the reply's body.
    async fn send(&mut self, request: &str, id: &Value, body: Value) -> Value {
        let (method, target) = request.split_once(' ').expect("a method and a path");
        let route = target.split_once('?').map_or(target, |(route, _)| route);
        let path = target.replace("{name}", "{id}").replace("{id}", id.as_str().unwrap_or_default());
        let mut request = self.chancery.request(method.parse().expect("a method"), &path);
        if !body.is_null() {
            let media_type = if route.starts_with("/scim/") { "application/scim+json" } else { "application/json" };
            self.check(method, route, &["requestBody", "content", media_type], &body);
            request = request.json(&body);
        }
        let response = Response::of(request).await;
        let responses = &self.document["paths"][route][method.to_lowercase()]["responses"];
        let success = if responses["200"].is_object() { "200" } else { "2XX" };
        let status = if response.status < 300 { success } else { "default" };
        if response.status == 204 {
            assert_eq!(success, "2XX", "{route}");
            self.unseen.remove(&(method.into(), route.into()));
            return Value::Null;
        }
        let media_type = response.header("content-type").and_then(|it| it.split(';').next()).expect("a content type");
        let body = if !media_type.ends_with("json") { json!(response.text) } else { response.json.clone() };
        self.check(method, route, &["responses", status, "content", media_type], &body);
        body
    }

    /// Like `send`, for a request that has no body and must succeed.
    async fn fetch(&mut self, request: &str, id: &Value) -> Value {
        let body = self.send(request, id, Value::Null).await;
        assert!(body.get("code").is_none(), "{request}: {body}");
        body
    }
}

/// The routes for policy, containment and evidence.
async fn govern(api: &mut Conformance<'_>, task: &Value) {
    let (none, name) = (&Value::Null, &json!("wire"));
    api.chancery.hire("Idle", "member").await;
    let dlp =
        json!({"scope": "org", "kind": "dlp", "configuration": {"rules": [{"detector": "email", "action": "flag"}]}});
    let limits = json!({"signal": "dlp_hits", "limit": 1, "window_seconds": 60, "containment": "notify"});
    let ban = json!({"scope": "org", "kind": "rules", "configuration": {"rules": [{"tool": "*", "decision": "deny"}]}});
    for (request, id, body) in [
        ("PUT /v1/policies/{id}", &json!("dlp"), dlp),
        ("PUT /v1/policies/{id}", name, json!({"scope": "org", "kind": "breaker", "configuration": limits})),
        ("POST /v1/tasks", none, json!({"prompt": "a@example.org", "label": "restricted"})),
        ("POST /v1/policy/explain", none, json!({"tool": "fs_list"})),
        ("POST /v1/policy/simulate", none, json!({"name": "ban", "draft": ban})),
        ("POST /v1/dlp/simulate", none, json!({"text": "a@example.org", "stage": "answer"})),
        ("POST /v1/kill-switches", none, json!({"scope": "tool", "target": "shell", "reason": "A drill"})),
        ("POST /v1/erasures", none, json!({"person": "idle"})),
    ] {
        let reply = api.send(request, id, body).await;
        assert!(reply.get("code").is_none(), "{request}: {reply}");
    }
    for path in [
        "policies",
        "policies/{id}",
        "policies/{id}/versions",
        "policy/suggestions",
        "receipts/alarm",
        "receipts/checkpoint",
    ] {
        api.fetch(&format!("GET /v1/{path}"), name).await;
    }
    let (switches, incidents) =
        (api.fetch("GET /v1/kill-switches", none).await, api.fetch("GET /v1/incidents", none).await);
    api.fetch("DELETE /v1/kill-switches/{id}", &switches["items"][0]["id"]).await;
    api.fetch("GET /v1/incidents/{id}", &incidents["items"][0]["id"]).await;
    assert_eq!(
        api.send("POST /v1/incidents/{id}/close", &incidents["items"][0]["id"], json!({})).await["status"],
        "closed"
    );
    api.fetch("DELETE /v1/policies/{id}", name).await;
    api.fetch("DELETE /v1/receipts/alarm", none).await;
    api.fetch("GET /v1/tasks/{id}/proof", task).await;
    assert_eq!(api.send("POST /v1/receipts/keys/{name}/compromise", name, Value::Null).await["status"], 404);
}

/// The routes for organisations, people and agents.
async fn administer(api: &mut Conformance<'_>) {
    let source = json!({"source": "---\nhandle: poet\ndescription: Rhymes\n---\nRhyme."});
    let patch = json!({"Operations": [{"op": "replace", "path": "externalId", "value": "1"}]});
    let changes = [
        ("POST /v1/orgs", "", json!({"name": "Acme"})),
        ("PUT /v1/orgs/{id}/quotas", "acme", json!({"queued_tasks": 5})),
        ("POST /v1/orgs/{id}/owner-key", "acme", Value::Null),
        ("POST /v1/people", "", json!({"name": "Ada"})),
        ("PATCH /v1/people/{id}", "ada", json!({"role": "admin"})),
        ("POST /v1/people/{id}/invitation", "ada", Value::Null),
        ("POST /v1/teams", "", json!({"name": "Ada"})),
        ("PATCH /v1/teams/{id}", "ada", json!({"add": ["ada"]})),
        ("POST /v1/workspaces", "", json!({"name": "Ada"})),
        ("PATCH /v1/workspaces/{id}", "ada", json!({"add": ["ada"]})),
        ("POST /v1/agent-checks", "", source.clone()),
        ("POST /v1/agents", "", source),
        ("POST /v1/agents/{name}/rollback", "poet", json!({"version": 1})),
        ("PUT /v1/provider-keys/{name}", "default", json!({"secret": "an-own-key"})),
        ("PUT /v1/secrets/{name}", "crm", json!({"secret": "an-own-secret"})),
        ("POST /scim/v2/Users", "", json!({"userName": "bob"})),
        ("PUT /scim/v2/Users/{id}", "bob", json!({"userName": "bob"})),
        ("PATCH /scim/v2/Users/{id}", "bob", patch.clone()),
        ("POST /scim/v2/Groups", "", json!({"displayName": "Bob"})),
        ("PUT /scim/v2/Groups/{id}", "bob", json!({"displayName": "Bob"})),
        ("PATCH /scim/v2/Groups/{id}", "bob", patch),
    ];
    for (request, id, body) in changes {
        let reply = api.send(request, &json!(id), body).await;
        assert!(reply.get("detail").is_none(), "{request}: {reply}");
    }
    let key = api.send("POST /v1/keys", &Value::Null, json!({"name": "spare"})).await;
    api.fetch("DELETE /v1/keys/{id}", &key["id"]).await;
    let lists = "me orgs people teams workspaces keys agents provider-keys secrets audit sign-ins".split(' ');
    let directory = "ServiceProviderConfig ResourceTypes Schemas Users Groups".split(' ');
    for path in lists.map(|list| format!("v1/{list}")).chain(directory.map(|list| format!("scim/v2/{list}"))) {
        api.fetch(&format!("GET /{path}"), &Value::Null).await;
    }
    api.fetch("GET /scim/v2/ResourceTypes/{id}", &json!("Group")).await;
    api.fetch("GET /scim/v2/Schemas/{id}", &json!("urn:ietf:params:scim:schemas:core:2.0:Group")).await;
    for part in ["file", "versions", "diff"] {
        api.fetch(&format!("GET /v1/agents/{{name}}/{part}"), &json!("poet")).await;
    }
    let people = ["v1/teams", "v1/workspaces", "v1/people"].map(|list| (format!("{list}/{{id}}"), "ada"));
    let provisioned = ["Groups", "Users"].map(|list| (format!("scim/v2/{list}/{{id}}"), "bob"));
    for (path, id) in people.into_iter().chain(provisioned).chain([("v1/agents/{name}".into(), "poet")]) {
        api.fetch(&format!("GET /{path}"), &json!(id)).await;
        api.fetch(&format!("DELETE /{path}"), &json!(id)).await;
    }
    api.fetch("DELETE /v1/provider-keys/{name}", &json!("default")).await;
    api.fetch("DELETE /v1/secrets/{name}", &json!("crm")).await;
}

#[tokio::test]
async fn every_operation_answers_as_the_openapi_document_says() {
    let write = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
    let rule = "[[rules]]\ntool = \"fs_list\"\ndecision = \"allow\"";
    let personal = "[connections.crm]\nbase_url = 'http://127.0.0.1:1'\npersonal = true";
    let embedder = chancery_tests::wires::embeddings::serve().await;
    let vectors = format!(
        "[models.vectors]\nprovider = 'openai'\nbase_url = '{}/v1'\nmodel = 'm'\nembeddings = true",
        embedder.origin()
    );
    let chancery = Installation::builder().script(write).toml(rule).toml(&vectors).toml(personal).start().await;
    let document = chancery.get("/openapi.json").await.ok();
    let mut api = Conformance { chancery: &chancery, unseen: operations(&document), document };
    let none = &Value::Null;

    let task = api.send("POST /v1/tasks?wait=100", none, json!({"prompt": "write"})).await;
    let approval = &api.fetch("GET /v1/approvals?status=pending", none).await["items"][0]["id"];
    api.fetch("GET /v1/approvals/{id}", approval).await;
    let edit = json!({"arguments": {"path": "b.txt", "content": "b"}});
    assert_eq!(api.send("POST /v1/approvals/{id}/preview", approval, edit).await["tier"], "write");
    assert_eq!(
        api.send("POST /v1/approvals/{id}", approval, json!({"decision": "always"})).await["status"],
        "approved"
    );
    chancery.finished(&serde_json::from_value(task.clone()).unwrap()).await;
    api.fetch("GET /v1/tasks/{id}", &task["id"]).await;
    api.fetch("GET /v1/tasks/{id}/timeline", &task["id"]).await;
    api.fetch("GET /v1/tasks/{id}/tree", &task["id"]).await;
    api.fetch("POST /v1/tasks/{id}/cancel", &task["id"]).await;
    api.fetch("GET /v1/sessions/{id}", &task["session_id"]).await;

    let grant = &api.fetch("GET /v1/grants", none).await["items"][0]["id"];
    api.fetch("DELETE /v1/grants/{id}", grant).await;
    let rule = &api.fetch("GET /v1/rules", none).await["items"][0]["id"];
    api.fetch("POST /v1/rules/{id}/revoke", rule).await;
    api.fetch("POST /v1/rules/{id}/restore", rule).await;
    let effect = &api.fetch("GET /v1/effects?status=succeeded", none).await["items"][0]["id"];
    api.fetch("GET /v1/effects/{id}", effect).await;
    assert_eq!(api.send("POST /v1/effects/{id}", effect, json!({"resolution": "retry"})).await["status"], 409);

    chancery.model.set_script(call_then_report([("ask_user", json!({"question": "Which?", "choices": ["a"]}))]));
    let question = &api.send("POST /v1/tasks?wait=100", none, json!({"prompt": "ask"})).await["questions"][0];
    api.fetch("GET /v1/questions?status=pending", none).await;
    api.fetch("GET /v1/questions/{id}", question).await;
    assert_eq!(api.send("POST /v1/questions/{id}", question, json!({"answer": "a"})).await["status"], "answered");

    let upload = post_text(&chancery, "/v1/artifacts?name=a.txt", "text").await.ok();
    api.check("POST", "/v1/artifacts", &["responses", "200", "content", "application/json"], &upload);
    api.send("POST /v1/tasks", none, json!({"prompt": "read", "attachments": [upload["id"]]})).await;
    let artifact = &api.fetch("GET /v1/artifacts", none).await["items"][0]["id"];
    for request in ["GET /v1/artifacts/{id}", "GET /v1/artifacts/{id}/content", "DELETE /v1/artifacts/{id}"] {
        api.fetch(request, artifact).await;
    }

    let damaged = kit::sql!("INSERT INTO outbox VALUES ('default:damaged', 1, '{')");
    chancery.store(schemas::ServiceName::Permissions).await.execute(damaged).await.unwrap();
    eventually("a dead letter", async || chancery.items::<Value>("/v1/dead-letters").await.pop()).await;
    let letter = &api.fetch("GET /v1/dead-letters", none).await["items"][0]["id"];
    api.fetch("GET /v1/dead-letters/{id}", letter).await;
    api.fetch("POST /v1/dead-letters/{id}/discard", letter).await;
    assert_eq!(api.send("POST /v1/dead-letters/{id}/replay", letter, Value::Null).await["status"], 409);

    chancery.model.set_script(chancery_tests::echo);
    api.send("POST /v1/sessions/{id}/fork", &task["session_id"], json!({"at": 1})).await;
    assert_eq!(
        api.send("POST /v1/sessions/{id}/retry?wait=100", &task["session_id"], json!({})).await["output"],
        "write"
    );
    api.fetch("GET /v1/sessions/{id}/export", &task["session_id"]).await;
    api.fetch("GET /v1/sessions/{id}/export?format=markdown", &task["session_id"]).await;
    assert_eq!(api.send("POST /v1/embeddings", none, json!({"input": "a"})).await["object"], "list");
    let (budget, terms) = (&json!("all"), json!({"scope": "org", "period": "day", "limit": {"dollars": "5"}}));
    api.send("PUT /v1/budgets/{id}", budget, terms).await;
    for request in ["GET /v1/budgets", "GET /v1/budgets/{id}", "DELETE /v1/budgets/{id}", "GET /v1/llm/models"] {
        api.fetch(request, budget).await;
    }

    administer(&mut api).await;
    govern(&mut api, &task["id"]).await;
    api.fetch("POST /v1/sign-in-links", none).await;
    let lists = ["tasks", "sessions", "tools", "status", "queues", "activity", "spend", "configuration", "receipts"];
    for path in lists.into_iter().chain(["receipts/keys", "receipts/export", "receipts/verify"]) {
        api.fetch(&format!("GET /v1/{path}"), none).await;
    }
    for path in ["/v1/usage", "/v1/usage/calls", "/v1/usage/export", "/metrics", "/healthz", "/readyz"] {
        api.fetch(&format!("GET {path}"), none).await;
    }
    let session = serde_json::from_value(task["session_id"].clone()).unwrap();
    for event in chancery.events(&session).await.through(named("task_ended")).await {
        let part = ["responses", "200", "content", "text/event-stream"];
        api.check("GET", "/v1/sessions/{id}/events", &part, &event.data);
    }
    assert_eq!(api.unseen, BTreeSet::new());
}
