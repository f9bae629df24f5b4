//! A full disk, a full stream and a burst: new work is refused, and what was accepted finishes.

use std::{
    env,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use bus::{health::Monitor, raw::jetstream};
use chancery_tests::{Gate, Installation, PATIENCE, Response, Signal, call, eventually, run, say};
use futures::future::join_all;
use schemas::{ServiceName, event::Event, task::Task};
use serde_json::json;
use tokio::process::Command;

const IN_NAMESPACE: &str = "CHANCERY_TEST_IN_NAMESPACE";

async fn offer(chancery: &Installation, prompt: &str) -> Response {
    chancery.post("/v1/tasks", json!({"prompt": prompt})).await
}

#[track_caller]
fn assert_refused(response: &Response, status: u16, code: &str, cause: &str) {
    assert!(response.problem(status, code).contains(cause), "{}", response.text);
    assert!(response.header("retry-after").is_some_and(|wait| wait.parse::<u32>().is_ok_and(|seconds| seconds > 0)));
}

/// Waits until a task is accepted, and requires that it completes.
async fn assert_takes_work(chancery: &Installation) {
    let accepted = async || Some(offer(chancery, "Again").await).filter(|response| response.status != 503);
    chancery.output(&eventually("room for a task", accepted).await.parse()).await;
}

async fn count_tasks(chancery: &Installation) -> usize {
    chancery.items::<Task>("/v1/tasks").await.len()
}

/// An installation whose model holds each answer at the gate.
async fn gated(gate: &Gate, toml: &str) -> Installation {
    let gate = gate.clone();
    Installation::builder().script(move |request| say(&request.prompt()).after(&gate)).toml(toml).start().await
}

#[tokio::test]
async fn a_burst_fills_the_queue_and_no_more() {
    let gate = Gate::new();
    let chancery = gated(&gate, "limits = { queued_tasks = 8, concurrent_tasks = 2 }").await;
    let prompts: Vec<_> = (0..40).map(|number| format!("Task {number}")).collect();
    let responses = join_all(prompts.iter().map(|prompt| offer(&chancery, prompt))).await;
    let (accepted, refused): (Vec<_>, Vec<_>) =
        prompts.iter().zip(responses).partition(|(_, reply)| reply.status < 300);
    assert_eq!(accepted.len(), 8);
    refused.iter().for_each(|(_, response)| assert_refused(response, 503, "overloaded", "maximum messages"));

    gate.release();
    for (prompt, response) in accepted {
        assert_eq!(&chancery.output(&response.parse()).await, prompt);
    }
    assert_takes_work(&chancery).await;
    assert_eq!(count_tasks(&chancery).await, 9);
}

#[tokio::test]
async fn too_many_waiting_requests_shut_the_door_for_their_organisation_alone() {
    let gate = Gate::new();
    let chancery = gated(&gate, "limits.waiting_requests = 2").await;
    let (other, wait) =
        (chancery.found("Other").await, || chancery.post("/v1/tasks?wait=60", json!({"prompt": "Wait"})));
    let meanwhile = async {
        gate.reached_by(2).await;
        assert_refused(&offer(&chancery, "More").await, 503, "overloaded", "waiting_requests");
        let chat = json!({"model": "default", "messages": [{"role": "user", "content": "More"}]});
        assert_eq!(chancery.post("/v1/chat/completions", chat).await.status, 503);
        other.submit("Ours").await;
        gate.release();
    };
    let (first, second, ()) = tokio::join!(wait(), wait(), meanwhile);
    assert!([first, second].into_iter().all(|reply| reply.ok()["output"] == "Wait"));
    assert_takes_work(&chancery).await;
    assert_eq!(count_tasks(&chancery).await, 3);
}

#[tokio::test]
async fn past_the_rate_a_task_is_told_when_to_come_back() {
    let chancery = Installation::builder().toml("limits.tasks_per_minute = 1").start().await;
    let first = chancery.submit("One").await;
    let refused = async || Some(offer(&chancery, "More").await).filter(|response| response.status >= 300);
    assert_refused(&eventually("a refusal", refused).await, 429, "rate_limited", "tasks_per_minute");
    assert_eq!(chancery.output(&first).await, "One");
}

#[tokio::test]
async fn a_queue_that_is_full_by_size_refuses_clients_and_http_alike() {
    let gate = Gate::new();
    let chancery = gated(&gate, "limits.queued_megabytes = 1").await;
    let jetstream =
        jetstream::ContextBuilder::new().timeout(PATIENCE).ack_timeout(PATIENCE).build(chancery.nats().await);
    let padded = |id: &str| json!({"id": id, "prompt": "Hello"}).to_string() + &" ".repeat(700_000);
    let publish = async |id| jetstream.publish("tasks.default", padded(id).into()).await.unwrap().await;
    publish("first").await.unwrap();
    let refusal = publish("second").await.unwrap_err();
    assert!(refusal.to_string().contains("maximum bytes"), "{refusal}");
    assert_refused(&offer(&chancery, &"a".repeat(700_000)).await, 503, "overloaded", "maximum bytes");

    gate.reached().await;
    gate.release();
    let listed = async || chancery.items::<Task>("/v1/tasks").await.pop();
    assert_eq!(chancery.output(&eventually("the first task", listed).await).await, "Hello");
    eventually("room in the queue", async || publish("second").await.ok()).await;
}

#[tokio::test]
async fn a_refused_prompt_leaves_no_body_behind_and_an_accepted_one_keeps_its_own() {
    let gate = Gate::new();
    let chancery = gated(&gate, "limits.queued_tasks = 1").await;
    let large = "a".repeat(1 << 20);
    chancery.submit("Small").await;
    for _ in 0..2 {
        assert_refused(&offer(&chancery, &large).await, 503, "overloaded", "maximum messages");
    }
    let jetstream = jetstream::ContextBuilder::new().timeout(PATIENCE).build(chancery.nats_admin().await);
    let stored = jetstream.get_stream("OBJ_BODIES").await.unwrap().cached_info().state.bytes;
    assert!((1..4096).contains(&stored), "{stored} bytes");

    gate.release();
    let accepted = async || Some(offer(&chancery, &large).await).filter(|response| response.status != 503);
    let task = chancery.finished(&eventually("room for a task", accepted).await.parse()).await;
    let log = chancery.bus_as(ServiceName::Gateway).await.read_log(&task.session_id, 0).await.unwrap().entries;
    assert!(matches!(&log[0].events[0], Event::TaskAccepted(accepted) if accepted.prompt == large));
}

#[tokio::test]
async fn a_lowered_limit_drops_no_queued_task() {
    let gate = Gate::new();
    let mut chancery = gated(&gate, "limits.concurrent_tasks = 1").await;
    let mut tasks = Vec::new();
    for prompt in ["One", "Two", "Three"] {
        tasks.push((prompt, chancery.submit(prompt).await));
    }
    chancery.stop_with(Signal::SIGKILL).await;
    chancery.configure("limits.queued_tasks = 1");
    gate.release();
    chancery.start().await;
    for (prompt, task) in tasks {
        assert_eq!(chancery.output(&task).await, prompt);
    }
    assert!(chancery.log().contains("a lower limit waits"));
}

#[tokio::test]
async fn full_logs_refuse_new_tasks_and_the_accepted_resume_with_room() {
    let chancery = Installation::builder().toml("limits.log_megabytes = 1").start().await;
    // A log holds an answer twice, so there is room for one of these and not for two.
    let long = "a".repeat(300_000);
    let reply = say(&long);
    chancery.model.set_script(move |request| if request.prompt() == "Long" { reply.clone() } else { say("Short") });
    let first = chancery.ask("Long").await;
    let waiting = chancery.submit("Long").await;
    let mut accepted = Vec::new();
    let refused = eventually("a refusal", async || {
        let response = offer(&chancery, "More").await;
        accepted.extend((response.status < 300).then(|| response.clone().parse::<Task>()));
        (response.status >= 300).then_some(response)
    });
    assert_refused(&refused.await, 503, "overloaded", "limits.log_megabytes");
    assert!(!chancery.task(&waiting).await.status.has_ended());

    let admin = chancery.options_as("admin-services").connect(&chancery.endpoint().nats.url).await.unwrap();
    let jetstream = jetstream::ContextBuilder::new().timeout(PATIENCE).build(admin);
    let config = jetstream.get_stream("SESSIONS").await.unwrap().cached_info().config.clone();
    jetstream.update_stream(jetstream::stream::Config { max_bytes: -1, ..config }).await.unwrap();
    assert!(chancery.output(&waiting).await == long && chancery.output(&first).await == long);
    for task in &accepted {
        assert_eq!(chancery.output(task).await, "Short");
    }
    assert_takes_work(&chancery).await;

    let log = chancery.bus_as(ServiceName::Gateway).await.read_log(&waiting.session_id, 0).await.unwrap().entries;
    assert!(log.iter().any(|entry| entry.claims && entry.events.is_empty()), "the wait counted as working time");
}

/// Runs the test again where it may mount file systems, which needs no root. True in that run.
async fn in_mount_namespace(test: &str) -> bool {
    if env::var_os(IN_NAMESPACE).is_some() {
        return true;
    }
    // It cannot remove a mount point itself.
    let scratch = tempfile::tempdir().expect("a temporary directory");
    let mut unshare = Command::new("unshare");
    if !nix::unistd::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.arg("--mount").arg(env::current_exe().expect("the test's own path")).args(["--exact", test]);
    let output = run(unshare.env(IN_NAMESPACE, "1").env("TMPDIR", scratch.path()), b"").await;
    assert!(output.stdout.contains("ok. 1 passed"), "{}\n{}", output.stdout, output.stderr);
    false
}

/// Three tasks are waiting for the model on a 64 MiB disk. Each will then write a file, and give a long answer.
async fn on_a_small_disk(gate: &Gate) -> (Installation, Vec<Task>) {
    let held = gate.clone();
    let builder = Installation::builder().sqlite().toml("limits.min_free_disk_megabytes = 24").allow("fs_write");
    let script = builder.script(move |request| match request.tool_results().len() {
        0 => call("fs_write", json!({"path": request.prompt(), "content": "a".repeat(9000)})).after(&held),
        _ => say(&request.prompt().repeat(3000)),
    });
    let mut chancery = script.prepare().await;
    fs::create_dir_all(chancery.data()).expect("the home is writable");
    let mut mount = Command::new("mount");
    run(mount.args(["-t", "tmpfs", "-o", "size=64m,mode=700", "small"]).arg(chancery.data()), b"").await.ok();
    chancery.start().await;
    let tasks = join_all(["one", "two", "three"].map(|prompt| chancery.submit(prompt))).await;
    gate.reached_by(3).await;
    (chancery, tasks)
}

fn fill(file: &Path, bytes: u64) -> io::Result<u64> {
    io::copy(&mut io::repeat(1).take(bytes), &mut File::options().create(true).append(true).open(file)?)
}

async fn assert_each_ran_once(chancery: &Installation, tasks: &[Task]) {
    for (prompt, task) in ["one", "two", "three"].into_iter().zip(tasks) {
        assert!(chancery.output(task).await == prompt.repeat(3000));
        assert_eq!(chancery.read(prompt).len(), 9000);
    }
    assert_eq!(chancery.items::<serde_json::Value>("/v1/effects?status=succeeded").await.len(), tasks.len());
    assert_eq!(count_tasks(chancery).await, tasks.len());
    chancery.verified_export().await;
}

#[tokio::test]
async fn a_nearly_full_disk_is_kept_for_accepted_work() {
    if !in_mount_namespace("overload::a_nearly_full_disk_is_kept_for_accepted_work").await {
        return;
    }
    let gate = Gate::new();
    let (chancery, tasks) = on_a_small_disk(&gate).await;
    fill(&chancery.data().join("filler"), 42 << 20).unwrap();
    assert_refused(&offer(&chancery, "Refused").await, 503, "overloaded", "limits.min_free_disk_megabytes");
    gate.release();
    assert_each_ran_once(&chancery, &tasks).await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_tasks_and_the_accepted_resume_with_room() {
    if !in_mount_namespace("overload::a_full_disk_refuses_new_tasks_and_the_accepted_resume_with_room").await {
        return;
    }
    let gate = Gate::new();
    let (chancery, tasks) = on_a_small_disk(&gate).await;
    let filler = chancery.data().join("filler");
    let fill_up = || assert_eq!(fill(&filler, u64::MAX).unwrap_err().kind(), io::ErrorKind::StorageFull);
    fill_up();
    assert_refused(&offer(&chancery, "Refused").await, 503, "overloaded", "limits.min_free_disk_megabytes");

    gate.release();
    let address = chancery.credentials(ServiceName::Session).bus.address;
    let monitor = eventually("the broker", async || Monitor::connect(&address, &chancery.keyring()).await.ok()).await;
    let failed_write = async || {
        fill_up();
        monitor.fault().await.filter(|fault| fault.contains("no space left"))
    };
    eventually("a stream to hit the end of the disk", failed_write).await;
    for task in &tasks {
        assert!(!chancery.task(task).await.status.has_ended());
    }

    fs::remove_file(&filler).unwrap();
    assert_each_ran_once(&chancery, &tasks).await;
    assert_takes_work(&chancery).await;
}
