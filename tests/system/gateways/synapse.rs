//! Matrix, against a real Synapse, with matrix-nio as the people's client.

use std::process::Stdio;

use chancery_tests::{Daemon, Gate, Host, Signal, http_client, project, python, within};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::*;
use crate::teams::{order, write};

const BOT: &str = "@desk:test";

struct Homeserver {
    url: String,
    people: Child,
    answers: Lines<BufReader<ChildStdout>>,
    _server: (Daemon, std::net::TcpListener, tempfile::TempDir),
}

impl Homeserver {
    async fn start() -> Self {
        let ((host, reservation), home) = (Host::reserve(), tempfile::tempdir().unwrap());
        let (at, free) = (|name: &str| home.path().join(name), json!({"per_second": 1000, "burst_count": 1000}));
        let settings = json!({
            "server_name": "test", "report_stats": false, "trusted_key_servers": [], "federation_domain_whitelist": [],
            "listeners": [{"port": 8008, "bind_addresses": [host.ip], "type": "http", "resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": at("rows")}}, "media_store_path": at("media"),
            "signing_key": format!("ed25519 a {}", "A".repeat(43)), "macaroon_secret_key": "for tests", "bcrypt_rounds": 4,
            "enable_registration": true, "enable_registration_without_verification": true,
            "rc_registration": free, "rc_room_creation": free, "rc_joins": {"local": free},
            "rc_invites": {"per_room": free, "per_user": free, "per_issuer": free},
            // Tight enough that the bot meets it.
            "rc_message": {"per_second": 1, "burst_count": 3},
        });
        std::fs::write(at("synapse.yaml"), settings.to_string()).unwrap();
        let mut synapse = std::process::Command::new(python());
        synapse.args(["-m", "synapse.app.homeserver", "--config-path", "synapse.yaml"]).current_dir(home.path());
        let (server, url) =
            (Daemon::new("synapse", host.place(&synapse), home.path()), format!("http://{}:8008", host.ip));
        server.start();
        let answers = async || {
            assert_eq!(server.exit(), None);
            http_client().get(format!("{url}/_matrix/client/versions")).send().await.ok()
        };
        eventually("Synapse", answers).await;
        let mut people = Command::new(python());
        people.arg(project().join("tests/chat/people.py")).arg(&url).env_clear().kill_on_drop(true);
        let mut people = people.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self {
            url,
            answers: BufReader::new(people.stdout.take().unwrap()).lines(),
            people,
            _server: (server, reservation, home),
        }
    }

    async fn act(&mut self, who: &str, action: &str, mut arguments: Value) -> Value {
        arguments["who"] = who.into();
        self.people
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{}\n", json!([action, arguments])).as_bytes())
            .await
            .unwrap();
        serde_json::from_str(&within(action, self.answers.next_line()).await.unwrap().expect("the client has failed"))
            .unwrap()
    }

    /// Registers the bot and these people, and starts an installation that has it.
    async fn with_bot(&mut self, people: &[&str], more: &str) -> Installation {
        let token = self.act("desk", "register", json!({})).await["token"].take();
        for who in people {
            self.act(who, "register", json!({})).await;
        }
        let bot =
            format!("[[gateways]]\nplatform = 'matrix'\nbase_url = '{}'\ntoken_env = 'MATRIX_TOKEN'\n{more}", self.url);
        let chancery = Installation::builder()
            .script(script)
            .toml(&bot)
            .env("MATRIX_TOKEN", token.as_str().unwrap())
            .start()
            .await;
        assert_eq!(bot_is(&chancery, BotStatus::Connected).await.account.unwrap(), BOT);
        chancery
    }

    async fn room(&mut self, who: &str, others: &[&str]) -> Value {
        let invite = Vec::from_iter(others.iter().map(|other| format!("@{other}:test")).chain([BOT.into()]));
        let room = self.act(who, "found", json!({"invite": invite})).await["room"].take();
        for other in others {
            self.act(other, "join", json!({"room": room})).await;
        }
        room
    }

    async fn send(&mut self, who: &str, room: &Value, content: Value) -> Value {
        self.act(who, "send", json!({"room": room, "content": content})).await["id"].take()
    }

    /// What the bot has said there.
    async fn read(&mut self, who: &str, room: &Value) -> Vec<Value> {
        serde_json::from_value(self.act(who, "read", json!({"room": room, "sender": BOT})).await["messages"].take())
            .unwrap()
    }

    async fn bodies(&mut self, who: &str, room: &Value) -> Vec<String> {
        self.read(who, room).await.iter().map(|message| message["body"].as_str().unwrap().into()).collect()
    }

    async fn shows(&mut self, who: &str, room: &Value, expected: &str) -> Value {
        let is_it = |message: &Value| message["body"].as_str().unwrap().contains(expected);
        let mut last = Vec::new();
        let look = async || {
            let shown = self.read(who, room).await;
            if shown != last {
                println!("{who} sees {:?}", shown.last());
                last = shown;
            }
            last.iter().find(|message| is_it(message)).cloned()
        };
        eventually(expected, look).await
    }

    async fn ask(&mut self, who: &str, room: &Value, content: Value, expected: &str) -> Value {
        self.send(who, room, content).await;
        self.shows(who, room, expected).await
    }
}

fn text(body: &str) -> Value {
    json!({"msgtype": "m.text", "body": body})
}

fn mention(body: &str) -> Value {
    json!({"msgtype": "m.text", "body": format!("desk: {body}"), "m.mentions": {"user_ids": [BOT]}})
}

#[tokio::test]
#[ignore = "make test-full"]
async fn one_asks_a_bystander_is_refused_another_approves_and_one_answer_outlives_a_kill() {
    let mut matrix = Homeserver::start().await;
    let rule = "[[rules]]\ntool = 'fs_write'\ndecision = 'ask'\napprover = 'approver'\nother_than_requester = true";
    let chancery = matrix.with_bot(&["ada", "bob", "eve"], rule).await;
    let mut direct = Vec::new();
    for (who, role) in [("ada", "member"), ("bob", "approver"), ("eve", "member")] {
        let (code, room) = (code_of(&chancery.hire(who, role).await).await, matrix.room(who, &[]).await);
        matrix.ask(who, &room, text(&code), &format!("You are linked as {who}")).await;
        direct.push(room);
    }
    let gate = Gate::new();
    let answer = Reply::stream().text("The note is **written**").hold(&gate).text(", and that is all.").finish("stop");
    chancery
        .model
        .set_script(move |request| if request.tool_results().is_empty() { script(request) } else { answer.clone() });

    let room = matrix.room("ada", &["bob", "eve"]).await;
    matrix.ask("ada", &room, mention(&write("note.txt", "Hello")), "Approval needed").await;
    matrix.ask("eve", &room, mention("!approve"), "this call waits for an approver other than the requester").await;
    let [held] = chancery.pending().await;
    matrix.shows("bob", &direct[1], "+Hello").await;
    assert!(!chancery.root().join("note.txt").exists());
    matrix
        .ask("bob", &direct[1], text(&format!("!approve {}", held.id.as_str().get(4..12).unwrap())), "approved by bob")
        .await;

    matrix.shows("ada", &room, "The note is written").await;
    chancery.kill("gateways").await;
    gate.release();
    let answer = matrix.shows("ada", &room, "that is all").await;
    settled(&chancery).await;
    assert_eq!(answer["formatted_body"], "<p>The note is <strong>written</strong>, and that is all.</p>");
    let answers = matrix.bodies("ada", &room).await.into_iter().filter(|body| body.contains("The note is"));
    assert_eq!(Vec::from_iter(answers), ["The note is written, and that is all."]);
    assert_eq!((chancery.read("note.txt").as_str(), tasks(&chancery).await.len()), ("Hello", 1));
    assert_eq!(matrix.bodies("eve", &direct[2]).await.len(), 1);
    chancery.verified_export().await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn after_a_restart_only_what_is_new_is_answered_and_files_and_threads_work() {
    let mut matrix = Homeserver::start().await;
    let mut chancery = matrix.with_bot(&["ada", "eve"], "allow = ['@ada:test']").await;
    let room = matrix.room("ada", &[]).await;
    matrix.ask("ada", &room, text("Say Old"), "Old").await;
    settled(&chancery).await;
    let store = chancery.store(schemas::ServiceName::Gateways).await;
    let earlier = store.fetch_all(kit::sql!("SELECT resume FROM bots")).await.unwrap()[0].text("resume").unwrap();
    matrix.ask("ada", &room, text("Say Answered"), "Answered").await;
    settled(&chancery).await;
    chancery.stop_with(Signal::SIGKILL).await;
    // As if the homeserver sent the answered event again.
    store.execute(kit::sql!("UPDATE bots SET resume = $1", earlier)).await.unwrap();
    matrix.send("ada", &room, json!({"msgtype": "m.notice", "body": "Say Notice"})).await;
    let root = matrix.send("ada", &room, text("Say New")).await;
    chancery.start().await;
    matrix.shows("ada", &room, "New").await;
    assert_eq!(matrix.bodies("ada", &room).await, ["Old", "Answered", "New"]);

    let mut threaded = text("Say Threaded");
    threaded["m.relates_to"] = json!({"rel_type": "m.thread", "event_id": root});
    assert_eq!(matrix.ask("ada", &room, threaded, "Threaded").await["m.relates_to"]["event_id"], root);
    assert_eq!(chancery.model.last_request().texts("user"), ["Say Threaded"]);

    std::fs::write(chancery.root().join("out.txt"), "From the bot").unwrap();
    let url = matrix.act("ada", "upload", json!({"text": "From Ada"})).await["url"].take();
    let caption =
        order("send_file", json!({"path": "out.txt"})) + &order("read_artifact", json!({"artifact": "in.txt"}));
    matrix
        .ask("ada", &room, json!({"msgtype": "m.file", "body": caption, "filename": "in.txt", "url": url}), "From Ada")
        .await;
    let file = matrix.shows("ada", &room, "out.txt").await;
    assert_eq!(matrix.act("ada", "download", json!({"url": file["url"]})).await["text"], "From the bot");

    // Someone joins the direct chat while its answer is being written.
    let gate = Gate::new();
    let private = say("Private").after(&gate);
    chancery.model.set_script(move |_| private.clone());
    matrix.send("ada", &room, text("Tell me")).await;
    gate.reached().await;
    matrix.act("ada", "invite", json!({"room": room, "guest": "@eve:test"})).await;
    matrix.act("eve", "join", json!({"room": room})).await;
    gate.release();
    bot_with(&chancery, "the answer to be given up", |bot| bot.undelivered == 1).await;
    assert!(!matrix.bodies("eve", &room).await.contains(&"Private".into()));
}
