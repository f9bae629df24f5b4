//! What each login cannot do, whether by publishing or by naming a subject for the broker to send to.

use std::{collections::BTreeMap, fs};

use bus::{
    broker_config::{accounts_for, client_user},
    provision::provision_org,
    raw::{self, HeaderMap, jetstream},
};
use chancery_tests::{Installation, PATIENCE, Signal, call_then_report, eventually, until, within};
use futures::StreamExt;
use schemas::{OrgId, ServiceName, endpoint::ROUTES, subject, task::Task};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const DECISIONS: &str = "rpc.receipts.permissions.record_decision";
const CLIENT: &str = "client-default";

struct Login {
    nats: raw::Client,
    refusals: mpsc::UnboundedReceiver<String>,
}

impl Login {
    async fn of(chancery: &Installation, user: &str) -> Self {
        let (sender, refusals) = mpsc::unbounded_channel();
        let inbox = if user.starts_with("client-") { "_INBOX".into() } else { subject::inbox(user) };
        let connect = async || {
            let sender = sender.clone();
            let options = chancery.options_as(user).custom_inbox_prefix(&inbox).event_callback(move |event| {
                if let raw::Event::ServerError(error) = event {
                    let _ = sender.send(error.to_string().to_lowercase());
                }
                async {}
            });
            options.connect(&chancery.endpoint().nats.url).await.ok()
        };
        Self { nats: eventually(&format!("a connection as {user}"), connect).await, refusals }
    }

    async fn cannot_publish(&mut self, subject: &str) {
        self.nats.publish(subject.to_owned(), "{}".into()).await.expect("it is sent");
        self.is_refused(subject).await;
    }

    async fn cannot_subscribe(&mut self, subject: &str) {
        let _subscription = self.nats.subscribe(subject.to_owned()).await.expect("it is sent");
        self.is_refused(subject).await;
    }

    async fn is_refused(&mut self, subject: &str) {
        let refusal = within(&format!("the broker to refuse {subject}"), self.refusals.recv()).await.expect("events");
        assert!(refusal.contains("permissions violation") && refusal.contains(&subject.to_lowercase()), "{refusal}");
    }

    async fn ask(&self, subject: &str, body: Value) -> raw::Message {
        self.nats.request(subject.to_owned(), body.to_string().into()).await.expect("the broker answers")
    }

    async fn api(&self, api: &str, body: Value) -> Value {
        serde_json::from_slice(&self.ask(&format!("$JS.API.{api}"), body).await.payload).expect("JSON")
    }

    async fn send_for(&self, request: &str, body: &Value, targets: &[String]) {
        for target in targets {
            let sent = self.nats.publish_with_reply(request.to_owned(), target.clone(), body.to_string().into());
            sent.await.expect("it is sent");
        }
    }

    /// Has the broker answer a request on each of `targets`, and last to the asker, which shows that it does answer.
    async fn aim(&self, request: &str, body: Value, targets: &[String]) -> raw::Message {
        self.send_for(request, &body, targets).await;
        self.ask(request, body).await
    }

    /// Stores `{}` as a service's message where every service may, and has it read back to `targets`.
    async fn launder(&self, targets: &[String]) {
        let (stash, mut headers) = ("$O.TRANSIT.C.stash", HeaderMap::new());
        headers.insert("Chancery-Format", "1");
        self.nats.request_with_headers(stash, headers, "{}".into()).await.expect("it is stored");
        let read = self.aim("$JS.API.DIRECT.GET.OBJ_TRANSIT", json!({"last_by_subj": stash}), targets).await;
        assert_eq!(read.payload, "{}");
    }

    async fn listen(&self, subject: &str) -> raw::Subscriber {
        let subscription = self.nats.subscribe(subject.to_owned()).await.expect("a subscription");
        self.nats.flush().await.expect("it is sent");
        subscription
    }

    /// The first and last sequence of each stream in an admin's account, but for the stash's.
    async fn streams(&self) -> BTreeMap<String, Value> {
        let listed = self.api("STREAM.LIST", json!({})).await;
        let ends = |stream: &Value| {
            let state = &stream["state"];
            let first = (stream["config"]["retention"] == "limits").then(|| &state["first_seq"]);
            (stream["config"]["name"].as_str().expect("a name").to_owned(), json!([first, state["last_seq"]]))
        };
        listed["streams"]
            .as_array()
            .expect("streams")
            .iter()
            .map(ends)
            .filter(|(name, _)| name != "OBJ_TRANSIT")
            .collect()
    }
}

async fn next(subscription: &mut raw::Subscriber) -> raw::Message {
    within("a message", subscription.next()).await.expect("the subscription is open")
}

/// One finished task, and the operator's view of every stream.
struct Scene {
    chancery: Installation,
    task: Task,
    admins: [Login; 2],
}

impl Scene {
    async fn new() -> Self {
        let chancery = Installation::builder().start().await;
        let task = chancery.ask("One").await;
        let admins =
            [Login::of(&chancery, "admin-services").await, Login::of(&chancery, "admin-results-default").await];
        let scene = Self { chancery, task, admins };
        eventually("the result", async || (scene.streams().await["RESULTS_default"][1] == 1).then_some(())).await;
        scene
    }

    async fn streams(&self) -> BTreeMap<String, Value> {
        self.admins[0].streams().await.into_iter().chain(self.admins[1].streams().await).collect()
    }

    /// Subjects that store a message or destroy stored ones.
    fn targets(&self) -> Vec<String> {
        let stores = ["inputs.session", "intake.default", "results.default.forged", "$O.BODIES.C.forged"];
        let purges = ["SESSIONS", "RESULTS_default"].map(|stream| format!("$JS.API.STREAM.PURGE.{stream}"));
        stores
            .map(String::from)
            .into_iter()
            .chain(purges)
            .chain([subject::session_log(&self.task.session_id)])
            .collect()
    }

    async fn assert_goes_on(&self) {
        let second = self.chancery.ask_in(&self.task.session_id, "Two").await;
        assert_eq!(self.chancery.output(&second).await, "Two");
        assert_eq!(self.chancery.model.last_request().texts("user"), ["One", "Two"]);
    }
}

#[tokio::test]
async fn a_service_is_refused_the_subjects_of_the_others() {
    let chancery = Installation::builder().start().await;
    for &service in ServiceName::ALL {
        let mut login = Login::of(&chancery, service.into()).await;
        for route in ROUTES {
            for &caller in ServiceName::ALL.iter().filter(|&&name| name != service || !route.callers.contains(&name)) {
                login.cannot_publish(&subject::request(route.server, caller, route.name)).await;
            }
            if route.server != service {
                login.cannot_subscribe(&subject::request(route.server, "*", route.name)).await;
            }
        }
        for &other in ServiceName::ALL.iter().filter(|&&other| other != service) {
            login.cannot_publish(&subject::inputs(other)).await;
            login.cannot_publish(&format!("{}.1", subject::replies(ServiceName::Gateway, other))).await;
            login.cannot_subscribe(&format!("{}.>", subject::replies(other, "*"))).await;
            login.cannot_subscribe(&format!("{}.>", subject::inbox(other))).await;
        }
        for api in ["STREAM.CREATE", "STREAM.UPDATE", "STREAM.DELETE", "STREAM.PURGE"] {
            login.cannot_publish(&format!("$JS.API.{api}.SESSIONS")).await;
            login.cannot_publish(&format!("$JS.API.{api}.SESSIONS_15")).await;
        }
        for api in [
            "CONSUMER.CREATE.SESSIONS",
            "CONSUMER.CREATE.SESSIONS.session",
            "CONSUMER.CREATE.OBJ_TRANSIT",
            "CONSUMER.DELETE.INPUTS.session",
        ] {
            login.cannot_publish(&format!("$JS.API.{api}")).await;
        }
        if service != ServiceName::Session {
            login.cannot_publish("$JS.API.STREAM.MSG.DELETE.SESSIONS").await;
            for subject in
                ["session.s", "logs.1.s", "results.default.t", "$JS.API.CONSUMER.MSG.NEXT.TASKS_default.session"]
            {
                login.cannot_publish(subject).await;
            }
        }
        if ![ServiceName::Session, ServiceName::Gateway].contains(&service) {
            login.cannot_publish("$JS.API.DIRECT.GET.SESSIONS").await;
            login.cannot_publish("$JS.API.DIRECT.GET.SESSIONS_1").await;
        }
    }
}

#[tokio::test]
async fn no_decision_reaches_receipts_but_from_permissions() {
    let read = call_then_report([("fs_read", json!({"path": "a.txt"}))]);
    let chancery = Installation::builder().script(read).file("a.txt", "a").start().await;
    let receipts = Login::of(&chancery, "receipts").await;
    let mut arriving = receipts.listen("rpc.receipts.*.record_decision").await;
    receipts.api("STREAM.INFO.OBJ_TRANSIT", json!({})).await;

    let targets = [DECISIONS, "rpc.receipts.session.record_decision"].map(String::from);
    let (mut session, mut client) = (Login::of(&chancery, "session").await, Login::of(&chancery, CLIENT).await);
    for target in &targets {
        session.cannot_publish(target).await;
        client.cannot_publish(target).await;
    }
    session.launder(&targets).await;
    client.aim("$JS.API.INFO", json!({}), &targets).await;

    chancery.output(&chancery.ask("Read a.txt").await).await;
    let first = next(&mut arriving).await;
    assert!(first.reply.as_ref().is_some_and(|to| to.starts_with("reply.permissions.receipts.")), "{first:?}");
}

#[tokio::test]
async fn a_service_reaches_no_stream_of_another_by_naming_a_reply_subject() {
    let scene = Scene::new().await;
    let before = scene.streams().await;
    for &service in ServiceName::ALL.iter().filter(|&&service| service != ServiceName::Session) {
        let mut targets = scene.targets();
        targets.push("tasks.default".into());
        targets.extend((service != ServiceName::Permissions).then(|| "approvals.s".into()));
        let login = Login::of(&scene.chancery, service.into()).await;
        login.launder(&targets).await;
        login.aim("$JS.API.STREAM.INFO.OBJ_TRANSIT", json!({}), &targets).await;
    }
    assert_eq!(scene.streams().await, before);
    scene.assert_goes_on().await;
}

#[tokio::test]
async fn unsealed_bytes_in_a_queue_are_dropped_and_block_nothing() {
    let scene = Scene::new().await;
    // `permissions` may write to its own subject, and `session` shares an account with the queues.
    Login::of(&scene.chancery, "permissions").await.ask("inputs.permissions", json!({})).await;
    let targets = ["inputs.receipts", "intake.default"].map(String::from);
    Login::of(&scene.chancery, "session").await.launder(&targets).await;
    for queue in ["INPUTS", "TASKS_default"] {
        let drained = async || {
            let info = scene.admins[0].api(&format!("STREAM.INFO.{queue}"), json!({})).await;
            (info["state"]["last_seq"] == 2 && info["state"]["messages"] == 0).then_some(())
        };
        eventually(&format!("{queue} to drop what was forged"), drained).await;
    }
    scene.assert_goes_on().await;
    assert_eq!(scene.chancery.items::<Task>("/v1/tasks").await.len(), 2);
}

#[tokio::test]
async fn a_client_reaches_no_stream_by_naming_a_reply_or_deliver_subject() {
    let scene = Scene::new().await;
    let (before, mut targets) = (scene.streams().await, scene.targets());
    targets.push("$JS.API.STREAM.DELETE.RESULTS_default".into());
    let client = Login::of(&scene.chancery, CLIENT).await;
    let consume = async |config: Value| {
        client.api("CONSUMER.CREATE.RESULTS_default", json!({"stream_name": "RESULTS_default", "config": config})).await
    };
    client.aim("$JS.API.INFO", json!({}), &targets).await;
    client.aim("$JS.API.STREAM.MSG.GET.RESULTS_default", json!({"seq": 1}), &targets).await;
    // The broker delivers a stored message only to a subject on which someone listens.
    let mut listener = client.listen("results.default.forged").await;
    let result = subject::result(&OrgId::default(), &scene.task.id);
    // A pull gives first a result, and then a status with an empty body, which is all that a deletion needs.
    let puller = consume(json!({"ack_policy": "explicit", "inactive_threshold": PATIENCE.as_nanos()})).await;
    let pull = format!("$JS.API.CONSUMER.MSG.NEXT.RESULTS_default.{}", puller["name"].as_str().unwrap());
    let one = json!({"batch": 1, "no_wait": true});
    // A result keeps its own subject, so `ask` would not know it for an answer.
    client.send_for(&pull, &one, &targets).await;
    while next(&mut listener).await.subject.as_str() != result {}
    let empty = client.aim(&pull, one, &targets).await;
    assert!(empty.status == Some(raw::StatusCode::NOT_FOUND) && empty.payload.is_empty(), "{empty:?}");

    let mut own = client.listen("_INBOX.own").await;
    for target in targets.iter().map(String::as_str).chain(["tasks.default", DECISIONS, "_INBOX.own"]) {
        consume(json!({"deliver_subject": target, "ack_policy": "none"})).await;
    }
    assert_eq!(next(&mut own).await.subject.as_str(), result);
    assert_eq!(scene.streams().await, before);
    scene.assert_goes_on().await;
}

#[tokio::test]
async fn a_client_hears_no_reply_to_a_service() {
    let chancery = Installation::builder().start().await;
    let mut client = Login::of(&chancery, CLIENT).await;
    for &service in ServiceName::ALL {
        client.cannot_subscribe(&format!("{}.>", subject::inbox(service))).await;
        client.cannot_subscribe(&format!("{}.>", subject::replies(service, "*"))).await;
    }
    let mut inboxes = client.listen("_INBOX.>").await;
    client.nats.publish_with_reply("$JS.API.INFO", "_INBOX.before", "".into()).await.unwrap();
    assert_eq!(next(&mut inboxes).await.subject.as_str(), "_INBOX.before");
    chancery.output(&chancery.ask("Hello").await).await;
    client.nats.publish_with_reply("$JS.API.INFO", "_INBOX.after", "".into()).await.unwrap();
    assert_eq!(next(&mut inboxes).await.subject.as_str(), "_INBOX.after");
}

#[tokio::test]
async fn an_organisation_added_to_a_running_broker_is_apart_from_the_first() {
    let scene = Scene::new().await;
    let (chancery, other) = (&scene.chancery, "other".parse::<OrgId>().unwrap());
    let (file, keyring) = (chancery.data().join("nats/server.conf"), chancery.keyring());
    let mut config: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    config["accounts"] = accounts_for(&keyring, &[OrgId::default(), other.clone()]);
    fs::write(&file, format!("{config:#}")).unwrap();
    // The first reload creates an account, and only the next one connects its imports.
    for reloads in 1..=2 {
        chancery.signal("nats", Signal::SIGHUP).await;
        let log = || fs::read_to_string(file.with_file_name("server.log")).unwrap();
        until("the reload", || log().matches("Reloaded server configuration").count() == reloads).await;
    }
    let mut stranger = Login::of(chancery, &client_user(&other)).await;
    let capacity = kit::config::Limits::default().capacity(1, Default::default());
    let address = chancery.credentials(ServiceName::Session).bus.address;
    eventually("its streams", async || provision_org(&address, &keyring, capacity, &other).await.ok()).await;

    let mut expected = scene.streams().await;
    stranger.cannot_publish("tasks.default").await;
    stranger.cannot_publish("$JS.API.STREAM.MSG.GET.RESULTS_default").await;
    stranger.cannot_subscribe("results.default.>").await;
    let targets = ["tasks.default", "results.default.forged"].map(String::from);
    stranger.aim("$JS.API.INFO", json!({}), &targets).await;
    assert_eq!(stranger.api("STREAM.NAMES", json!({})).await["streams"], json!(["RESULTS_other"]));
    stranger.ask("tasks.other", json!({"prompt": "Mine"})).await;
    expected.insert("TASKS_other".into(), json!([null, 1]));
    assert_eq!(scene.streams().await, expected);

    let mut overheard = stranger.listen("_INBOX.>").await;
    stranger.api("INFO", json!({})).await;
    next(&mut overheard).await;
    let jetstream = jetstream::ContextBuilder::new().timeout(PATIENCE).build(chancery.nats().await);
    jetstream.get_stream("RESULTS_default").await.unwrap().get_raw_message(1).await.unwrap();
    stranger.nats.publish_with_reply("$JS.API.INFO", "_INBOX.own", "".into()).await.unwrap();
    assert_eq!(next(&mut overheard).await.subject.as_str(), "_INBOX.own");
    scene.assert_goes_on().await;
}
