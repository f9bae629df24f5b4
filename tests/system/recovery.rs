//! Signals in the middle of a task, effects in doubt, rival workers and a broker that has lost writes.

use std::{fs, process::Stdio, time::Duration};

use chancery_tests::{
    Event, Gate, Installation, Reply, Signal, add_a_line, call_then_report, eventually, in_order, run, say,
    side_by_side, until, within,
};
use kit::fail_point::Trigger;
use schemas::{
    ServiceName,
    receipts::{Effect, EffectStatus, LEASE},
    service::Instance,
    task::{Task, TaskStatus},
};
use serde_json::json;
use tokio::process::{Child, Command};

const PAUSE: Trigger = Trigger { skip: 0, pause: true };
const TALK: &str = "Just talk";

async fn with_tally() -> Installation {
    Installation::builder().tally().allow("fs_edit").start().await
}

fn named(name: &str) -> impl Fn(&Event) -> bool {
    move |event| event.name == name
}

async fn resolve(chancery: &Installation, effect: &Effect, resolution: &str) {
    chancery.cli(&["effects", "resolve", effect.id.as_str(), resolution]).await.ok();
}

async fn answering(chancery: &Installation) -> Vec<u32> {
    chancery.items::<Instance>("/v1/status").await.iter().map(|instance| instance.pid).collect()
}

async fn second_worker(chancery: &Installation) -> Child {
    let worker = chancery.command(&["serve", "session", "--config", "chancery.toml"]).spawn().expect("it starts");
    let pid = worker.id().expect("it runs");
    eventually("the second worker", async || answering(chancery).await.contains(&pid).then_some(())).await;
    worker
}

/// Two tasks, of which one is inside a model call and the other inside an edit.
struct Busy {
    chancery: Installation,
    talking: Task,
    editing: Task,
    gate: Gate,
    lock: Option<fs::File>,
}

impl Busy {
    async fn start() -> Self {
        let (chancery, gate) = (with_tally().await, Gate::new());
        let reply = Reply::stream().text("Half, ").hold(&gate).text("whole.").finish("stop");
        chancery.model.set_script(move |asked| if asked.prompt() == TALK { reply.clone() } else { add_a_line(asked) });
        let lock = Some(chancery.lock_tally());
        let (talking, editing) = (chancery.submit(TALK).await, chancery.submit("Add a line").await);
        gate.reached().await;
        chancery.effect(EffectStatus::Running).await;
        Self { chancery, talking, editing, gate, lock }
    }

    fn release(&mut self) {
        self.gate.release();
        self.lock = None;
    }

    async fn ends_well(&self) {
        assert_eq!(self.chancery.output(&self.talking).await, "Half, whole.");
        self.chancery.output(&self.editing).await;
        self.chancery.queues_are_empty().await;
        assert_eq!(self.chancery.tally(), 1);
        self.chancery.verified_export().await;
    }
}

async fn survives(signal: Signal, victim: &str) {
    let mut busy = Busy::start().await;
    let chancery = &mut busy.chancery;
    match (victim, signal) {
        ("up", Signal::SIGSTOP) => chancery.supervisor().signal(signal),
        ("up", _) => {
            chancery.stop_with(signal).await;
            chancery.start().await;
        }
        _ => {
            let old = chancery.signal(victim, signal).await;
            until("the old process to end", || !old.is_alive()).await;
            chancery.process(victim).await;
        }
    }
    busy.release();
    if victim == "tools" || (victim, signal) == ("up", Signal::SIGKILL) {
        busy.chancery.reaches(&busy.editing, TaskStatus::NeedsReview).await;
        assert_eq!(busy.chancery.tally(), 0);
        resolve(&busy.chancery, &busy.chancery.effect(EffectStatus::Unknown).await, "retry").await;
    }
    busy.ends_well().await;
}

fn every_process() -> impl Iterator<Item = &'static str> {
    ["nats", "up"].into_iter().chain(ServiceName::NAMES.iter().rev().copied())
}

#[tokio::test]
#[ignore = "make test-full"]
async fn any_process_can_be_killed_inside_a_model_call_and_an_edit() {
    side_by_side(every_process(), async |victim| survives(Signal::SIGKILL, victim).await).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn any_process_can_be_paused_inside_a_model_call_and_an_edit() {
    side_by_side(every_process(), async |victim| survives(Signal::SIGSTOP, victim).await).await;
}

#[tokio::test]
async fn a_service_that_gets_sigterm_finishes_its_work_and_nothing_is_done_again() {
    side_by_side(["session", "llm", "tools"], async |service| {
        let mut busy = Busy::start().await;
        let old = busy.chancery.signal(service, Signal::SIGTERM).await;
        let has_left = async || (!answering(&busy.chancery).await.contains(&old.pid)).then_some(());
        eventually("the service to take no more work", has_left).await;
        assert!(old.is_alive());
        busy.release();
        busy.ends_well().await;
        assert_eq!(busy.chancery.model.requests().len(), 3);
        assert_eq!(busy.chancery.export().await.about(&busy.editing, "admission").len(), 1);
    })
    .await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn an_outage_that_outlasts_a_lease_puts_no_running_call_in_doubt() {
    side_by_side(["nats", "receipts"], async |victim| {
        let mut busy = Busy::start().await;
        let (up, old) = (busy.chancery.supervisor(), busy.chancery.process(victim).await);
        up.signal(Signal::SIGSTOP);
        old.signal(Signal::SIGKILL);
        // The length of the outage is the test's input.
        tokio::time::sleep(LEASE + Duration::from_millis(500)).await;
        up.signal(Signal::SIGCONT);
        busy.chancery.process(victim).await;
        busy.chancery.effect(EffectStatus::Running).await;
        busy.release();
        busy.ends_well().await;
        assert_eq!(busy.chancery.export().await.about(&busy.editing, "doubt").len(), 0);
    })
    .await;
}

#[tokio::test]
async fn an_idempotent_call_runs_again_under_its_own_id_and_leaves_no_draft() {
    let write = call_then_report([("fs_write", json!({"path": "note.txt", "content": "whole"}))]);
    let chancery = Installation::builder().script(write).allow("fs_write").start().await;
    let files = || fs::read_dir(chancery.root()).unwrap().count();
    let before = files();
    chancery.arm("tools.before_rename");
    let task = chancery.submit("Write").await;
    chancery.output(&task).await;

    assert_eq!((chancery.read("note.txt").as_str(), files()), ("whole", before + 1));
    let (effect, export) = (chancery.effect(EffectStatus::Succeeded).await, chancery.verified_export().await);
    let admissions = export.about(&task, "admission");
    let attempts = Vec::from_iter(admissions.iter().map(|receipt| [&receipt["call"], &receipt["attempt"]]));
    assert_eq!(json!(attempts), json!([[effect.id, 1], [effect.id, 2]]));
    assert_eq!((export.about(&task, "decision").len(), export.about(&task, "doubt").len()), (1, 0));
}

#[tokio::test]
async fn a_doubt_outlasts_a_restart_and_after_failed_the_model_decides_what_to_do() {
    let mut chancery = with_tally().await;
    chancery.arm("tools.after_admit");
    let task = chancery.submit("Add a line").await;
    chancery.reaches(&task, TaskStatus::NeedsReview).await;
    chancery.stop_with(Signal::SIGKILL).await;
    chancery.start().await;
    assert_eq!((chancery.task(&task).await.status, chancery.tally()), (TaskStatus::NeedsReview, 0));

    let doubted = chancery.effect(EffectStatus::Unknown).await;
    resolve(&chancery, &doubted, "failed").await;
    chancery.output(&task).await;
    assert_eq!(chancery.tally(), 1);
    assert_eq!(chancery.effect(EffectStatus::Failed).await.id, doubted.id);
    let [receipt] = chancery.verified_export().await.about(&task, "resolution").try_into().unwrap();
    let facts = json!([receipt["call"], receipt["resolution"], receipt["resolver"]]);
    assert_eq!(facts, json!([doubted.id, "failed", "owner"]));
}

#[tokio::test]
async fn a_late_outcome_is_recorded_whatever_a_person_has_said() {
    side_by_side(["nothing", "failed"], async |&said| {
        let chancery = with_tally().await;
        let tools = chancery.process("tools").await;
        // A paused supervisor replaces nothing, so the worker can come back.
        chancery.supervisor().signal(Signal::SIGSTOP);
        chancery.arm_in(ServiceName::Tools, "tools.after_run", PAUSE);
        let task = chancery.submit("Add a line").await;
        until("tools to pause", || tools.is_paused()).await;
        let effect = chancery.effect(EffectStatus::Unknown).await;
        chancery.model.set_script(|_| say("Noted."));
        if said != "nothing" {
            resolve(&chancery, &effect, said).await;
        }
        tools.signal(Signal::SIGCONT);
        assert_eq!(chancery.effect(EffectStatus::Succeeded).await.id, effect.id);

        chancery.output(&task).await;
        let export = chancery.verified_export().await;
        let [outcome] = export.about(&task, "outcome").try_into().unwrap();
        assert_eq!((&outcome["late"], chancery.tally()), (&json!(true), 1));
        assert_eq!(export.about(&task, "resolution").len(), usize::from(said != "nothing"));
    })
    .await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn followers_are_told_to_drop_the_text_of_a_model_call_that_a_crash_interrupted() {
    side_by_side(["llm", "session"], async |victim| {
        let (followed, never) = (Gate::new(), Gate::new());
        let script = in_order([Reply::stream().hold(&followed).text("Wrong").hold(&never), say("Right")]);
        let chancery = Installation::builder().script(script).start().await;
        let run = chancery.command(&["run", "Speak"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        followed.reached().await;
        let listed = async || chancery.items::<Task>("/v1/tasks").await.pop();
        let mut events = chancery.events(&eventually("the task", listed).await.session_id).await;
        followed.release();
        let wrong = events.through(named("delta")).await.pop().unwrap();

        chancery.kill(victim).await;
        let reset = events.through(named("reset")).await.pop().unwrap();
        assert_eq!(reset.data["message_id"], wrong.data["message_id"]);
        assert_eq!(events.through(named("task_ended")).await.pop().unwrap().data["task"]["output"], "Right");
        let shown = within("the command", run.wait_with_output()).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&shown.stdout), "Right\n", "a pipe cannot take text back");
    })
    .await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_slow_model_keeps_its_worker_and_a_paused_worker_is_fenced_off() {
    let (chancery, slow) = (with_tally().await, Gate::new());
    let gate = slow.clone();
    chancery
        .model
        .set_script(move |asked| if asked.index == 0 { add_a_line(asked).after(&gate) } else { add_a_line(asked) });
    let (first, task) = (chancery.process("session").await, chancery.submit("Add a line").await);
    slow.reached().await;
    let _second = second_worker(&chancery).await;
    // The model's slowness is the test's input: it outlasts the broker's wait for an acknowledgement.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(chancery.model.requests().len(), 1);
    chancery.reaches(&task, TaskStatus::Running).await;

    let mut events = chancery.events(&task.session_id).await;
    chancery.supervisor().signal(Signal::SIGSTOP);
    first.signal(Signal::SIGSTOP);
    // The paused worker's reply asks for an edit of its own, and waits in its socket.
    slow.release();
    events.through(named("task_ended")).await;
    first.signal(Signal::SIGCONT);
    // It drains first, so once it has ended it has done all that it ever will.
    first.signal(Signal::SIGTERM);
    until("the first worker to end", || !first.is_alive()).await;

    assert_eq!(chancery.tally(), 1);
    assert_eq!(chancery.verified_export().await.about(&task, "decision").len(), 1);
    let transcript = chancery.get(&format!("/v1/sessions/{}", task.session_id)).await.ok();
    assert_eq!(transcript["messages"].as_array().unwrap().len(), 4, "{transcript:#}");
}

#[tokio::test]
async fn a_log_that_is_behind_its_ledger_needs_review_and_repeats_nothing() {
    let (mut chancery, gate) = (with_tally().await, Gate::new());
    let held = gate.clone();
    chancery.model.set_script(move |request| add_a_line(request).after(&held));
    let task = chancery.submit("Add a line").await;
    gate.reached().await;
    chancery.stop_with(Signal::SIGKILL).await;
    let (streams, earlier) = (chancery.data().join("nats/jetstream"), chancery.home().join("earlier"));
    run(Command::new("cp").arg("-a").arg(&streams).arg(&earlier), b"").await.ok();
    gate.release();
    chancery.start().await;
    chancery.output(&task).await;
    chancery.stop().await;

    // The broker loses all that it acknowledged since the copy.
    fs::remove_dir_all(&streams).unwrap();
    fs::rename(earlier, streams).unwrap();
    chancery.start().await;
    let effect = chancery.effect(EffectStatus::Unknown).await;
    assert!(effect.attempt == 0 && effect.doubt.as_ref().unwrap().contains("log has lost a reply"), "{effect:?}");
    let needs_review = async || (chancery.task(&task).await.status == TaskStatus::NeedsReview).then_some(());
    eventually("the task to need review", needs_review).await;
    resolve(&chancery, &effect, "happened").await;
    chancery.output(&task).await;
    assert_eq!((chancery.tally(), chancery.verified_export().await.about(&task, "admission").len()), (1, 1));
}
