//! Two replicas of each service, on three NATS nodes and PostgreSQL. Every test begins with all replicas starting at
//! once on an empty database.

use std::{collections::BTreeSet, fs};

use chancery_tests::{Cluster, Daemon, Gate, Installation, NODES, Signal, eventually, until, write_own_name};
use futures::future::join_all;
use kit::{
    sql,
    sql::{Database, Transaction},
};
use schemas::{Code, ServiceName};

async fn writers() -> Cluster {
    Installation::builder().script(write_own_name).allow("fs_write").cluster().await
}

async fn write_many(cluster: &Cluster, label: &str, count: usize) {
    join_all((0..count).map(async |number| cluster.write(&format!("{label}-{number}"), number).await)).await;
}

/// Tasks are under way when `fault` strikes, and more arrive after it.
async fn work_through(cluster: &Cluster, label: &str, fault: impl Future<Output = ()>) {
    let (gate, held) = (Gate::new(), format!("{label}-held"));
    let script_gate = gate.clone();
    cluster.model.set_script(move |request| write_own_name(request).after(&script_gate));
    let strike = async {
        gate.reached_by(4).await;
        fault.await;
        gate.release();
        write_many(cluster, label, 4).await;
    };
    tokio::join!(write_many(cluster, &held, 4), strike);
}

async fn hold_chains(cluster: &Cluster) -> Transaction {
    let mut tx = cluster.store(ServiceName::Receipts).await.begin().await.unwrap();
    tx.lock(["receipts/default"]).await.unwrap();
    tx
}

/// Keeps the transaction busy, and so alive, until this many others wait for its lock.
async fn wanted_by(mut tx: Transaction, others: usize) -> Transaction {
    let queue =
        sql!("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pg_backend_pid() = ANY(pg_blocking_pids(pid))");
    let is_long = async || (tx.fetch_all(queue.clone()).await.unwrap().len() >= others).then_some(());
    eventually("replicas to queue for the lock", is_long).await;
    tx
}

/// The receipts verify, and record one success for each file in the root.
async fn assert_one_receipt_a_file(cluster: &Cluster) {
    let files = fs::read_dir(cluster.root()).unwrap().flatten();
    let files = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.')).count();
    let lines = cluster.verified_export().await.lines();
    let outcomes = lines.iter().map(|line| &line["payload"]).filter(|payload| payload["kind"] == "outcome");
    let calls: BTreeSet<_> = outcomes.map(|payload| payload["call"].as_str().unwrap()).collect();
    assert_eq!(calls.len(), files);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn two_receipts_replicas_write_one_chain() {
    let cluster = writers().await;
    // A replica has one writer, so two in the queue are both replicas, about to extend the same heads.
    let trap = hold_chains(&cluster).await;
    let race = async { wanted_by(trap, 2).await.commit().await.unwrap() };
    tokio::join!(race, write_many(&cluster, "file", 40));
    assert_one_receipt_a_file(&cluster).await;
    // The table's keys would turn a fork into a failed transaction. The lock keeps it from coming to that.
    assert!(!cluster.postgres.daemon.log().contains("duplicate key"));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn each_role_reaches_its_own_schema_alone_and_only_over_tls() {
    let cluster = writers().await;
    let stored = ServiceName::ALL.iter().filter(|&&service| service != ServiceName::Gateway);
    for &service in stored {
        let store = cluster.store(service).await;
        let open = "SELECT nspname::text AS name FROM pg_namespace
                    WHERE nspname LIKE 'chancery%' AND has_schema_privilege(oid, 'USAGE, CREATE')";
        let open: Vec<_> = store.fetch_all(sql!(open)).await.unwrap().iter().map(|row| row.text("name")).collect();
        assert_eq!(open, [Ok(format!("chancery_{service}"))]);

        let read = store.fetch_all(sql!("SELECT line FROM chancery_receipts.receipts")).await.map(|rows| rows.len());
        match read {
            Ok(count) => assert!(service == ServiceName::Receipts && count > 0),
            Err(refusal) => assert!(service != ServiceName::Receipts && refusal.code == Code::Internal, "{refusal}"),
        }
    }
    assert!(cluster.postgres.daemon.log().contains("permission denied for schema chancery_receipts"));

    let url = cluster.credentials(ServiceName::Llm).database_url.unwrap();
    let (plain, options) = url.expose().split_once('?').unwrap();
    assert!(options.contains("sslmode=verify-full"));
    let refusal = Database::postgres(&format!("{plain}?sslmode=verify-full")).await.err().unwrap();
    assert!(format!("{refusal:#}").contains("certificate"), "{refusal:#}");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_paused_replica_loses_the_lock_on_the_chains() {
    let cluster = writers().await;
    cluster.member("receipts-2").kill().await;
    let paused = cluster.member("receipts-1");
    // The replica is paused while it queues for the lock, which it is then given.
    let trap = hold_chains(&cluster).await;
    let spring = async {
        let tx = wanted_by(trap, 1).await;
        paused.signal(Signal::SIGSTOP);
        until("the pause", || paused.process().unwrap().is_paused()).await;
        tx.commit().await.unwrap();
        cluster.revive("receipts-2").await;
    };
    tokio::join!(cluster.write("during", 0), spring);
    let log = cluster.postgres.daemon.log();
    assert!(log.contains("idle-in-transaction timeout"), "{log}");

    paused.signal(Signal::SIGCONT);
    cluster.member("receipts-2").kill().await;
    write_many(&cluster, "after", 2).await;
    assert_one_receipt_a_file(&cluster).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn work_goes_on_without_any_one_replica() {
    let cluster = writers().await;
    for service in ServiceName::ALL {
        let [killed, paused] = [1, 2].map(|number| cluster.member(&format!("{service}-{number}")));
        work_through(&cluster, &killed.name, killed.kill()).await;
        cluster.revive(&killed.name).await;
        work_through(&cluster, &paused.name, async { paused.signal(Signal::SIGSTOP) }).await;
        paused.signal(Signal::SIGCONT);
    }
    assert_one_receipt_a_file(&cluster).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn work_goes_on_without_any_one_node_and_after_a_restart_of_the_database() {
    let cluster = writers().await;
    for node in NODES.map(|name| cluster.member(name)) {
        work_through(&cluster, &format!("kill-{}", node.name), node.kill()).await;
        cluster.revive(&node.name).await;
        work_through(&cluster, &format!("pause-{}", node.name), async { node.signal(Signal::SIGSTOP) }).await;
        node.signal(Signal::SIGCONT);
    }
    work_through(&cluster, "postgres", cluster.postgres.restart()).await;
    assert_one_receipt_a_file(&cluster).await;
    assert!(cluster.members().all(|member| member.exit().is_none()));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_tools_replica_on_another_volume_is_refused_until_the_operator_says_that_it_is_the_new_one() {
    let cluster = writers().await;
    cluster.write("on-the-old", 0).await;
    let replicas = ["tools-1", "tools-2"].map(|name| cluster.member(name));
    join_all(replicas.map(Daemon::kill)).await;
    fs::rename(cluster.root(), cluster.home().join("unmounted")).unwrap();

    let refusal = cluster.cli(&["serve", "tools", "--config", "chancery.toml"]).await;
    assert_eq!(refusal.code, Some(1));
    assert!(refusal.stderr.contains("are not the volume that this cluster's `tools` replicas share"), "{refusal:?}");
    let remedy = refusal.stderr.split('`').find(|quoted| quoted.starts_with("replaces_volume")).unwrap();

    cluster.configure(&format!("[tools]\n{remedy}\n[[rules]]\ntool = 'fs_write'\ndecision = 'allow'"));
    join_all(replicas.map(|replica| cluster.revive(&replica.name))).await;
    cluster.write("on-the-new", 0).await;

    cluster.configure(&format!("[tools]\n{remedy}\nroots = ['unmounted']"));
    assert_eq!(cluster.cli(&["serve", "tools", "--config", "chancery.toml"]).await.code, Some(1));
}
