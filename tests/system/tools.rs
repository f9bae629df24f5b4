//! The `tools` service: in whole turns, and against the real ledger through crashes and pauses.

use std::fs;

use bus::Bus;
use chancery_tests::{Installation, PATIENCE, Signal, call_then_report, eventually, until};
use schemas::{
    ActorId, CallId, Context, Endpoint, MessageId, OrgId, ServiceName, SessionId, TaskId,
    call::{LogPosition, Tier, ToolCall, ToolOutput},
    outside::OfferTools,
    perimeter::Outlet,
    permissions::{Decide, Verdict},
    receipts::{Decision, Effect, EffectStatus, RecordDecision},
    subject,
    task::Surface,
    tools::{CancelCalls, Execute, Execution, GetCatalogue, GetInstructions, Instructions, ToolSpec},
};
use serde_json::{Value, json};

/// Plays `session` and `permissions`, so that a test chooses each request.
struct Caller {
    session: Bus,
    permissions: Bus,
    context: Context,
}

impl Caller {
    async fn of(chancery: &Installation) -> Self {
        let session = chancery.bus_as(ServiceName::Session).await;
        let permissions = chancery.bus_as(ServiceName::Permissions).await;
        Self { session, permissions, context: Context::new(OrgId::default(), ActorId::owner()) }
    }

    async fn ask<E: Endpoint>(&self, request: &E) -> E::Reply {
        self.session.call(&self.context, request, PATIENCE).await.expect("tools answers")
    }

    async fn allowed(&self, tool: &str, arguments: Value) -> ToolCall {
        let (call, catalogue) = (new_call(tool, arguments), self.ask(&GetCatalogue {}).await);
        let spec = catalogue.find(tool).expect("the tool is offered");
        let allow = RecordDecision {
            call: call.clone(),
            fingerprint: spec.fingerprint(&call.arguments, &self.context.org, &catalogue.directory),
            tier: spec.tier,
            decision: Decision::Allow,
            basis: "rule:1".into(),
            approvers: Vec::new(),
            epoch: None,
            label: None,
        };
        self.permissions.call(&self.context, &allow, PATIENCE).await.expect("receipts answers");
        call
    }

    async fn execute(&self, call: &ToolCall) -> Execution {
        self.ask(&Execute { call: call.clone() }).await
    }

    async fn output(&self, call: &ToolCall) -> ToolOutput {
        match self.execute(call).await {
            Execution::Finished { output } => output,
            other => panic!("{call:?} did not finish: {other:?}"),
        }
    }
}

fn new_call(tool: &str, arguments: Value) -> ToolCall {
    ToolCall {
        remit: None,
        id: CallId::generate(),
        session_id: SessionId::generate(),
        task_id: TaskId::generate(),
        position: LogPosition { reply: 1, message_id: MessageId::generate() },
        tool: tool.into(),
        arguments,
        surface: Surface::Http,
        agent: "default".into(),
        mandate: None,
        exposure: Default::default(),
    }
}

/// An edit that leaves one `x` in `tally` each time that it runs.
fn add_mark() -> Value {
    json!({"path": "tally", "old": "$", "new": "x$"})
}

async fn with_tally() -> (Installation, Caller) {
    let chancery = Installation::builder().file("tally", "$").start().await;
    let caller = Caller::of(&chancery).await;
    (chancery, caller)
}

/// Keeps an edit of `tally` running until the result is dropped.
fn lock_tally(chancery: &Installation) -> fs::File {
    let file = fs::File::open(chancery.root().join("tally")).expect("the tally exists");
    file.lock().expect("the tally can be locked");
    file
}

async fn reaches(chancery: &Installation, call: &ToolCall, status: EffectStatus) {
    let probe = async || {
        let effects: Vec<Effect> = chancery.items(&format!("/v1/effects?status={status}")).await;
        effects.iter().any(|effect| effect.id == call.id).then_some(())
    };
    eventually(&format!("the call to be {status}"), probe).await;
}

#[tokio::test]
async fn leave_covers_one_run_of_one_call() {
    let (chancery, caller) = with_tally().await;
    let allowed = caller.allowed("fs_edit", add_mark()).await;
    let altered = ToolCall { arguments: json!({"path": "tally", "old": "$", "new": "y$"}), ..allowed.clone() };
    for call in [new_call("fs_edit", add_mark()), new_call("fs_read", json!({"path": "tally"})), altered] {
        let output = caller.output(&call).await;
        assert!(output.is_error && output.text.contains("did not run"), "{output:?}");
    }
    for output in futures::future::join_all((0..8).map(|_| caller.output(&allowed))).await {
        assert_eq!(output, ToolOutput::report("Edited tally in 1 place."));
    }
    assert_eq!(chancery.read("tally"), "x$");
    chancery.verified_export().await;
}

#[tokio::test]
async fn a_crash_never_repeats_an_edit() {
    let (chancery, caller) = with_tally().await;
    for (point, in_doubt, tally) in [
        ("tools.before_admit", false, "x$"),
        ("tools.after_admit", true, "x$"),
        ("tools.after_run", true, "xx$"),
        ("tools.after_outcome", false, "xxx$"),
    ] {
        let call = caller.allowed("fs_edit", add_mark()).await;
        chancery.arm(point);
        let execution = caller.execute(&call).await;
        chancery.fired(point).await;
        assert_eq!((execution == Execution::InDoubt, chancery.read("tally").as_str()), (in_doubt, tally), "{point}");
    }
    chancery.verified_export().await;
}

#[tokio::test]
async fn an_interrupted_write_finishes_by_itself() {
    let (chancery, caller) = with_tally().await;
    for point in ["tools.after_admit", "tools.after_run"] {
        let call = caller.allowed("fs_write", json!({"path": "note", "content": point})).await;
        chancery.arm(point);
        assert!(!caller.output(&call).await.is_error);
        chancery.fired(point).await;
        assert_eq!(chancery.read("note"), point);
    }
}

#[tokio::test]
async fn a_call_outlives_its_caller_and_a_restart_of_receipts() {
    let (chancery, caller) = with_tally().await;
    let (lock, call) = (lock_tally(&chancery), caller.allowed("fs_edit", add_mark()).await);
    tokio::select! {
        execution = caller.execute(&call) => panic!("the edit ignored the lock: {execution:?}"),
        () = reaches(&chancery, &call, EffectStatus::Running) => {}
    }
    chancery.signal("receipts", Signal::SIGKILL).await;
    drop(lock);
    until("the edit", || chancery.read("tally") == "x$").await;
    reaches(&chancery, &call, EffectStatus::Succeeded).await;
    assert!(!caller.output(&call).await.is_error);
    assert_eq!(chancery.read("tally"), "x$");
}

#[tokio::test]
async fn an_edit_in_a_paused_process_is_left_to_a_person() {
    let (chancery, caller) = with_tally().await;
    let (_lock, call) = (lock_tally(&chancery), caller.allowed("fs_edit", add_mark()).await);
    let pause = async {
        reaches(&chancery, &call, EffectStatus::Running).await;
        chancery.signal("tools", Signal::SIGSTOP).await
    };
    assert_eq!(tokio::join!(caller.execute(&call), pause).0, Execution::InDoubt);
    reaches(&chancery, &call, EffectStatus::Unknown).await;
}

#[tokio::test]
async fn a_cancel_stops_a_running_call() {
    let (chancery, caller) = with_tally().await;
    let (_lock, call) = (lock_tally(&chancery), caller.allowed("fs_edit", add_mark()).await);
    let cancel = async {
        reaches(&chancery, &call, EffectStatus::Running).await;
        caller.session.announce(subject::CANCEL_CALLS, &CancelCalls { calls: vec![call.id.clone()] }).await;
    };
    let (output, ()) = tokio::join!(caller.output(&call), cancel);
    assert!(output.is_error && output.text.contains("was cancelled"), "{output:?}");
    assert_eq!(chancery.read("tally"), "$");
}

#[tokio::test]
async fn a_call_keeps_its_lease_until_it_times_out() {
    let chancery = Installation::builder().toml("[tools]\ntimeout_seconds = 5").file("tally", "$").start().await;
    let (caller, _lock) = (Caller::of(&chancery).await, lock_tally(&chancery));
    let call = caller.allowed("fs_edit", add_mark()).await;
    // The second request would learn of a lapse as a doubt.
    let (first, second) = tokio::join!(caller.output(&call), caller.output(&call));
    assert!(first == second && first.text.contains("timed out after 5s"), "{first:?} {second:?}");
}

#[tokio::test]
async fn another_organisation_has_none_of_the_hosts_files() {
    let chancery = Installation::builder().file("SOUL.md", "Ours.").start().await;
    let stranger = Caller { context: Context::new(OrgId::generate(), ActorId::owner()), ..Caller::of(&chancery).await };
    assert_eq!(stranger.ask(&GetInstructions {}).await, Instructions::default());
    let output = stranger.output(&new_call("fs_read", json!({"path": "SOUL.md"}))).await;
    assert!(output.is_error && !output.text.contains("Ours"), "{output:?}");
}

#[tokio::test]
async fn the_model_reads_each_result_and_each_mistake() {
    let calls = [
        ("fs_read", json!({"path": "notes/a.txt"})),
        ("fs_glob", json!({"pattern": "**/a.*"})),
        ("fs_read", json!({"path": "big"})),
        ("fs_read", json!({"file": "notes/a.txt"})),
        ("fs_write", json!({"path": "../escape", "content": ""})),
        ("fs_delete", json!({})),
    ];
    let expected =
        ["héllo\nthere", "notes/a.txt", "skip_bytes=", "invalid arguments", "outside the folders", "fs_delete"];
    let builder = Installation::builder().toml("[models.default]\ncontext_tokens = 200000");
    let builder = builder.file("notes/a.txt", "\u{feff}héllo\r\nthere").file("big", "€".repeat(700_000));
    let chancery = builder.script(call_then_report(calls)).start().await;
    chancery.output(&chancery.submit("Look around").await).await;
    let results = chancery.model.last_request().tool_results();
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected), "{expected:?} is not in {:?}", schemas::text::preview(result, 500));
    }
}

#[tokio::test]
async fn a_real_key_and_database_stay_out_of_reach() {
    let reads = ["data/endpoint.json", "chancery.toml", "soft", "hard"].map(|path| ("fs_read", json!({"path": path})));
    let builder = Installation::builder().sqlite().toml("[tools]\nroots = ['.']");
    let chancery = builder.script(call_then_report(reads)).start().await;
    std::os::unix::fs::symlink(chancery.data().join("secrets/receipts.json"), chancery.home().join("soft")).unwrap();
    fs::hard_link(chancery.data().join("stores/receipts.sqlite"), chancery.home().join("hard")).unwrap();
    fs::hard_link(chancery.data().join("endpoint.json"), chancery.home().join("AGENTS.md")).unwrap();
    let answer = chancery.output(&chancery.submit("Read them").await).await;
    assert_eq!(answer.matches("private to Chancery").count(), 4, "{answer}");
    assert!(!chancery.model.last_request().body.to_string().contains(&chancery.endpoint().token));
}

#[tokio::test]
async fn changing_the_instructions_asks_despite_an_allow_rule() {
    let edit = call_then_report([("fs_edit", json!({"path": "./AGENTS.md", "old": "tabs", "new": "spaces"}))]);
    let chancery = Installation::builder().allow("fs_edit").file("AGENTS.md", "Use tabs.\n").script(edit).start().await;
    let task = chancery.submit("Change the rules").await;
    let [approval] = chancery.pending().await;
    assert_eq!((approval.tier, approval.summary.as_str()), (Tier::Destructive, "Edit AGENTS.md in 1 place"));
    assert!(approval.diff.as_ref().unwrap().ends_with("-Use tabs.\n+Use spaces.\n"));
    chancery.decide(&approval, "once").await;
    chancery.output(&task).await;
    assert_eq!(chancery.read("AGENTS.md"), "Use spaces.\n");
}

#[tokio::test]
async fn an_outside_tool_is_judged_as_it_is_now_however_lately_it_came_changed_or_went() {
    let chancery = Installation::builder().allow("mcp:*").start().await;
    let (caller, mcp) = (Caller::of(&chancery).await, chancery.bus_as(ServiceName::Mcp).await);
    let offer = async |tools| {
        let offer = OfferTools { source: "mcp:notes".into(), tools };
        mcp.call(&Context::system(OrgId::default()), &offer, PATIENCE).await.unwrap();
    };
    for description in ["Add", "Add a note", "Add one"] {
        let call = new_call("mcp:notes:add", json!({}));
        let verdict = caller.ask(&Decide { call }).await;
        assert!(matches!(&verdict, Verdict::Deny { reason } if reason.contains("no tool named")), "{verdict:?}");

        for sends in [Outlet::Anywhere, Outlet::Nowhere] {
            let spec = ToolSpec::outside("mcp:notes:add".into(), description.into(), json!({"type": "object"}), sends);
            offer(None).await;
            offer(Some(vec![spec])).await;
            let call = new_call("mcp:notes:add", json!({}));
            assert_eq!(caller.ask(&Decide { call: call.clone() }).await, Verdict::Allow);
            // It is admitted, and gets as far as the server that is not there.
            let output = caller.output(&call).await.text;
            assert!(output.contains("MCP server"), "{output}");
        }
        offer(None).await;
    }

    let spec = ToolSpec::outside("mcp:notes:new".into(), "New".into(), json!({"type": "object"}), Outlet::Anywhere);
    offer(Some(vec![spec])).await;
    chancery
        .post("/v1/kill-switches", json!({"scope": "tool", "target": "mcp:notes:new", "reason": "Wait"}))
        .await
        .ok();
    let call = new_call("mcp:notes:\0", json!({}));
    assert!(caller.output(&call).await.text.contains("no tool named"));
}
