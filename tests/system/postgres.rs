//! `chancery up` on PostgreSQL, and what the stores do when that server or one of its clients stops answering.

use std::{fs, pin::pin};

use chancery_tests::{Installation, Output, Postgres, Signal, eventually, run, within, write_own_name};
use futures::{future::join_all, poll};
use kit::{sql, sql::Database};
use schemas::ServiceName;

const NOTES: &str = "CREATE TABLE notes (id BIGINT PRIMARY KEY); INSERT INTO notes VALUES (1)";
const VARIABLE: &str = "CHANCERY_DATABASE_URL";

async fn connect(postgres: &Postgres) -> Database {
    Database::postgres(&postgres.owner_url()).await.unwrap()
}

async fn count_notes(database: &Database) -> usize {
    let read = async || match database.fetch_all(sql!("SELECT * FROM notes WHERE id > $1", 0_i64)).await {
        Ok(rows) => Some(rows.len()),
        Err(problem) => {
            assert!(problem.is_transient(), "{problem}");
            None
        }
    };
    eventually("the store to answer", read).await
}

/// Drives `work` until the server shows a session in this state. To the server, a future that is no longer polled is
/// a paused process.
async fn pause_at(postgres: &Postgres, state: &str, mut work: impl Future + Unpin) {
    let sessions = format!("SELECT count(*) FROM pg_stat_activity WHERE {state}");
    let step = async || {
        assert!(poll!(&mut work).is_pending(), "the work ended before {state}");
        (postgres.query(&sessions).await != "0").then_some(())
    };
    eventually(state, step).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn up_keeps_to_the_stores_that_it_began_with() {
    let mut chancery = Installation::builder().postgres().script(write_own_name).allow("fs_write").start().await;
    let task = chancery.ask("note").await;
    let session = chancery.process("session").await;
    let environment = fs::read(format!("/proc/{}/environ", session.pid)).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains(VARIABLE), "the administrator's login reached a service");
    let others = "SELECT 1 FROM pg_namespace WHERE nspname LIKE 'chancery%' AND has_schema_privilege(oid, 'USAGE')";
    assert_eq!(chancery.store(ServiceName::Session).await.fetch_all(sql!(others)).await.unwrap().len(), 1);
    chancery.stop().await;
    assert!(!chancery.data().join("stores/receipts.sqlite").exists());

    let owner = chancery.postgres().owner_url();
    let up = async |data: &str, url: &str| {
        let mut command = chancery.command(&["up", "--listen", "127.0.0.1:0", "--data", data]);
        let Output { code, stderr, .. } = run(command.env(VARIABLE, url), b"").await;
        assert!(code == Some(1) && !stderr.contains("hunter2"), "{stderr}");
        stderr
    };
    assert!(up("data", "").await.contains("keeps its stores in PostgreSQL"));
    assert!(up("data", &owner.replace("/chancery", "/postgres")).await.contains("that this installation began with"));
    assert!(up("data", &format!("{owner}?password=hunter2")).await.contains("password authentication failed"));
    let (data, stores) = (chancery.data(), chancery.home().join("other/stores"));
    fs::create_dir_all(&stores).unwrap();
    fs::write(stores.join("receipts.sqlite"), "").unwrap();
    fs::create_dir(stores.with_file_name("secrets")).unwrap();
    fs::copy(data.join("secrets/installation.json"), stores.with_file_name("secrets/installation.json")).unwrap();
    assert!(up("other", &owner).await.contains("keeps its stores in SQLite"));

    // On one machine the roots may change freely, and get no mark.
    chancery.configure("[tools]\nroots = ['elsewhere']");
    chancery.start().await;
    assert_eq!(chancery.task(&task).await, task);
    assert!(chancery.verified_export().await.receipts.contains(task.id.as_str()));
    assert_eq!(fs::read_dir(chancery.root()).unwrap().count(), 1);
}

#[tokio::test]
async fn replicas_that_migrate_together_apply_each_step_once() {
    let postgres = Postgres::start().await;
    let steps = [NOTES, "INSERT INTO notes SELECT max(id) + 1 FROM notes"];
    let replicas = join_all((0..8).map(|_| connect(&postgres))).await;
    for outcome in join_all(replicas.iter().map(|replica| replica.migrate(&steps))).await {
        outcome.unwrap();
    }
    assert_eq!(count_notes(&replicas[0]).await, 2);

    // A newer release changes the table under this replica's prepared statement.
    replicas[1].migrate(&[steps[0], steps[1], "ALTER TABLE notes ADD COLUMN title TEXT"]).await.unwrap();
    assert_eq!(count_notes(&replicas[0]).await, 2);
    let refusal = replicas[2].migrate(&steps).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it has format 3, and this release reads up to 2: upgrade it");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_replica_paused_in_a_migration_holds_up_no_other_and_goes_on_afterwards() {
    let postgres = Postgres::start().await;
    let (paused, other) = (connect(&postgres).await, connect(&postgres).await);
    let mut migration = pin!(paused.migrate(&[NOTES]));
    pause_at(&postgres, "pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')", &mut migration).await;
    within("the other migration", other.migrate(&[NOTES])).await.unwrap();
    within("the paused migration", migration).await.unwrap();
    assert_eq!(count_notes(&paused).await, 1);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_replica_paused_while_it_reads_a_large_result_loses_its_lock() {
    let postgres = Postgres::start().await;
    let (paused, other) = (connect(&postgres).await, connect(&postgres).await);
    let mut tx = paused.begin().await.unwrap();
    tx.lock(["chain"]).await.unwrap();
    let mut reading = pin!(tx.fetch_all(sql!("SELECT repeat('x', 100000) FROM generate_series(1, 10000)")));
    pause_at(&postgres, "wait_event = 'ClientWrite'", &mut reading).await;
    eventually("the lock", async || other.begin().await.ok()?.lock(["chain"]).await.ok()).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_store_gives_up_on_a_silent_server_and_finds_it_again() {
    let postgres = Postgres::start().await;
    let database = connect(&postgres).await;
    database.migrate(&[NOTES]).await.unwrap();
    let mut open = join_all((0..6).map(async |_| database.begin().await.unwrap())).await;
    postgres.daemon.signal(Signal::SIGSTOP);
    for outcome in within("a refusal", join_all(open.iter_mut().map(|tx| tx.execute(sql!("SELECT 1"))))).await {
        assert!(outcome.unwrap_err().is_transient());
    }
    drop(open);

    // The old sessions never answer again, as after a fail-over.
    postgres.daemon.process().unwrap().signal(Signal::SIGCONT);
    assert_eq!(count_notes(&database).await, 1);
    postgres.daemon.signal(Signal::SIGCONT);
    postgres.restart().await;
    assert_eq!(count_notes(&database).await, 1);
}
