//! Requests that Schemathesis generates from the OpenAPI document, valid and not. `schemathesis.toml` has its settings.

use std::{env, path::PathBuf};

use chancery_tests::{Installation, nats_server, program, project};
use tokio::process::Command;

use crate::http::operations;

const ENCLOSED: &str = "CHANCERY_TEST_ENCLOSED";
/// How many operations the settings leave out.
const LEFT_OUT: usize = 5;

fn beside(name: &str) -> PathBuf {
    project().join("tests/system/openapi").join(name)
}

/// What a command printed. It must succeed, however long it takes.
async fn printed(command: &mut Command) -> String {
    let output = command.kill_on_drop(true).output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
    said
}

/// The first use installs it.
async fn schemathesis() -> PathBuf {
    let mut install = Command::new(project().join("tests/python-env"));
    install.arg("schemathesis").arg(beside("requirements.txt"));
    PathBuf::from(printed(&mut install).await.trim_end()).join("schemathesis")
}

/// A generated request can name any host, so the test runs again in a network that has only loopback.
async fn run_enclosed(test: &str) {
    nats_server();
    let mut again = Command::new(program("unshare", "util-linux"));
    again.args(["--map-current-user", "--keep-caps", "--net", "sh", "-c", r#""$0" link set lo up && exec "$@""#]);
    again.arg(program("ip", "iproute2")).arg(env::current_exe().unwrap());
    let said = printed(again.args(["--ignored", "--exact", test]).env(ENCLOSED, "1")).await;
    assert!(said.contains("1 passed; 0 failed"), "{said}");
}

#[tokio::test]
#[ignore = "make test-full"]
async fn every_generated_request_is_answered_as_the_document_says() {
    let schemathesis = schemathesis().await;
    if env::var_os(ENCLOSED).is_none() {
        return run_enclosed("openapi::generated::every_generated_request_is_answered_as_the_document_says").await;
    }
    let chancery = Installation::builder().no_config().sqlite().start().await;
    let mut run = Command::new(schemathesis);
    run.env_clear().current_dir(chancery.home()).arg("--config-file").arg(beside("schemathesis.toml"));
    run.args(["run", "--no-color", &format!("{}/openapi.json", chancery.endpoint().http)]);
    let said = printed(run.args(["--header", &format!("Authorization: Bearer {}", chancery.key())])).await;

    let all = operations(&chancery.get("/openapi.json").await.ok()).len();
    assert!(said.contains(&format!("Tested: {}\n", all - LEFT_OUT)), "{said}");
    // A run that had lost its key would have passed on refusals alone.
    assert_eq!(chancery.get("/v1/me").await.ok()["actor"], "owner");
}
