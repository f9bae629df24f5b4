//! `chancery cluster`: the files that it writes, and real servers started from them.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use bus::raw::{self, jetstream};
use chancery_tests::{Daemon, Host, Installation, NODES, Output, PATIENCE, Signal, eventually, nats_server};
use futures::future::join_all;
use kit::{sql, sql::Database};
use schemas::ServiceName;
use serde_json::Value;

use crate::{
    bus_tls::certificates_for,
    owner::{answer_to, on_host, receipted, reset},
};

const PLAN: &str = "--node a --node b --node c --postgres postgres://db/app";

async fn init(chancery: &Installation, options: &str) -> Output {
    on_host(chancery, &["cluster", "init"].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>()).await
}

/// Every file below `folder`, each of which must be its owner's alone.
fn private_files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        if path.is_dir() {
            files.extend(private_files(&path));
        } else {
            files.insert(path.clone(), fs::read_to_string(path).unwrap());
        }
    }
    files
}

fn read_json(chancery: &Installation, file: &str) -> Value {
    serde_json::from_slice(&fs::read(chancery.data().join(file)).unwrap()).unwrap()
}

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    assert!(output.code != Some(0) && output.stderr.contains(cause), "{output:?}");
    assert!(!output.stderr.contains("hunter2"), "{output:?}");
}

/// Waits until `chancery status` lists exactly this many of `service`, and returns what else it said.
async fn listed(chancery: &Installation, service: &str, count: usize) -> String {
    let probe = async || {
        let status = on_host(chancery, &["status", "--json"]).await;
        let rows: Vec<Value> = serde_json::from_str(&status.stdout).ok()?;
        (rows.iter().filter(|row| row["service"] == service).count() == count).then_some(status.stderr)
    };
    eventually(&format!("{count} of {service} in the status"), probe).await
}

#[tokio::test]
async fn a_second_run_keeps_every_secret_and_writes_what_is_missing() {
    let chancery = Installation::builder().prepare().await;
    let (data, plan) = (chancery.data(), format!("{PLAN} --installed-at /etc/chancery --store-dir /streams"));
    for output in join_all([init(&chancery, &plan), init(&chancery, &plan)]).await {
        output.ok();
    }
    // A server's certificate is signed anew each time.
    let lasting = || {
        let mut files = private_files(&data);
        files.retain(|path, _| path.ends_with("ca.pem") || path.extension().unwrap() != "pem");
        files
    };
    let first = lasting();
    assert!(first.values().all(|text| !text.contains(data.to_str().unwrap())));
    for derived in ["secrets/llm.json", "nats/nats-2.conf", "postgres.sql", "endpoint.json"] {
        fs::remove_file(data.join(derived)).unwrap();
    }
    init(&chancery, "").await.ok();
    assert_eq!(lasting(), first);

    let node = read_json(&chancery, "nats/nats-2.conf");
    assert_eq!(node["jetstream"]["sync_interval"], "always");
    assert_eq!(node["jetstream"]["store_dir"], "/streams/nats-2");
    assert_eq!(node["cluster"]["tls"]["key_file"], "/etc/chancery/tls/nats-2.key");
    let secrets = read_json(&chancery, "secrets/installation.json");
    for (secret, shared_with) in
        [("keyring", None), ("signing_key", Some("secrets/receipts.json")), ("owner_key", Some("endpoint.json"))]
    {
        let holders = first.iter().filter(|(_, text)| text.contains(secrets[secret].as_str().unwrap()));
        let others = holders.map(|(path, _)| path.clone()).filter(|path| !path.ends_with("installation.json"));
        assert_eq!(Vec::from_iter(others), Vec::from_iter(shared_with.map(|file| data.join(file))), "{secret}");
    }

    init(&chancery, "--node x,y,z --postgres postgres://db/app --no-tls").await.ok();
    assert_eq!(read_json(&chancery, "secrets/installation.json"), secrets);
    assert_eq!(read_json(&chancery, "endpoint.json")["nats"]["url"], "nats://x:4222");
    assert_eq!(read_json(&chancery, "nats/nats-2.conf")["tls"], Value::Null);
}

#[tokio::test]
async fn bad_options_and_lost_secrets_are_refused_by_name() {
    let chancery = Installation::builder().prepare().await;
    for (options, cause) in [
        ("", "3 nodes, not 0"),
        ("--node a,b --postgres postgres://db/app", "3 nodes, not 2"),
        ("--node a,b,c", "--postgres"),
        ("--node a,b,c --postgres postgres://boss:hunter2@db/app", "no user or password"),
        ("--node a,b,c --postgres postgres://db/app?password=hunter2", "no user or password"),
        ("--node a,b,c --postgres postgres://db/a';b", "letters, digits"),
        ("--node a,b,c --postgres mysql://db/app", "must be postgres://"),
        (&format!("{PLAN} --gateway gateway:7700"), "--gateway must be"),
        (&format!("{PLAN} --tls-ca ca.pem"), "--tls-cert"),
    ] {
        assert_refused(init(&chancery, options).await, cause);
    }
    assert_refused(chancery.cli(&["cluster", "provision"]).await, "holds no cluster");
    assert!(!chancery.data().exists());

    init(&chancery, PLAN).await.ok();
    assert_refused(chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await, "holds a cluster");
    for lost in ["tls/ca.key", "secrets/installation.json"] {
        fs::remove_file(chancery.data().join(lost)).unwrap();
        let before = private_files(&chancery.data());
        assert_refused(init(&chancery, "").await, &format!("{lost} is missing"));
        assert_eq!(private_files(&chancery.data()), before);
    }
    fs::create_dir(chancery.data().join("stores")).unwrap();
    assert_refused(init(&chancery, PLAN).await, "belongs to `chancery up`");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn several_hosts_provision_new_nodes_at_once_under_the_operators_certificate() {
    let chancery = Installation::builder().prepare().await;
    let (Host { ip, .. }, _reservation) = Host::reserve();
    let [ca, cert, key] = certificates_for(&chancery, &ip.to_string()).await;
    let nodes = [1, 2, 3].map(|number| format!("{ip}:2422{number}:2622{number}")).join(",");
    let own = format!("--tls-ca {ca} --tls-cert {cert} --tls-key {key}");
    init(&chancery, &format!("--node {nodes} --postgres postgres://db/app {own}")).await.ok();
    assert_refused(chancery.cli(&["cluster", "provision", "--wait", "0"]).await, "cannot reach NATS");
    assert_refused(chancery.cli(&["status"]).await, "no node of the cluster answers");

    let nodes = NODES.map(|node| {
        let mut command = Command::new(nats_server());
        command.arg("--config").arg(chancery.data().join(format!("nats/{node}.conf")));
        Daemon::new(node, command, chancery.home())
    });
    nodes.iter().for_each(Daemon::start);
    for output in join_all([(); 4].map(|()| chancery.cli(&["cluster", "provision"]))).await {
        output.ok();
    }

    let login = &read_json(&chancery, "endpoint.json")["nats"];
    let text = |name: &str| login[name].as_str().unwrap().to_owned();
    let options = raw::ConnectOptions::with_user_and_password(text("user"), text("password"));
    let options = options.connection_timeout(PATIENCE).add_root_certificates(text("ca_file").into());
    let client = jetstream::new(options.connect(text("url")).await.unwrap());
    let results = eventually("the results", async || client.get_stream("RESULTS_default").await.ok()).await;
    assert_eq!(results.cached_info().config.num_replicas, 3);
    eventually("a stored task", async || client.publish("tasks.default", "hello".into()).await.ok()?.await.ok()).await;

    nodes[0].stop_with(Signal::SIGKILL).await;
    let missing = listed(&chancery, "nats", 2).await;
    assert!(missing.contains("not answering: nats-1") && missing.contains("session"), "{missing}");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_cluster_keeps_its_stores_apart_and_its_host_can_replace_the_owners_key() {
    let mut cluster = Installation::builder().cluster().await;
    assert_eq!(on_host(&cluster, &["run", "hello"]).await.ok(), "hello\n");
    listed(&cluster, "session", 2).await;

    init(&cluster, "").await.ok();
    cluster.postgres.administer(&fs::read_to_string(cluster.data().join("postgres.sql")).unwrap()).await;
    on_host(&cluster, &["cluster", "provision"]).await.ok();
    let url = cluster.credentials(ServiceName::Session).database_url.unwrap();
    let session = Database::postgres(url.expose()).await.unwrap();
    let refusal = session.execute(sql!("DELETE FROM chancery_identity.api_keys")).await.unwrap_err();
    assert!(refusal.to_string().contains("permission denied"), "{refusal}");
    let [other_authority, ..] = certificates_for(&cluster, "a").await;
    let (untrusting, _) = url.expose().split_once("sslrootcert=").unwrap();
    let refusal = Database::postgres(&format!("{untrusting}sslrootcert={other_authority}")).await.err().unwrap();
    assert!(refusal.to_string().contains("certificate"), "{refusal}");

    let (old, stale) = (cluster.endpoint().token.clone(), cluster.data().join("secrets/identity.json"));
    let stale_credentials = fs::read(&stale).unwrap();
    assert_eq!(answer_to(&cluster, &old).await, 200);
    fs::remove_file(cluster.data().join("endpoint.json")).unwrap();
    let new = reset(&cluster).await;
    fs::write(stale, stale_credentials).unwrap();
    for (identity, gateway) in [("identity-1", "gateway-1"), ("identity-2", "gateway-2")] {
        cluster.member(identity).stop_with(Signal::SIGTERM).await;
        cluster.revive(identity).await;
        cluster.use_gateway(gateway);
        assert_eq!((answer_to(&cluster, &old).await, answer_to(&cluster, &new).await), (401, 200));
    }
    receipted(&cluster, 1).await;
}
