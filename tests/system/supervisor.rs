//! `chancery up`: starting, refusing to start, replacing children and stopping.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use chancery_tests::{Gate, Installation, Output, Process, Signal, eventually, run, say, until, within};
use futures::future::join;
use schemas::{ServiceName, service::Instance};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

async fn listed(chancery: &Installation) -> Vec<Instance> {
    serde_json::from_value(chancery.cli(&["status", "--json"]).await.json()).expect("status follows the contract")
}

fn everyone() -> impl Iterator<Item = &'static str> {
    ServiceName::NAMES.iter().copied().chain(["nats"])
}

/// Waits until `up` has put another process in the place of `old`.
async fn replacement(chancery: &Installation, service: &str, old: Process) -> Process {
    until(&format!("the old {service} to end"), || !old.is_alive()).await;
    chancery.process(service).await
}

/// Requires a failure that is told in one line, and returns the line.
#[track_caller]
fn refusal(output: Output) -> String {
    assert_eq!((output.code, output.stderr.lines().count()), (Some(1), 1), "{output:#?}");
    output.stderr
}

fn mode(path: &Path) -> u32 {
    path.metadata().expect("the file exists").permissions().mode() & 0o777
}

/// A folder whose `nats-server` runs `script`.
fn folder_with_server(folder: PathBuf, script: &str) -> PathBuf {
    fs::create_dir_all(&folder).expect("the home is writable");
    let file = folder.join("nats-server");
    fs::write(&file, format!("#!/bin/sh\n{script}\n")).expect("the home is writable");
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).expect("the file is ours");
    folder
}

#[tokio::test]
async fn each_service_is_one_process_and_holds_only_its_own_secrets() {
    let keyed = Installation::builder().toml("[models.default]\napi_key_env = 'MY_KEY'");
    let chancery = keyed.env("MY_KEY", "sk-mine").env("OPENAI_API_KEY", "sk-usual").start().await;
    let rows = listed(&chancery).await;
    assert_eq!(rows.len(), everyone().count());
    for service in everyone() {
        let row = rows.iter().find(|row| row.service == service).unwrap();
        let environment = fs::read_to_string(format!("/proc/{}/environ", row.pid)).unwrap();
        assert_eq!(["sk-mine", "sk-usual"].map(|key| environment.contains(key)), [service == "llm"; 2], "{service}");
    }
    for &service in ServiceName::ALL {
        let credentials = chancery.credentials(service);
        assert_eq!(credentials.signing_key.is_some(), service == ServiceName::Receipts);
        assert_eq!(credentials.owner_key_digest.is_some(), service == ServiceName::Identity);
    }
    let data = chancery.data();
    let secrets = fs::read_dir(data.join("secrets")).unwrap().map(|entry| entry.unwrap().path());
    for file in secrets.chain([data.join("endpoint.json"), data.join("nats/server.conf")]) {
        assert_eq!(mode(&file), 0o600, "{file:?}");
    }
    assert_eq!(mode(&data), 0o700);
    let (log, endpoint) = (chancery.log(), chancery.endpoint());
    assert!(!log.contains(&endpoint.token) && !log.contains(&endpoint.nats.password) && !log.contains("sk-mine"));
}

#[tokio::test]
async fn work_resumes_after_any_child_is_killed() {
    let chancery = Installation::builder().start().await;
    for service in everyone() {
        chancery.kill(service).await;
        assert_eq!(chancery.output(&chancery.submit(service).await).await, service);
    }
}

#[tokio::test]
async fn children_that_stop_answering_are_replaced_and_no_others() {
    let chancery = Installation::builder().start().await;
    let bystander = chancery.process("llm").await;
    let paused = [
        ("session", chancery.signal("session", Signal::SIGSTOP).await),
        ("nats", chancery.signal("nats", Signal::SIGSTOP).await),
    ];
    for (service, old) in paused {
        replacement(&chancery, service, old).await;
    }
    assert_eq!(chancery.output(&chancery.submit("again").await).await, "again");
    assert!(bystander.is_alive());
}

#[tokio::test]
async fn a_pause_that_up_shares_is_not_held_against_its_children() {
    let chancery = Installation::builder().start().await;
    let family = chancery.supervisor().family();
    family.iter().for_each(|process| process.signal(Signal::SIGSTOP));
    // The length of the pause is the test's input: it outlasts the silence that `up` tolerates.
    tokio::time::sleep(Duration::from_secs(3)).await;
    family.iter().for_each(|process| process.signal(Signal::SIGCONT));
    assert_eq!(chancery.output(&chancery.submit("awake").await).await, "awake");
    assert!(family.iter().all(|process| process.is_alive()));
}

#[tokio::test]
async fn any_name_will_do_for_the_data_directory() {
    let chancery = Installation::builder().sqlite().prepare().await;
    let data = "my \"data\" \\n $HOME #é";
    let mut up = chancery.command(&["up", "--listen", "127.0.0.1:0", "--data", data]);
    let _up = up.stdout(Stdio::null()).spawn().unwrap();
    let data = chancery.home().join(data);
    until("chancery up", || data.join("endpoint.json").exists()).await;
    assert!(data.join("nats/jetstream").is_dir() && data.join("stores/receipts.sqlite").is_file());
}

#[tokio::test]
async fn a_request_waits_out_a_restart_of_the_gateway() {
    let chancery = Installation::builder().start().await;
    let gateway = chancery.process("gateway").await;
    chancery.supervisor().signal(Signal::SIGSTOP);
    gateway.signal(Signal::SIGKILL);
    until("the gateway to end", || !gateway.is_alive()).await;
    let mut socket = TcpStream::connect(chancery.endpoint().http.trim_start_matches("http://")).await.unwrap();
    socket.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await.unwrap();
    chancery.supervisor().signal(Signal::SIGCONT);
    let mut reply = String::new();
    within("the reply", socket.read_to_string(&mut reply)).await.unwrap();
    assert!(reply.contains(" 200 OK"), "{reply}");
}

#[tokio::test]
async fn status_answers_without_nats_and_lists_only_the_living() {
    let chancery = Installation::builder().start().await;
    let nats = chancery.process("nats").await;
    chancery.supervisor().signal(Signal::SIGSTOP);
    nats.signal(Signal::SIGKILL);
    let without_nats =
        async || Some(listed(&chancery).await).filter(|rows| rows.iter().all(|row| row.service != "nats"));
    assert_eq!(eventually("nats to leave the list", without_nats).await.len(), ServiceName::ALL.len());
}

#[tokio::test]
async fn status_of_a_remote_installation_names_the_same_services() {
    let chancery = Installation::builder().start().await;
    let (endpoint, local) = (chancery.endpoint(), listed(&chancery).await);
    let remote = ["status", "--json", "--data", "elsewhere", "--url", &endpoint.http, "--token", &endpoint.token];
    let has_session = async || {
        let rows: Vec<Instance> = serde_json::from_value(chancery.cli(&remote).await.json()).unwrap();
        rows.into_iter().find(|row| row.service == "session")
    };
    let session = eventually("session to answer the roll call", has_session).await;
    assert!(local.iter().any(|row| (&row.instance, row.pid) == (&session.instance, session.pid)));
}

#[tokio::test]
async fn a_killed_up_takes_its_children_along_and_the_next_one_resumes() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut chancery = Installation::builder().script(move |_| say("done").after(&held)).start().await;
    let (task, token) = (chancery.submit("work").await, chancery.endpoint().token.clone());
    gate.reached().await;
    chancery.signal("tools", Signal::SIGSTOP).await;
    chancery.stop_with(Signal::SIGKILL).await;
    for command in ["status", "tools"] {
        assert!(refusal(chancery.cli(&[command]).await).contains("not running: start it with `chancery up`"));
    }
    gate.release();
    chancery.start().await;
    assert_eq!(chancery.endpoint().token, token);
    assert_eq!(chancery.output(&task).await, "done");
}

#[tokio::test]
async fn stopping_drains_the_front_door_first_and_finishes_the_work_in_hand() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let gate = Gate::new();
        let held = gate.clone();
        let mut chancery = Installation::builder().script(move |_| say("done").after(&held)).start().await;
        let task = chancery.submit("work").await;
        gate.reached().await;
        let (gateway, llm) = (chancery.process("gateway").await, chancery.process("llm").await);
        let answer_late = async {
            until("the gateway to end", || !gateway.is_alive()).await;
            assert!(llm.is_alive());
            gate.release();
        };
        let (exit, ()) = join(chancery.stop_with(signal), answer_late).await;
        assert!(exit.success() && !chancery.data().join("endpoint.json").exists());
        chancery.start().await;
        assert_eq!(chancery.output(&task).await, "done");
        assert_eq!(chancery.model.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_restarted_service_gets_the_configuration_as_it_was_at_the_start() {
    let chancery = Installation::builder().start().await;
    fs::write(chancery.config_file(), "half an edit").unwrap();
    chancery.kill("llm").await;
    assert_eq!(chancery.output(&chancery.submit("same").await).await, "same");
    assert_eq!(chancery.model.requests().len(), 1);
}

#[tokio::test]
async fn a_second_up_is_refused_and_disturbs_nothing() {
    let chancery = Installation::builder().start().await;
    let before = listed(&chancery).await;
    let line = refusal(chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await);
    assert!(line.contains("already running") && line.contains("--data"), "{line}");
    assert_eq!(listed(&chancery).await, before);
    assert!(chancery.data().join("endpoint.json").exists());
}

#[tokio::test]
async fn a_taken_port_is_named_with_the_flag_that_moves_it() {
    let chancery = Installation::builder().prepare().await;
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap();
    let (address, port) = (taken.to_string(), taken.port().to_string());
    for (flag, args) in [
        ("--listen", ["up", "--listen", &address, "--nats-port", "0"]),
        ("--nats-port", ["up", "--listen", "127.0.0.1:0", "--nats-port", &port]),
    ] {
        let line = refusal(chancery.cli(&args).await);
        assert!(line.contains(&format!("{taken} is already in use")) && line.contains(flag), "{line}");
    }
}

#[tokio::test]
async fn a_nats_server_that_will_not_do_is_named_with_the_remedy() {
    let mut chancery = Installation::builder().prepare().await;
    let folder = folder_with_server(chancery.home().join("old"), "echo 'nats-server: v2.10.27'");
    chancery.set_env("CHANCERY_NATS_SERVER", folder.join("nats-server").to_str().unwrap());
    let line = refusal(chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await);
    assert!(line.contains("2.10.27 is too old") && line.contains("install 2.12.0 or later"), "{line}");

    let folder = folder_with_server(chancery.home().join("broken"), "echo 'nats-server: v2.15.1'; exit 3");
    chancery.set_env("CHANCERY_NATS_SERVER", folder.join("nats-server").to_str().unwrap());
    let line = refusal(chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await);
    assert!(line.contains("nats could not start") && line.contains("server.log"), "{line}");
}

#[tokio::test]
async fn an_old_server_on_the_path_does_not_hide_a_suitable_one() {
    let mut chancery = Installation::builder().prepare().await;
    let old = folder_with_server(chancery.home().join("old"), "echo 'nats-server: v2.9.10'");
    let new = folder_with_server(chancery.home().join("new"), "echo 'nats-server: v2.12.0'");
    chancery.set_env("PATH", &format!("{}:{}", old.display(), new.display()));
    assert_eq!(Path::new(chancery.cli(&["fetch-nats"]).await.ok().trim_end()), new.join("nats-server"));
}

#[tokio::test]
async fn a_bad_configuration_is_refused_before_anything_is_created() {
    let chancery = Installation::builder().prepare().await;
    for (toml, cause) in [
        ("[limits]\ntask_per_minute = 5", "line 2: unknown key `task_per_minute`"),
        ("[[rules]]\ntool = 'fs_['\ndecision = 'deny'", "fs_["),
        ("[models.default]\nprovider = 'openai'\nmodel = 'm'", "set `base_url`"),
    ] {
        fs::write(chancery.config_file(), toml).unwrap();
        let line = refusal(chancery.cli(&["up", "--config", "chancery.toml", "--listen", "127.0.0.1:0"]).await);
        assert!(line.contains(cause) && !chancery.data().exists(), "{line}");
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_damaged_installation_is_refused_and_not_started_afresh() {
    let mut chancery = Installation::builder().sqlite().start().await;
    chancery.stop().await;
    let (up, data) = (["up", "--listen", "127.0.0.1:0"], chancery.data());

    fs::write(data.join("stores/receipts.sqlite"), "not a database, though long enough to have a header").unwrap();
    for journal in ["wal", "shm"] {
        let _ = fs::remove_file(data.join(format!("stores/receipts.sqlite-{journal}")));
    }
    let output = chancery.cli(&up).await;
    assert!(output.code == Some(1) && output.stderr.contains("cannot open the store of receipts"), "{output:?}");
    let output = chancery.cli(&[&up[..], &["--no-backup"]].concat()).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("the store of receipts") && output.stderr.contains("receipts could not start"));

    fs::remove_file(data.join("secrets/installation.json")).unwrap();
    assert!(refusal(chancery.cli(&up).await).contains("installation.json is missing"));
    assert!(!data.join("secrets/installation.json").exists() && !data.join("endpoint.json").exists());
}

#[tokio::test]
async fn a_service_started_by_hand_joins_in_but_only_with_its_own_credentials() {
    let chancery = Installation::builder().start().await;
    let line = refusal(chancery.cli(&["serve", "receipts", "--credentials", "data/secrets/llm.json"]).await);
    assert!(line.contains("credentials of llm, not of receipts"), "{line}");

    let replica = chancery.command(&["serve", "llm", "--config", "chancery.toml"]).spawn().unwrap();
    let present = async || {
        let instances: Vec<Instance> = chancery.items("/v1/status").await;
        instances.into_iter().find(|instance| Some(instance.pid) == replica.id())
    };
    assert_eq!(eventually("the replica to answer the roll call", present).await.service, "llm");
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let chancery = Installation::builder().start().await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = chancery.command(&["status"]).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let output = within("status", status.wait_with_output()).await.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[tokio::test]
async fn the_first_run_answers_verifies_and_stops() {
    let chancery = Installation::builder().no_config().prepare().await;
    let template = chancery.command(&[]);
    let mut script = tokio::process::Command::new(chancery_tests::project().join("ops/first-run"));
    script.env_clear().envs(template.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let printed = run(script.arg(chancery_tests::binary()), b"").await.ok();
    assert!(printed.contains("demo") && printed.to_lowercase().contains("verified"), "{printed}");
    assert!(refusal(chancery.cli(&["status"]).await).contains("not running"));
}
