//! Backups, restores, and the move to a cluster.

mod clusters;
mod refusals;
mod review;

use std::{fs, path::PathBuf};

use chancery_tests::{Builder, Installation, eventually, run, write_own_name};
use futures::future::join_all;
use schemas::{
    letters::DeadLetter,
    schedules::Schedule,
    task::{Task, TaskStatus},
};
use serde_json::{Value, json};

use crate::schedules::add;

pub(crate) fn writers() -> Builder {
    Installation::builder().script(write_own_name)
}

pub(crate) async fn back_up(chancery: &Installation) -> PathBuf {
    let (file, config) = (chancery.home().join("copy.tar.gz"), chancery.config_file());
    let mut backup = chancery.command(&["backup", file.to_str().unwrap(), "--config", config.to_str().unwrap()]);
    let said = run(backup.env_remove("CHANCERY_URL"), b"").await.ok();
    assert!(said.contains("It leaves out:"), "{said}");
    file
}

/// Moves the root to where this installation has its own, as `restore` says to.
fn take_root(chancery: &Installation) {
    fs::remove_dir_all(chancery.root()).unwrap();
    fs::rename(chancery.data().join("restored/0/work"), chancery.root()).unwrap();
}

pub(crate) async fn restore(builder: Builder, file: &std::path::Path) -> Installation {
    let mut restored = builder.prepare().await;
    restored.cli(&["restore", file.to_str().unwrap()]).await.ok();
    take_root(&restored);
    restored.start().await;
    restored
}

async fn letters(chancery: &Installation) -> Vec<DeadLetter> {
    chancery.items("/v1/dead-letters?status=pending").await
}

/// One of everything that a copy must keep.
pub(crate) struct Belongings {
    done: Task,
    parked: Task,
    schedule: Schedule,
    artifact: String,
    receipts: String,
}

impl Belongings {
    pub(crate) async fn make(chancery: &Installation) -> Self {
        let done = chancery.ask("dönë.txt").await;
        let [approval] = chancery.pending().await;
        chancery.decide(&approval, "once").await;
        let done = chancery.finished(&done).await;
        chancery.post("/v1/memories", json!({"text": "The otter is called Zoë"})).await.ok();
        let schedule = add(chancery, json!({"prompt": "later.txt", "at": "2999-01-01T00:00:00Z"})).await;
        let upload = chancery.request(reqwest::Method::POST, "/v1/artifacts?name=notes.txt").body("An artifact");
        let artifact = chancery_tests::Response::of(upload).await.ok()["id"].as_str().unwrap().into();
        let (parked, export) = (chancery.ask("parked.txt").await, chancery.verified_export().await.receipts);
        let receipts = export.trim_end().rsplit_once('\n').unwrap().0.into();
        Self { done, parked, schedule, artifact, receipts }
    }

    pub(crate) async fn require_in(self, chancery: &Installation) {
        assert_eq!(chancery.task(&self.done).await, self.done);
        assert_eq!(chancery.read("dönë.txt"), "dönë.txt");
        assert!(chancery.get(&format!("/v1/sessions/{}", self.done.session_id)).await.text.contains("dönë.txt"));
        assert_eq!(chancery.items::<Value>("/v1/memories/search?q=otter").await[0]["text"], "The otter is called Zoë");
        assert_eq!(chancery.items::<Schedule>("/v1/schedules").await, [self.schedule]);
        assert_eq!(chancery.get(&format!("/v1/artifacts/{}/content", self.artifact)).await.text, "An artifact");

        assert_eq!(chancery.task(&self.parked).await.status, TaskStatus::AwaitingApproval);
        let [approval] = chancery.pending().await;
        chancery.decide(&approval, "once").await;
        assert_eq!(chancery.output(&self.parked).await, "Wrote 10 bytes to parked.txt.");
        assert!(chancery.verified_export().await.receipts.starts_with(&self.receipts));
        assert_eq!(letters(chancery).await, []);
    }
}

#[tokio::test]
async fn a_running_installation_comes_up_whole_elsewhere() {
    let original = writers().start().await;
    let belongings = Belongings::make(&original).await;
    belongings.require_in(&restore(writers(), &back_up(&original).await).await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_stopped_installation_goes_from_sqlite_to_postgresql_and_back() {
    let mut original = writers().sqlite().start().await;
    let belongings = Belongings::make(&original).await;
    original.stop().await;
    let between = restore(writers().postgres(), &back_up(&original).await).await;
    belongings.require_in(&restore(writers().sqlite(), &back_up(&between).await).await).await;
}

#[tokio::test]
async fn a_copy_made_under_load_is_of_one_moment() {
    let original = writers().allow("fs_write").start().await;
    let is_copied = std::sync::atomic::AtomicBool::new(false);
    let work = async |caller| {
        for number in (0..).take_while(|_| !is_copied.load(std::sync::atomic::Ordering::Relaxed)) {
            original.output(&original.submit(&format!("{caller}-{number}")).await).await;
        }
    };
    let copy = async {
        original.model.requested(8).await;
        let file = back_up(&original).await;
        is_copied.store(true, std::sync::atomic::Ordering::Relaxed);
        file
    };
    let (_, file) = tokio::join!(join_all((0..4).map(work)), copy);

    let restored = restore(writers().allow("fs_write"), &file).await;
    let is_at_rest = async || {
        let queues = restored.items::<Value>("/v1/queues").await;
        queues.iter().all(|queue| queue["waiting"] == 0 && queue["in_hand"] == 0).then_some(())
    };
    eventually("the queues to empty", is_at_rest).await;
    assert!(restored.model.requests().is_empty(), "a task ran by itself");
    for letter in letters(&restored).await {
        restored.cli(&["dead-letters", "replay", letter.id.as_str()]).await.ok();
    }
    let tasks: Vec<Task> = restored.items("/v1/tasks").await;
    for task in &tasks {
        assert!(restored.output(task).await.starts_with("Wrote"));
    }
    let receipts = restored.verified_export().await.lines();
    let outcomes = receipts.iter().filter(|line| line["payload"]["kind"] == "outcome");
    assert_eq!(outcomes.count(), tasks.len(), "the logs and the ledger disagree");
}
