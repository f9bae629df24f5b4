//! The protocols' own suites. A case may fail only if the manual says why it does not apply.

use std::{collections::BTreeSet, path::PathBuf};

use axum::{Router, body::Body, extract::Request, response::Response};
use chancery_tests::{
    Installation, ModelRequest, Reply, call, http_client, installed, npm_program, project, python, repository_at, say,
};
use futures::StreamExt as _;
use serde_json::{Value, json};
use tokio::{net::TcpListener, process::Command};

use super::{export::EVERYTHING, installation, servers::with_notes};

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

pub(super) fn node() -> PathBuf {
    installed("node", "nodejs=22")
}

fn suite() -> Command {
    let mut suite = Command::new(node());
    suite.arg(npm_program("conformance", "@modelcontextprotocol/conformance@0.2.0-alpha.12"));
    suite
}

/// The suite listens on every interface, so the test runs again in a network of its own. Returns whether this is that run.
async fn is_enclosed(test: &str) -> bool {
    let _ = (suite(), python());
    chancery_tests::is_enclosed(&format!("interop::conformance::{test}")).await
}

/// The names in code type in the first column of the table under a heading.
fn excused(manual: &str, heading: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(project().join("docs").join(manual)).unwrap();
    let rows = text.split_once(heading).unwrap().1.lines().take_while(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split('|').nth(1))
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(String::from)
        .collect()
}

/// Passes requests on with the key, which no suite sends. `edit` may change a JSON body.
fn proxy(listener: TcpListener, chancery: &Installation, edit: fn(&mut Value)) {
    let (origin, key) = (chancery.endpoint().http.clone(), chancery.key().to_owned());
    let pass_on = async move |request: Request| {
        let (mut parts, body) = request.into_parts();
        let mut body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        if let Ok(mut json) = serde_json::from_slice(&body) {
            edit(&mut json);
            body = json.to_string().into();
        }
        parts.headers.remove("content-length");
        let request = http_client().request(parts.method, format!("{origin}{}", parts.uri)).headers(parts.headers);
        Response::from(request.bearer_auth(&key).body(body).send().await.unwrap()).map(Body::new)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(pass_on)).into_future());
}

/// Runs the scenarios that a revision requires of one side, and returns those that failed.
async fn failures(chancery: &Installation, side: &str, revision: &str, more: &[&str]) -> BTreeSet<String> {
    let list = npm_program("conformance", "@modelcontextprotocol/conformance@0.2.0-alpha.12").canonicalize().unwrap();
    let list = std::fs::read_to_string(list.with_file_name(format!("../requirements/{revision}.yaml"))).unwrap();
    let lines = list.split_once(&format!("\n{side}:\n")).unwrap().1.lines().take_while(|line| !line.ends_with(':'));
    let required: Vec<_> = lines.filter_map(|line| line.trim().strip_prefix("- ")).collect();
    assert!(required.len() > 15, "{required:?}");
    let run = async |scenario: &str| {
        let mut suite = suite();
        suite.args([side, "--scenario", scenario, "--spec-version", revision, "--timeout", "120000"]).args(more);
        suite
            .current_dir(chancery.home())
            .env("CHANCERY_URL", &chancery.endpoint().http)
            .env("CHANCERY_TOKEN", chancery.key());
        let output = suite.output().await.unwrap();
        let said = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
        (!output.status.success()).then(|| {
            println!("==== {revision} {scenario}\n{said}");
            scenario.to_owned()
        })
    };
    // A server of the older revision can ask about only one call at a time.
    futures::stream::iter(required)
        .map(run)
        .buffer_unordered(if side == "server" { 1 } else { 4 })
        .filter_map(std::future::ready)
        .collect()
        .await
}

#[tokio::test]
#[ignore = "installs Node 22 and the suite, and takes minutes"]
async fn mcp_as_a_client() {
    if is_enclosed("mcp_as_a_client").await {
        let (chancery, mut failed) = (installation().sqlite().allow("mcp:*").start().await, BTreeSet::new());
        let command =
            format!("{} {}", python().display(), project().join("tests/interop/conformance_client.py").display());
        for revision in REVISIONS {
            failed.extend(failures(&chancery, "client", revision, &["--command", &command]).await);
        }
        assert_eq!(failed, excused("mcp.md", "### Client cases"));
    }
}

#[tokio::test]
#[ignore = "installs Node 22 and the suite, and takes minutes"]
async fn mcp_as_a_server() {
    if is_enclosed("mcp_as_a_server").await {
        let chancery =
            with_notes(installation().sqlite().allow("mcp:*").toml("[mcp_export]\ntools = ['mcp:notes:test_*']"), "")
                .await;
        let (listener, mut failed) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), BTreeSet::new());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        proxy(listener, &chancery, |_| {});
        for revision in REVISIONS {
            failed.extend(failures(&chancery, "server", revision, &["--url", &url]).await);
        }
        assert_eq!(failed, excused("mcp.md", "### Server cases"));
    }
}

/// The kit says what the agent should do by the start of a message's id.
fn act_for_kit(request: &ModelRequest) -> Reply {
    let (prompt, results) = (request.prompt(), request.tool_results());
    let is = |prefix: &str| results.last().unwrap_or(&prompt).contains(prefix);
    match () {
        () if is("tck-input-required") || is("test-resubscribe") => call("ask_user", json!({"question": "What next?"})),
        () if is("artifact-file-url") => call("send_file", json!({"path": "large/output.txt"})),
        () if is("artifact-file") => call("send_file", json!({"path": "output.txt"})),
        () if is("tck-artifact-data") => say(r#"{"key": "value", "count": 42}"#),
        () if is("tck-artifact-text") => say("Generated text content"),
        () => say("Hello from TCK"),
    }
}

#[tokio::test]
#[ignore = "clones the kit"]
async fn a2a_as_a_server() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let builder = installation()
        .script(act_for_kit)
        .file("output.txt", "Made")
        .file("large/output.txt", vec![b'a'; 5 << 20])
        .toml(crate::gateways::CONSOLE)
        .toml(EVERYTHING);
    let chancery = builder.toml(&format!("[http]\npublic_url = '{url}'")).start().await;
    proxy(listener, &chancery, |body| {
        if let Some((id, text)) =
            body.pointer("/params/message/messageId").cloned().zip(body.pointer_mut("/params/message/parts/0/text"))
        {
            *text = id;
        }
    });
    let mut kit = Command::new(python());
    kit.args([
        "-m",
        "pytest",
        "tests/compatibility",
        "--transport=jsonrpc",
        "-m",
        "must",
        "-q",
        "-rfEp",
        "--tb=short",
        "-p",
        "no:cacheprovider",
    ]);
    let output = kit
        .arg(format!("--sut-host={url}"))
        .current_dir(repository_at("a2aproject/a2a-tck", Some("1.0-dev")))
        .output()
        .await
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    let named = |verdicts: &[&str]| {
        let lines = said.lines().filter(|line| verdicts.iter().any(|verdict| line.starts_with(verdict)));
        BTreeSet::from_iter(lines.filter_map(|line| Some(line.split(' ').nth(1)?.rsplit("::").next()?.to_owned())))
    };
    assert_eq!(named(&["FAILED tests", "ERROR tests"]), excused("peers.md", "### Cases that do not apply"), "{said}");
    assert!(named(&["PASSED "]).len() > 40, "{said}{}", String::from_utf8_lossy(&output.stderr));
}
