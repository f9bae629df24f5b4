//! Outsiders on the bus, with the credentials in `endpoint.json` and a stock client.

use bus::raw::{self, HeaderMap, jetstream};
use chancery_tests::{
    Gate, Installation, PATIENCE, Signal, call_then_report, eventually, in_order, project, python, run, say, status,
    until, within,
};
use futures::StreamExt;
use schemas::{
    Code, Problem, ServiceName,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};
use tokio::{process::Command, sync::mpsc};

struct Client {
    jetstream: jetstream::Context,
    results: raw::Subscriber,
}

impl Client {
    async fn connect(chancery: &Installation) -> Self {
        let nats = chancery.nats().await;
        let results = nats.subscribe("results.default.>").await.expect("a subscription");
        Self {
            jetstream: jetstream::ContextBuilder::new().timeout(PATIENCE).ack_timeout(PATIENCE).build(nats),
            results,
        }
    }

    /// Returns once the broker has stored the task.
    async fn publish(&self, headers: HeaderMap, body: impl Into<Vec<u8>>) {
        let sent = self.jetstream.publish_with_headers("tasks.default", headers, body.into().into()).await;
        sent.expect("the task is sent").await.expect("the task is stored");
    }

    async fn next_result(&mut self) -> raw::Message {
        within("a result", self.results.next()).await.expect("the subscription is open")
    }

    async fn next_json_result(&mut self) -> Task {
        let result = self.next_result().await;
        let task: Task = serde_json::from_slice(&result.payload).expect("the result is a task in JSON");
        assert_eq!(result.subject.as_str(), format!("results.default.{}", task.id));
        task
    }

    async fn ask(&mut self, body: impl Into<Vec<u8>>) -> Task {
        self.publish(HeaderMap::new(), body).await;
        self.next_json_result().await
    }

    async fn ask_json(&mut self, body: Value) -> Task {
        self.ask(body.to_string()).await
    }

    /// Waits for a task's latest result in the stream.
    async fn stored_result(&self, id: &str) -> Task {
        let subject = format!("results.default.{id}");
        let probe = async || {
            let stream = self.jetstream.get_stream_no_info("RESULTS_default").await.ok()?;
            stream.get_last_raw_message_by_subject(&subject).await.ok()
        };
        serde_json::from_slice(&eventually("a stored result", probe).await.payload).expect("a task in JSON")
    }
}

async fn start() -> (Installation, Client) {
    let chancery = Installation::builder().start().await;
    let client = Client::connect(&chancery).await;
    (chancery, client)
}

#[track_caller]
fn answer(task: &Task) -> &str {
    assert_eq!(task.status, TaskStatus::Completed, "{task:?}");
    task.output.as_deref().expect("a completed task has an output")
}

#[track_caller]
fn failure(task: &Task) -> &Problem {
    assert_eq!(task.status, TaskStatus::Failed, "{task:?}");
    task.error.as_ref().expect("a failed task has an error")
}

#[tokio::test]
async fn plain_text_is_a_prompt() {
    let (chancery, mut client) = start().await;
    for prompt in ["Hello", "¿Qué tal? 你好", "[1, 2] is a list", "\"quoted\"", "42", "two\nlines"] {
        let task = client.ask(prompt).await;
        assert_eq!(answer(&task), prompt);
        assert_eq!(chancery.finished(&task).await, task, "HTTP tells another story");
    }
}

#[tokio::test]
async fn json_names_its_task_and_continues_a_session() {
    let (chancery, mut client) = start().await;
    let first = client.ask_json(json!({"id": "first", "prompt": "One"})).await;
    assert_eq!((first.id.as_str(), answer(&first)), ("first", "One"));
    assert_eq!(client.stored_result("first").await, first);

    let second = client.ask_json(json!({"prompt": "Two", "session_id": first.session_id, "agent": "default"})).await;
    assert_eq!((&second.session_id, answer(&second)), (&first.session_id, "Two"));
    assert_eq!(chancery.model.last_request().texts("user"), ["One", "Two"]);

    let saved_on_windows =
        client.ask("\u{feff}\r\n  {\r\n  \"id\": \"saved\",\r\n  \"prompt\": \"Three\"\r\n}\r\n").await;
    assert_eq!((saved_on_windows.id.as_str(), answer(&saved_on_windows)), ("saved", "Three"));
}

#[tokio::test]
async fn message_pack_is_answered_in_message_pack() {
    let (_chancery, mut client) = start().await;
    let pack = |body: Value| rmp_serde::to_vec_named(&body).unwrap();
    let mut ask = async |body: Vec<u8>| {
        client.publish(HeaderMap::new(), body).await;
        rmp_serde::from_slice::<Value>(&client.next_result().await.payload).unwrap()
    };
    let task = ask(pack(json!({"id": "packed", "prompt": "héllo"}))).await;
    assert_eq!([&task["id"], &task["status"], &task["output"]], ["packed", "completed", "héllo"]);
    let task = ask(pack(json!({"id": "misspelt", "promt": "héllo"}))).await;
    assert_eq!([&task["id"], &task["status"], &task["error"]["code"]], ["misspelt", "failed", "invalid_request"]);
    let (cut_short, nested) = (b"\x81\xa6prom".to_vec(), [&b"\x81\xa6prompt"[..], &[0x91; 100_000]].concat());
    for body in [cut_short, nested] {
        let task = ask(body).await;
        assert!(task["error"]["detail"].as_str().unwrap().contains("not valid MessagePack"), "{task}");
    }
}

#[tokio::test]
async fn the_message_id_header_names_a_task_that_has_no_id() {
    let (_chancery, mut client) = start().await;
    let mut id_of = async |header: &str, body: &str| {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", header);
        client.publish(headers, body).await;
        let task = client.next_json_result().await;
        assert_eq!(answer(&task), "Hello");
        task.id.to_string()
    };
    assert_eq!(id_of("from-header", "Hello").await, "from-header");
    assert_eq!(id_of("outranked", r#"{"id": "from-body", "prompt": "Hello"}"#).await, "from-body");
    assert!(!id_of("no.subject.token", "Hello").await.contains("subject"));
}

#[tokio::test]
async fn a_repeated_id_runs_once_even_across_a_restart() {
    let (mut chancery, mut client) = start().await;
    let body = json!({"id": "once", "prompt": "Hello"});
    let first = client.ask_json(body.clone()).await;
    assert_eq!(client.ask_json(body.clone()).await, first);

    chancery.restart().await;
    assert_eq!(Client::connect(&chancery).await.ask_json(body).await, first);
    assert_eq!(chancery.model.requests().len(), 1);
}

#[tokio::test]
async fn an_id_reused_for_another_task_is_refused_and_the_first_stands() {
    let (chancery, mut client) = start().await;
    let first = client.ask_json(json!({"id": "taken", "prompt": "One"})).await;
    let second = client.ask_json(json!({"id": "taken", "prompt": "Two"})).await;
    assert_eq!((&second.id, failure(&second).code), (&first.id, Code::IdempotencyConflict));
    assert_eq!(client.stored_result("taken").await, first);
    assert_eq!(chancery.finished(&first).await, first);
    assert_eq!(chancery.model.requests().len(), 1);
}

#[tokio::test]
async fn a_malformed_task_fails_with_its_cause_and_blocks_nothing() {
    let (chancery, mut client) = start().await;
    let nested = format!(r#"{{"prompt": {}"#, "[".repeat(100_000));
    let cases: [(&[u8], Option<&str>, &str); 12] = [
        (br#"{"prompt": "cut sho"#, None, "line 1"),
        (br#"{"id": "misspelt", "promt": "Hi"}"#, Some("misspelt"), "promt"),
        (br#"{"id": "no-prompt"}"#, Some("no-prompt"), "prompt"),
        (br#"{"id": "number", "prompt": 7}"#, Some("number"), "string"),
        (br#"{"id": "blank", "prompt": " "}"#, Some("blank"), "empty"),
        (br#"{"id": "a.b >", "prompt": "Hi"}"#, None, "not a valid id"),
        (br#"{"id": "agent", "prompt": "Hi", "agent": "nobody"}"#, Some("agent"), "nobody"),
        (br#"{"id": "lost", "prompt": "Hi", "session_id": "ses_gone"}"#, Some("lost"), "no session ses_gone"),
        (b"", None, "empty"),
        (b" \r\n", None, "empty"),
        (b"\xff\xfeH\0i\0", None, "UTF-8"),
        (nested.as_bytes(), None, "recursion limit"),
    ];
    for (body, id, cause) in cases {
        let task = client.ask(body).await;
        assert!(failure(&task).detail.contains(cause), "{task:?} does not say {cause:?}");
        assert!((400..500).contains(&failure(&task).status), "{task:?} does not blame the task");
        assert!(id.is_none_or(|id| id == task.id.as_str()), "{task:?} is not under {id:?}");
    }
    assert_eq!(answer(&client.ask("Still here").await), "Still here");
    assert_eq!(chancery.model.requests().len(), 1);
}

#[tokio::test]
async fn a_task_from_the_bus_passes_the_same_gate() {
    let (chancery, mut client) = start().await;
    chancery.model.set_script(call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]));
    client.publish(HeaderMap::new(), "Write a.txt").await;
    let [approval] = chancery.pending().await;
    assert_eq!(approval.requester, schemas::ActorId::service_account());
    assert!(!chancery.root().join("a.txt").exists());

    chancery.decide(&approval, "once").await;
    let task = client.next_json_result().await;
    assert_eq!((task.id, task.status), (approval.task_id, TaskStatus::Completed));
    assert_eq!(chancery.read("a.txt"), "a");
}

#[tokio::test]
async fn an_answer_too_long_for_one_message_is_cut_and_says_so() {
    let (chancery, mut client) = start().await;
    // Control characters, because JSON makes each one six bytes.
    let long = "é\u{1}".repeat(200_000);
    let reply = say(&long);
    chancery.model.set_script(move |_| reply.clone());
    let task = client.ask("Go on at length").await;
    assert!(task.output_cut && !answer(&task).is_empty() && long.starts_with(answer(&task)));
    assert!(chancery.output(&task).await == long, "HTTP does not have the whole answer");
}

#[tokio::test]
async fn a_task_is_accepted_while_every_service_is_down() {
    let (chancery, client) = start().await;
    let mut services = Vec::new();
    for name in ServiceName::NAMES {
        services.push(chancery.process(name).await);
    }
    chancery.supervisor().signal(Signal::SIGSTOP);
    for service in &services {
        service.signal(Signal::SIGKILL);
    }
    until("the services to end", || !services.iter().any(|service| service.is_alive())).await;
    client.publish(HeaderMap::new(), r#"{"id": "patient", "prompt": "Hello"}"#).await;
    assert!(chancery.model.requests().is_empty());

    chancery.supervisor().signal(Signal::SIGCONT);
    assert_eq!(answer(&client.stored_result("patient").await), "Hello");
}

#[tokio::test]
async fn a_full_queue_refuses_the_next_task_and_keeps_the_accepted_one() {
    let gate = Gate::new();
    let script = in_order([say("Kept").after(&gate)]);
    let chancery = Installation::builder().script(script).toml("limits.queued_tasks = 1").start().await;
    let mut client = Client::connect(&chancery).await;
    client.publish(HeaderMap::new(), "One").await;
    gate.reached().await;
    let refusal = client.jetstream.publish("tasks.default", "Two".into()).await.unwrap().await.unwrap_err();
    assert!(refusal.to_string().contains("maximum messages"), "{refusal}");
    gate.release();
    assert_eq!(answer(&client.next_json_result().await), "Kept");
}

#[tokio::test]
async fn a_client_can_act_as_no_service() {
    let chancery = Installation::builder().start().await;
    let login = &chancery.endpoint().nats;
    for service in ServiceName::NAMES {
        let options = raw::ConnectOptions::with_user_and_password((*service).into(), login.password.clone());
        let refusal = options.connection_timeout(PATIENCE).connect(&login.url).await.unwrap_err();
        assert_eq!(refusal.kind(), raw::ConnectErrorKind::AuthorizationViolation);
    }

    let (sender, mut refusals) = mpsc::unbounded_channel();
    let options = chancery.nats_options().event_callback(move |event| {
        if let raw::Event::ServerError(error) = event {
            let _ = sender.send(error.to_string());
        }
        async {}
    });
    let nats = options.connect(&login.url).await.unwrap();
    let mut assert_refused = async |subject: &str| {
        let refusal = within(&format!("the broker to refuse {subject}"), refusals.recv()).await.unwrap().to_lowercase();
        assert!(refusal.contains("permissions violation") && refusal.contains(&subject.to_lowercase()), "{refusal}");
    };
    let requests = schemas::endpoint::ROUTES.iter().flat_map(|route| {
        route.callers.iter().map(|caller| schemas::subject::request(route.server, caller, route.name))
    });
    let stored =
        ["session.s", "approvals.s", "inputs.permissions", "intake.default", "results.default.t", "tasks.other"];
    let broker = ["$JS.API.STREAM.MSG.GET.SESSIONS", "$JS.API.STREAM.PURGE.RESULTS_default"];
    for subject in requests.chain(stored.into_iter().chain(broker).map(String::from)) {
        nats.publish(subject.clone(), "{}".into()).await.unwrap();
        assert_refused(&subject).await;
    }
    for subject in [">", "rpc.>", "reply.>", "session.>", "approvals.>", "tasks.default", "results.other.>"] {
        let _subscription = nats.subscribe(subject).await.unwrap();
        assert_refused(subject).await;
    }
}

/// The broker checks no reply subject, so only the boundary of the clients' account stops this.
#[tokio::test]
async fn a_client_reaches_no_log_by_naming_it_as_a_reply_subject() {
    let (chancery, mut client) = start().await;
    let (nats, session) = (chancery.nats().await, schemas::SessionId::generate());
    for (subject, body) in [("$JS.API.INFO", ""), ("tasks.default", "Hello")] {
        nats.publish_with_reply(subject, schemas::subject::session_log(&session), body.into()).await.unwrap();
    }
    assert_eq!(answer(&client.next_json_result().await), "Hello");
    let log = chancery.bus_as(ServiceName::Gateway).await.read_log(&session, 0).await.unwrap();
    assert_eq!(log.sequence, 0, "the broker stored a reply in a session's log");
}

#[tokio::test]
async fn the_python_example_prints_an_answer_or_the_failure() {
    let mut example = Command::new(python());
    let chancery = Installation::builder().start().await;
    example.arg(project().join("examples/publish_task.py")).arg(chancery.data().join("endpoint.json")).arg("Grüß dich");
    assert_eq!(run(&mut example, b"").await.ok(), "Grüß dich\n");

    chancery.model.set_script(|_| status(400, json!({"error": {"message": "no such model"}})));
    let failed = run(&mut example, b"").await;
    assert!(failed.code == Some(1) && failed.stderr.contains("model_rejected"), "{failed:?}");
}
