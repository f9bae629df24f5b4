//! What earlier releases stored and sent still opens, and what later ones will is refused by name.

mod freeze;
mod wire;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use bus::raw::HeaderMap;
use chancery_tests::{Builder, Installation, Response, eventually, project, run, until, within};
use futures::StreamExt;
use kit::{
    sql,
    sql::{Database, Statement},
};
use reqwest::Method;
use schemas::{Code, FORMAT, ServiceName, Timestamp, artifact::TaskArtifact, permissions::Grant, subject, task::Task};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::gateways::{CONSOLE, Console};

/// An approval covers a call in one folder, so every fixture has this root.
const ROOT: &str = "/tmp/chancery-formats";
const REFUSAL: &str = "and this release reads up to";

fn fixture(format: u32) -> PathBuf {
    project().join(format!("tests/fixtures/v{format}"))
}

/// Has the root to itself, and empty, until it is dropped.
struct Root(#[expect(dead_code, reason = "held for its lock")] File);

impl Root {
    async fn take() -> Self {
        let path = format!("{ROOT}.lock");
        let lock = File::open(&path).or_else(|_| File::create(&path)).unwrap();
        until("the fixtures' root", || lock.try_lock().is_ok()).await;
        let _ = fs::remove_dir_all(ROOT);
        fs::create_dir(ROOT).unwrap();
        Self(lock)
    }

    fn installation(&self) -> Builder {
        let century = 100 * 365 * 24 * 3600_u64;
        Installation::builder()
            .sqlite()
            .toml(&format!("tools.roots = [{ROOT:?}]\napprovals.expire_seconds = {century}"))
            .toml(&format!("questions.expire_seconds = {century}"))
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(ROOT);
    }
}

/// Today's value may have gained fields, and must have lost or changed none.
fn keeps(today: &Value, frozen: &Value) -> bool {
    match (today, frozen) {
        (Value::Object(today), Value::Object(frozen)) => {
            frozen.iter().all(|(key, frozen)| today.get(key).is_some_and(|today| keeps(today, frozen)))
        }
        (Value::Array(today), Value::Array(frozen)) => {
            today.len() == frozen.len() && today.iter().zip(frozen).all(|(today, frozen)| keeps(today, frozen))
        }
        _ => today == frozen,
    }
}

async fn send_keyed(chancery: &Installation, prompt: &str) -> Response {
    let request = chancery.request(Method::POST, "/v1/tasks?wait=120").header("Idempotency-Key", "frozen");
    Response::of(request.json(&json!({"prompt": prompt}))).await
}

/// The number of rows in each table of each store, save the outboxes and the jobs, which are meant to empty.
async fn count_rows(data: &Path) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    let files = fs::read_dir(data.join("stores")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "sqlite")) {
        let store = Database::sqlite(&file).await.unwrap();
        let tables = sql!("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('outbox', 'jobs')");
        for table in store.fetch_all(tables).await.unwrap().iter().map(|row| row.text("name").unwrap()) {
            let count = Statement::new(format!("SELECT count(*) AS n FROM {table}").leak(), Vec::new());
            let rows = store.fetch_all(count).await.unwrap()[0].integer("n").unwrap();
            counts.insert(format!("{} {table}", file.display()), rows);
        }
    }
    counts
}

async fn thaw(fixture: &Path, chancery: &Installation) {
    fs::create_dir(chancery.data()).unwrap();
    let mut tar = Command::new("tar");
    run(tar.arg("-xzof").arg(fixture.join("data.tar.gz")).current_dir(chancery.data()), b"").await.ok();
}

#[tokio::test]
async fn every_frozen_installation_opens_whole_and_resumes_its_parked_task() {
    for format in 1..=FORMAT {
        let (root, folder) = (Root::take().await, fixture(format));
        let mut chancery =
            root.installation().toml(freeze::SMALL_MODEL).toml(CONSOLE).script(freeze::script).prepare().await;
        thaw(&folder, &chancery).await;
        let before = count_rows(&chancery.data()).await;
        chancery.start().await;

        let after = count_rows(&chancery.data()).await;
        assert!(before.iter().all(|(table, rows)| after.get(table) >= Some(rows)), "{before:#?} became {after:#?}");
        let answers = fs::read(folder.join("answers.json")).unwrap();
        for (path, mut frozen) in serde_json::from_slice::<BTreeMap<String, Value>>(&answers).unwrap() {
            // A session's grant lapses after a day, and then only its row is left.
            if path == "/v1/grants" {
                let end = |grant: &Value| Grant::deserialize(grant).unwrap().expires_at;
                frozen["items"]
                    .as_array_mut()
                    .unwrap()
                    .retain(|grant| end(grant).is_none_or(|end| end > Timestamp::now()));
            }
            let today = chancery.get(&path).await.ok();
            assert!(keeps(&today, &frozen), "format {format}, {path}: {frozen:#} became {today:#}");
        }

        let [approval] = chancery.pending().await;
        chancery.decide(&approval, "once").await;
        chancery.output(&chancery.get(&format!("/v1/tasks/{}", approval.task_id)).await.parse()).await;
        assert_eq!(fs::read_to_string(Path::new(ROOT).join("parked")).unwrap(), "é");
        assert_eq!(fs::read_dir(ROOT).unwrap().count(), 1, "an old effect was repeated");
        assert_eq!(chancery.model.last_request().texts("user").last().unwrap(), "Write parked");
        assert_eq!(crate::teams::answer(&chancery, json!({"prompt": "Hi", "agent": "assistant"})).await, "Hi");
        assert_eq!(chancery.hire("Newcomer", "member").await.items::<Task>("/v1/tasks").await, []);
        if format >= 4 {
            let sent = &chancery.model.last_request().headers["authorization"];
            assert_eq!(sent.to_str().unwrap(), format!("Bearer {}", freeze::PROVIDER_KEY));
        }
        if format >= 2 {
            let [question] = chancery.asked().await;
            chancery.post(&format!("/v1/questions/{}", question.id), json!({"answer": "At last"})).await.ok();
            let task: Task = chancery.get(&format!("/v1/tasks/{}", question.task_id)).await.parse();
            assert_eq!(chancery.output(&task).await, "At last");
            if format >= 3 {
                let parent = chancery.get(&format!("/v1/tasks/{}", task.parent.unwrap().task_id)).await.parse();
                assert!(chancery.output(&parent).await.contains("At last"));
                assert_eq!(chancery.get("/v1/budgets/frozen").await.ok()["terms"]["limit"]["tokens"], 10_000_000);
            }
            let held: Vec<TaskArtifact> = chancery.items("/v1/artifacts").await;
            assert_eq!(crate::artifacts::download(&chancery, &held[0].artifact).await, freeze::ATTACHED.as_bytes());
        }

        crate::memory::settled(&chancery).await;
        assert_eq!(chancery.get("/v1/sessions/search?q=gruss").await.ok()["items"][0]["prompt"], "Grüß dich");
        if format >= 6 {
            assert_eq!(chancery.get("/v1/knowledge/search?q=hand").await.ok()["items"][0]["document"], "é.md");
            assert_eq!(chancery.get("/v1/memories/search?q=otter").await.ok()["items"][0]["text"], freeze::NOTE);
        }
        if format >= 7 {
            let schedule = chancery.items("/v1/schedules").await.remove(0);
            chancery.nats().await.request("events.default.frozen", "Another".into()).await.unwrap();
            let last = async || {
                chancery
                    .items::<Value>("/v1/inbox")
                    .await
                    .into_iter()
                    .find_map(|it| it["text"].as_str().filter(|it| it.contains("Another")).map(String::from))
            };
            assert!(eventually("a result", last).await.contains("An event"), "the last result was lost");
            crate::schedules::ended::<2>(&chancery, &schedule).await;
        }
        if format >= 8 {
            Console::open(&chancery, "zoë").await.ask("And again", "And again").await;
            assert_eq!(chancery.model.last_request().texts("user"), ["Said at a console", "And again"]);
        }
        if format >= 9 {
            assert_eq!(chancery.items::<Value>("/v1/mcp-servers").await[0]["is_signed_in"], true);
        }

        let today = chancery.verified_export().await.receipts;
        let frozen = fs::read_to_string(folder.join("receipts.jsonl")).unwrap();
        // Each export ends in a seal of its own, which is not stored.
        let (receipts, seal) = frozen.trim_end().rsplit_once('\n').unwrap();
        assert_eq!(serde_json::from_str::<Value>(seal).unwrap()["payload"]["kind"], "seal");
        let mut exported = today.lines();
        for line in receipts.lines() {
            assert_eq!(exported.next(), Some(line), "format {format} lost a receipt");
        }

        // Only the logs can fill an empty store.
        let tasks: Vec<Task> = chancery.items("/v1/tasks").await;
        chancery.stop().await;
        chancery.remove_store(ServiceName::Session).await;
        chancery.start().await;
        eventually("the tasks", async || (chancery.items::<Task>("/v1/tasks").await == tasks).then_some(())).await;
    }
}

#[tokio::test]
async fn an_upgrade_copies_the_installation_first_and_the_copy_restores_in_the_old_format() {
    let root = Root::take().await;
    let mut chancery = root.installation().toml(freeze::SMALL_MODEL).script(freeze::script).prepare().await;
    thaw(&fixture(7), &chancery).await;
    let secrets = fs::read(chancery.data().join("secrets/installation.json")).unwrap();
    let rows_in = async |data: &Path| {
        let counts = count_rows(data).await.into_iter().filter(|(table, _)| !table.ends_with(" restores"));
        BTreeMap::from_iter(counts.map(|(table, rows)| (table.rsplit('/').next().unwrap().to_owned(), rows)))
    };
    let before = rows_in(&chancery.data()).await;
    chancery.start().await;
    chancery.restart().await;
    assert_ne!(rows_in(&chancery.data()).await, before);
    assert_eq!(fs::read(chancery.data().join("secrets/installation.json")).unwrap(), secrets);

    let copies =
        Vec::from_iter(fs::read_dir(chancery.data().join("backups")).unwrap().map(|copy| copy.unwrap().path()));
    assert_eq!(copies.len(), 1);
    chancery.cli(&["restore", copies[0].to_str().unwrap(), "--data", "rolled-back"]).await.ok();
    assert_eq!(rows_in(&chancery.home().join("rolled-back")).await, before);
}

#[tokio::test]
async fn a_newer_store_is_refused_by_name() {
    let mut chancery = Installation::builder().sqlite().start().await;
    chancery.stop().await;
    let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                 VALUES (99, '', true, x'00', 0)";
    chancery.store(ServiceName::Receipts).await.execute(sql!(later)).await.unwrap();
    let config = chancery.config_file();
    let refusal = chancery.cli(&["up", "--listen", "127.0.0.1:0", "--config", config.to_str().unwrap()]).await;
    let named = refusal.stderr.contains(&format!("store of receipts: it has format 99, {REFUSAL}"));
    assert!(refusal.code == Some(1) && named, "{refusal:#?}");
}

#[tokio::test]
async fn a_newer_log_or_queued_message_is_refused_by_name_and_waits_for_an_upgrade() {
    let chancery = Installation::builder().start().await;
    let (session, newer) = (chancery.ask("One").await.session_id, format!("format {}, {REFUSAL}", FORMAT + 1));
    let entry = chancery.store_on_bus(subject::session_log(&session), FORMAT + 1, "unknowable").await;
    chancery.store_on_bus(subject::inputs(ServiceName::Permissions), FORMAT + 1, "unknowable").await;
    assert!(chancery.get(&format!("/v1/sessions/{session}")).await.problem(500, "newer_format").contains(&newer));

    let task = chancery.submit_in(&session, "Two").await;
    for queue in [subject::INPUTS_STREAM, "TASKS_default"] {
        let refusals = || chancery.log().lines().filter(|line| line.contains(&newer) && line.contains(queue)).count();
        until("a second delivery", || refusals() >= 2).await;
    }
    let strikes = chancery.store(ServiceName::Session).await.fetch_all(sql!("SELECT * FROM strikes")).await;
    assert_eq!(strikes.unwrap().len(), 0, "a newer format counts towards a dead letter");

    let logs = bus::raw::jetstream::new(chancery.nats_admin().await).get_stream(subject::SESSIONS_STREAM).await;
    logs.unwrap().delete_message(entry).await.unwrap();
    assert_eq!(chancery.output(&task).await, "Two");
}

#[tokio::test]
async fn a_clients_task_in_a_newer_format_fails_by_name_and_results_carry_theirs() {
    let chancery = Installation::builder().start().await;
    let (nats, mut headers) = (chancery.nats().await, HeaderMap::new());
    let mut results = nats.subscribe("results.default.>").await.unwrap();
    headers.insert(bus::FORMAT_HEADER, (FORMAT + 1).to_string());
    nats.publish_with_headers("tasks.default", headers, "Hello".into()).await.unwrap();
    let result = within("a result", results.next()).await.unwrap();
    assert_eq!(result.headers.unwrap().get(bus::FORMAT_HEADER).unwrap().as_str(), FORMAT.to_string());
    assert_eq!(serde_json::from_slice::<Task>(&result.payload).unwrap().error.unwrap().code, Code::NewerFormat);
    assert!(chancery.model.requests().is_empty());
}
