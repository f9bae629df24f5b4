//! A small open model, served by llama.cpp, in place of the script.

use std::{
    fs::File,
    net::TcpListener,
    process::{self, Stdio},
    time::Duration,
};

use chancery_tests::{Installation, eventually, project};
use schemas::{
    llm::Spend,
    task::{Task, TaskStatus},
};
use tokio::{process::Command, sync::Mutex};

/// A model this small needs telling that it may call tools.
const PERSONA: &str = "You are a function-calling assistant. When a tool fits, reply with only the tool call. \
                       After a tool response, answer in one sentence.";
/// Reading the prompt alone can take minutes on a busy CPU.
const THINKING_TIME: Duration = Duration::from_secs(900);

/// The model takes every core, and is installed on first use.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

async fn settled(chancery: &Installation, task: &Task) -> Task {
    let waiting = async {
        loop {
            let task: Task = chancery.get(&format!("/v1/tasks/{}?wait=30", task.id)).await.parse();
            if task.status.is_at_rest() {
                return task;
            }
        }
    };
    tokio::time::timeout(THINKING_TIME, waiting).await.expect("the model answers")
}

#[tokio::test]
#[ignore = "slow: run by make test-full"]
async fn a_real_model_writes_a_file_through_chat_completions() {
    write_a_file_through_an_approval("openai").await;
}

#[tokio::test]
#[ignore = "slow: run by make test-full"]
async fn a_real_model_writes_a_file_through_anthropic_messages() {
    write_a_file_through_an_approval("anthropic").await;
}

async fn write_a_file_through_an_approval(provider: &str) {
    let _alone = ONE_AT_A_TIME.lock().await;
    let serve = project().join("tests/local-model/serve");
    assert!(process::Command::new(&serve).arg("--install").status().unwrap().success(), "cannot install the model");

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let seconds = THINKING_TIME.as_secs();
    let model = format!(
        "[models.default]\nprovider = '{provider}'\nbase_url = 'http://{address}/v1'\nmodel = 'smol'\ncontext_tokens = 8192\n\
         first_byte_seconds = {seconds}\nnext_byte_seconds = {seconds}\noptions.max_tokens = 100\n\
         [limits]\nwork_seconds_per_task = {seconds}"
    );
    let mut chancery = Installation::builder().toml(&model).file("SOUL.md", PERSONA).prepare().await;
    let log = File::options().create(true).append(true).open(chancery.log_file()).unwrap();
    let mut server = Command::new(serve);
    let mut server =
        server.arg(address.port().to_string()).stdout(Stdio::null()).stderr(log).kill_on_drop(true).spawn().unwrap();
    eventually("the model to load", async || {
        assert_eq!(server.try_wait().unwrap(), None, "llama-server ended");
        let health = reqwest::Client::builder().no_proxy().build().unwrap().get(format!("http://{address}/health"));
        health.send().await.ok()?.error_for_status().ok()
    })
    .await;
    chancery.start().await;

    let task = chancery.submit("Use fs_write to write the content \"hello\" to the path \"hello.txt\".").await;
    let task = settled(&chancery, &task).await;
    assert_eq!(task.status, TaskStatus::AwaitingApproval, "{task:?}");
    let [approval] = chancery.pending().await;
    assert_eq!(approval.tool, "fs_write");
    assert!(!chancery.root().join("hello.txt").exists());

    chancery.decide(&approval, "once").await;
    eventually("the task to go on", async || (!chancery.task(&task).await.status.needs_person()).then_some(())).await;
    let task = settled(&chancery, &task).await;
    assert_eq!(task.status, TaskStatus::Completed, "{task:?}");
    assert_eq!(chancery.read("hello.txt").trim(), "hello");
    assert!(task.usage.output_tokens > 0 && !task.usage.estimated, "the server's own usage was lost: {task:?}");
    let spend: Spend = chancery.get("/v1/spend").await.parse();
    assert!(spend.total.cached_input_tokens > 0, "the second request did not begin as the first: {spend:?}");
    assert!(chancery.verified_export().await.receipts.contains("fs_write"));
}
