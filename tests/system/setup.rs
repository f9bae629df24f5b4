//! `chancery init`, `chancery secret` and `chancery doctor`, as someone sets up a first model.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use chancery_tests::{Installation, Output, eventually, run, say, status};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

const KEY: &str = "first-key-0123456789";

/// With a session bus of its own, which nothing serves yet, so that no test meets its user's keychain.
async fn unconfigured() -> Installation {
    let mut chancery = Installation::builder().no_config().script(|_| say("Hello")).prepare().await;
    chancery.set_env("DBUS_SESSION_BUS_ADDRESS", &bus_address(&chancery));
    chancery
}

fn bus_address(chancery: &Installation) -> String {
    format!("unix:path={}", chancery.home().join("bus").display())
}

async fn with_input(chancery: &Installation, args: &[&str], input: &str) -> Output {
    run(&mut chancery.command(args), input.as_bytes()).await
}

async fn init(chancery: &Installation, options: &[&str], key: &str) -> Output {
    let usual = ["init", "--provider", "Other", "--base-url", chancery.model.url(), "--model", "scripted"];
    with_input(chancery, &[&usual, options].concat(), key).await
}

async fn key_in_use(chancery: &Installation) -> String {
    assert_eq!(chancery.ask("Hi").await.output.unwrap(), "Hello");
    chancery.model.last_request().headers["authorization"].to_str().unwrap().replace("Bearer ", "")
}

#[tokio::test]
async fn init_saves_only_what_worked_and_up_then_needs_no_options() {
    let mut chancery = unconfigured().await;
    chancery.model.set_script(|_| status(401, json!({"error": {"message": format!("{KEY} is wrong")}})));
    let refused = init(&chancery, &[], KEY).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("nothing was saved"), "{refused:?}");
    assert!(!refused.stderr.contains(KEY) && !chancery.data().join("config.toml").exists());
    assert_eq!(chancery.cli(&["secret", "list", "--json"]).await.json(), json!([]));

    chancery.model.set_script(|_| say("Hello"));
    let said = init(&chancery, &[], &format!("\u{feff}{KEY}\r\n")).await.ok();
    assert_eq!(chancery.model.requests().len(), 2, "one call for each attempt");
    assert!(said.contains("a private file") && said.contains("chancery up"), "{said}");
    assert!(!fs::read_to_string(chancery.data().join("config.toml")).unwrap().contains(KEY));
    let stored = fs::metadata(chancery.data().join("secrets/stored/CHANCERY_MODEL_KEY.json")).unwrap();
    assert_eq!(stored.permissions().mode() & 0o777, 0o600);
    assert!(init(&chancery, &[], KEY).await.stderr.contains("has [models.default] already"));

    chancery.start().await;
    assert_eq!(key_in_use(&chancery).await, KEY);
    let replaced = with_input(&chancery, &["secret", "set", "CHANCERY_MODEL_KEY"], "second\n").await.ok();
    assert!(replaced.contains("Restart"), "{replaced}");
    chancery.restart().await;
    assert_eq!(key_in_use(&chancery).await, "second");
    chancery.set_env("CHANCERY_MODEL_KEY", "exported");
    chancery.restart().await;
    assert_eq!(key_in_use(&chancery).await, "exported");
}

#[tokio::test]
async fn init_adds_to_a_file_and_keeps_what_was_there() {
    let chancery = unconfigured().await;
    let (file, earlier) = (chancery.config_file(), "\u{feff}# Ours\r\n[limits]\r\ntasks_per_minute = 5 # few");
    fs::write(&file, earlier).unwrap();
    let option = ["--config", file.to_str().unwrap()];
    init(&chancery, &option, "").await.ok();
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.starts_with(earlier) && text.contains("scripted") && !text.contains("api_key"), "{text}");

    assert!(chancery.cli(&["init"]).await.stderr.contains("give --provider"));
    assert!(chancery.cli(&["init", "--provider", "acme"]).await.stderr.contains("one of openai, anthropic"));
    let keyless = chancery.cli(&["init", "--provider", "anthropic", "--base-url", chancery.model.url()]).await;
    assert!(keyless.stderr.contains("set ANTHROPIC_API_KEY"), "{keyless:?}");
}

#[tokio::test]
async fn doctor_calls_each_model_and_names_the_one_that_fails() {
    let spare = "[models.spare]\nprovider = 'openai'\nbase_url = '{model}'\nmodel = 'retired'";
    let chancery = Installation::builder().toml(spare).prepare().await;
    chancery.model.set_script(|request| match request.body["model"].as_str() {
        Some("retired") => status(404, json!({"error": {"message": "no such model"}})),
        _ => say("Hello"),
    });
    let doctor = chancery.cli(&["doctor", "--json", "--config", chancery.config_file().to_str().unwrap()]).await;
    let findings: Vec<Value> = serde_json::from_str(&doctor.stdout).unwrap();
    let finding = |check: &str| findings.iter().find(|finding| finding["check"] == check).unwrap();
    assert_eq!((doctor.code, &finding("models.default")["status"]), (Some(1), &json!("ok")));
    assert!(finding("models.spare")["detail"].as_str().unwrap().contains("no such model"), "{findings:#?}");
}

#[tokio::test]
async fn a_secret_is_never_shown_and_a_damaged_one_stops_the_start() {
    let chancery = unconfigured().await;
    for name in ["sk-pasted-0123456789", "../outside", ""] {
        let refused = with_input(&chancery, &["secret", "set", name], KEY).await;
        assert!(refused.stderr.contains("named like a variable") && !refused.stderr.contains("pasted"), "{refused:?}");
    }
    assert!(with_input(&chancery, &["secret", "set", "MY_KEY"], " \n").await.stderr.contains("the key is empty"));
    with_input(&chancery, &["secret", "set", "MY_KEY"], KEY).await.ok();
    assert_eq!(chancery.cli(&["secret", "list"]).await.ok(), "MY_KEY  a private file\n");

    fs::write(chancery.data().join("secrets/stored/MY_KEY.json"), format!("{KEY:?}")).unwrap();
    let up = chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await;
    assert!(up.stderr.contains("chancery secret set MY_KEY") && !up.stderr.contains(KEY), "{up:?}");
    chancery.cli(&["secret", "remove", "MY_KEY"]).await.ok();
    assert!(chancery.cli(&["secret", "remove", "MY_KEY"]).await.stderr.contains("no secret is stored as MY_KEY"));
}

#[tokio::test]
#[ignore = "needs Debian's dbus-daemon and gnome-keyring"]
async fn a_keychain_holds_the_key_in_place_of_the_file() {
    let mut chancery = unconfigured().await;
    let (home, address) = (chancery.home().to_owned(), bus_address(&chancery));
    let start = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", &home).env("XDG_RUNTIME_DIR", &home);
        command.env("DBUS_SESSION_BUS_ADDRESS", &address).stdin(Stdio::piped()).stdout(Stdio::null());
        command.kill_on_drop(true).spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"))
    };
    // With no service folders, so that the bus starts no keychain of its own.
    let policy = r#"<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>"#;
    fs::write(home.join("bus.conf"), format!("<busconfig><listen>{address}</listen>{policy}</busconfig>")).unwrap();
    let _bus = start("dbus-daemon", &["--nofork", "--config-file", home.join("bus.conf").to_str().unwrap()]);
    eventually("the session bus", async || home.join("bus").exists().then_some(())).await;
    let mut keychain = start("gnome-keyring-daemon", &["--foreground", "--unlock", "--components=secrets"]);
    keychain.stdin.take().unwrap().write_all(b"password").await.unwrap();
    eventually("the keychain", async || {
        with_input(&chancery, &["secret", "set", "PROBE"], "x").await.stdout.contains("the keychain").then_some(())
    })
    .await;
    chancery.cli(&["secret", "remove", "PROBE"]).await.ok();

    assert!(init(&chancery, &[], KEY).await.ok().contains("in the keychain"));
    let record = fs::read_to_string(chancery.data().join("secrets/stored/CHANCERY_MODEL_KEY.json")).unwrap();
    assert!(!record.contains(KEY), "{record}");
    chancery.start().await;
    assert_eq!(key_in_use(&chancery).await, KEY);
    assert!(chancery.cli(&["backup", "copy"]).await.stderr.contains("set CHANCERY_BACKUP_PASSPHRASE"));
    chancery.set_env("CHANCERY_BACKUP_PASSPHRASE", "correct horse");
    chancery.cli(&["backup", "copy"]).await.ok();
    let unpacked = run(Command::new("zgrep").args(["-ac", KEY]).arg(home.join("copy")), b"").await;
    assert_eq!(unpacked.stdout, "0\n");
    chancery.stop().await;

    let (mut elsewhere, copy) = (unconfigured().await, home.join("copy"));
    for (passphrase, code) in [("wrong horse", 1), ("correct horse", 0)] {
        elsewhere.set_env("CHANCERY_BACKUP_PASSPHRASE", passphrase);
        assert_eq!(elsewhere.cli(&["restore", copy.to_str().unwrap()]).await.code, Some(code));
    }
    keychain.kill().await.unwrap();
    elsewhere.start().await;
    let asked = chancery.model.requests().len();
    elsewhere.output(&elsewhere.submit("Hi").await).await;
    assert_eq!(chancery.model.requests()[asked].headers["authorization"], format!("Bearer {KEY}"));

    let up = chancery.cli(&["up", "--listen", "127.0.0.1:0"]).await;
    assert!(up.stderr.contains("cannot read CHANCERY_MODEL_KEY from the keychain"), "{up:?}");
}

#[tokio::test]
async fn init_keeps_a_key_for_the_server_that_its_variable_names() {
    let mut chancery = unconfigured().await;
    let url = chancery.model.url().to_owned();
    chancery.set_env("OPENAI_BASE_URL", &url);
    // Were the variable ignored, the call would stop at the same scripted server, which is no proxy.
    chancery.set_env("HTTPS_PROXY", &url);
    with_input(&chancery, &["init", "--provider", "openai"], KEY).await.ok();
    assert_eq!(chancery.model.last_request().headers["authorization"], format!("Bearer {KEY}"));
    assert!(fs::read_to_string(chancery.data().join("config.toml")).unwrap().contains(&url));
}
