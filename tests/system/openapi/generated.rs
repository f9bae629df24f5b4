//! Requests that Schemathesis generates from the OpenAPI document, valid and not. `schemathesis.toml` has its settings.

use std::path::PathBuf;

use chancery_tests::{Installation, is_enclosed, project};
use tokio::process::Command;

use crate::http::operations;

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

#[tokio::test]
#[ignore = "make test-full"]
async fn every_generated_request_is_answered_as_the_document_says() {
    let schemathesis = schemathesis().await;
    // A generated request can name any host.
    if !is_enclosed("openapi::generated::every_generated_request_is_answered_as_the_document_says").await {
        return;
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
