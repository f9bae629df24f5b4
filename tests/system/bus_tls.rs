//! `chancery up` with its bus open to other hosts.

use std::{fs, path::PathBuf};

use bus::raw;
use chancery_tests::{Installation, PATIENCE, project, python, run, within};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

use crate::owner::{answer_to, on_host, reset};

fn ca_file(chancery: &Installation) -> PathBuf {
    let endpoint: Value = serde_json::from_slice(&fs::read(chancery.data().join("endpoint.json")).unwrap()).unwrap();
    endpoint["nats"]["ca_file"].as_str().expect("the login names its authority").into()
}

async fn connect(chancery: &Installation, ca_file: PathBuf) -> Result<raw::Client, raw::ConnectError> {
    let nats = &chancery.endpoint().nats;
    let options = raw::ConnectOptions::with_user_and_password(nats.user.clone(), nats.password.clone());
    options.connection_timeout(PATIENCE).add_root_certificates(ca_file).connect(&nats.url).await
}

async fn assert_serves_a_task(chancery: &Installation, ca_file: PathBuf) {
    let client = connect(chancery, ca_file).await.unwrap();
    let mut results = client.subscribe("results.default.>").await.unwrap();
    client.publish("tasks.default", "over TLS".into()).await.unwrap();
    let result: Value = serde_json::from_slice(&within("a result", results.next()).await.unwrap().payload).unwrap();
    assert_eq!(result["status"], "completed", "{result}");
}

/// Another authority's certificate, and a certificate and key that it has issued for `host`.
pub(crate) async fn certificates_for(chancery: &Installation, host: &str) -> [String; 3] {
    let (folder, nodes) = (chancery.home().join("issuer"), format!("{host}:1:2,b,c"));
    let args = ["--data", folder.to_str().unwrap(), "--node", &nodes, "--postgres", "postgres://db/app"];
    on_host(chancery, &[&["cluster", "init"], &args[..]].concat()).await.ok();
    ["ca.pem", "nats-1.pem", "nats-1.key"].map(|name| folder.join("tls").join(name).display().to_string())
}

#[tokio::test]
async fn an_open_bus_speaks_tls_alone_and_keeps_its_authority() {
    const OPEN: &[&str] = &["--nats-host", "localhost", "--nats-listen", "127.0.0.1"];
    let mut chancery = Installation::builder().prepare().await;
    chancery.start_with(OPEN).await;
    let trusted = chancery.home().join("trusted.pem");
    fs::copy(ca_file(&chancery), &trusted).unwrap();
    let mut example = Command::new(python());
    example.arg(project().join("examples/publish_task.py")).arg(chancery.data().join("endpoint.json")).arg("hello");
    assert_eq!(run(&mut example, b"").await.ok(), "hello\n");

    let nats = &chancery.endpoint().nats;
    let port: u16 = nats.url.strip_prefix("tls://localhost:").unwrap().parse().unwrap();
    let mut plain = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let login = json!({"user": nats.user, "pass": nats.password});
    plain.write_all(format!("CONNECT {login}\r\nPING\r\n").as_bytes()).await.unwrap();
    let mut heard = Vec::new();
    let _closed_or_reset = within("the server to hang up", plain.read_to_end(&mut heard)).await;
    assert!(!String::from_utf8_lossy(&heard).contains("PONG"));
    let [other_authority, ..] = certificates_for(&chancery, "localhost").await;
    assert!(connect(&chancery, other_authority.into()).await.is_err());

    chancery.kill("nats").await;
    assert_eq!(answer_to(&chancery, &reset(&chancery).await).await, 200);
    chancery.stop().await;
    chancery.start_with(OPEN).await;
    assert_serves_a_task(&chancery, trusted).await;
}

#[tokio::test]
async fn the_operators_own_certificate_is_checked_and_then_used() {
    let mut chancery = Installation::builder().prepare().await;
    let [ca, cert, key] = certificates_for(&chancery, "127.0.0.1").await;
    let up = async |host, ca| {
        let listen = ["up", "--listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1", "--nats-host", host];
        chancery.cli(&[&listen[..], &["--tls-ca", ca, "--tls-cert", &cert, "--tls-key", &key]].concat()).await
    };
    for (refusal, cause) in [
        (up("localhost", &ca).await, "cannot serve as the certificate of localhost"),
        (up("127.0.0.1", &key).await, "holds no certificate"),
    ] {
        assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{refusal:?}");
    }

    chancery.start_with(&["--nats-host", "127.0.0.1", "--tls-ca", &ca, "--tls-cert", &cert, "--tls-key", &key]).await;
    assert_eq!(ca_file(&chancery), PathBuf::from(&ca));
    assert_serves_a_task(&chancery, ca.into()).await;
    assert!(!chancery.data().join("tls").exists());
}

#[tokio::test]
async fn the_bus_cannot_leave_loopback_without_tls() {
    let chancery = Installation::builder().prepare().await;
    let refusal = chancery.cli(&["up", "--listen", "127.0.0.1:0", "--nats-listen", "127.0.0.2"]).await;
    assert!(refusal.code == Some(2) && refusal.stderr.contains("--nats-host"), "{refusal:?}");
}
