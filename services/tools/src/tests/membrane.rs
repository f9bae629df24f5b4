use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use schemars::JsonSchema;
use schemas::{call::Tier, receipts::LEASE};
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::{
    membrane::AdmittedCall,
    output::MAX_RESULT_BYTES,
    tool::{Plan, Tool},
};

/// Counts its runs, and behaves as it is told to.
struct Probe<const IDEMPOTENT: bool>(Arc<AtomicUsize>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    act: Act,
}

#[derive(Deserialize, JsonSchema)]
enum Act {
    Succeed,
    Panic,
    Flood,
    OutlastLease,
    AwaitStop,
    SucceedOnStop,
    IgnoreStop,
}

impl<const IDEMPOTENT: bool> Tool for Probe<IDEMPOTENT> {
    type Arguments = Arguments;
    const NAME: &'static str = "probe";
    const DESCRIPTION: &'static str = "A test's tool.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = IDEMPOTENT;

    async fn preview(&self, _: Arguments) -> anyhow::Result<Plan> {
        panic!("as planned")
    }

    async fn run(&self, call: &AdmittedCall, Arguments { act }: Arguments) -> anyhow::Result<ToolOutput> {
        self.0.fetch_add(1, Ordering::SeqCst);
        match act {
            Act::Succeed => {}
            Act::Panic => panic!("as planned"),
            Act::Flood => return Ok(ToolOutput::untrusted("€".repeat(700_000))),
            Act::OutlastLease => tokio::time::sleep(LEASE).await,
            Act::AwaitStop => {
                call.stop().cancelled().await;
                anyhow::bail!("nothing was done");
            }
            Act::SucceedOnStop => call.stop().cancelled().await,
            Act::IgnoreStop => std::future::pending().await,
        }
        Ok(done())
    }
}

fn done() -> ToolOutput {
    ToolOutput::report("done")
}

fn probing<const IDEMPOTENT: bool>() -> (Bench, impl Fn() -> usize) {
    let (mut bench, runs) = (Bench::new(), Arc::new(AtomicUsize::new(0)));
    bench.toolbox.register(Probe::<IDEMPOTENT>(runs.clone())).unwrap();
    (bench, move || runs.load(Ordering::SeqCst))
}

fn act(act: &str) -> Value {
    json!({"act": act})
}

#[tokio::test]
async fn a_quick_call_costs_one_admission_and_one_outcome() {
    let ((bench, runs), ledger) = (probing::<false>(), Scripted::default());
    assert_eq!(bench.output(&ledger, "probe", act("Succeed")).await, done());
    assert_eq!((runs(), ledger.outcomes(), *ledger.renewals.lock().unwrap()), (1, vec![done()], 0));
    let catalogue = bench.toolbox.catalogue();
    let expected =
        catalogue.find("probe").unwrap().fingerprint(&act("Succeed"), &OrgId::default(), &catalogue.directory);
    assert_eq!(ledger.admits.lock().unwrap().iter().map(|admit| admit.fingerprint).collect::<Vec<_>>(), [expected]);
}

#[tokio::test]
async fn nothing_runs_unless_it_is_admitted() {
    let (bench, runs) = probing::<false>();
    let first = ToolOutput::report("the first result");
    let finished = Admission::Finished { output: first.clone() };
    let refused = Admission::Refused { reason: "it was denied".into() };
    let ledger = Scripted::answering([Admission::Running, finished, refused, Admission::InDoubt]);
    assert_eq!(bench.output(&ledger, "probe", act("Succeed")).await, first);
    let refusal = ToolOutput::error("the call did not run: it was denied");
    assert_eq!(bench.output(&ledger, "probe", act("Succeed")).await, refusal);
    assert_eq!(bench.execute(&ledger, call("probe", act("Succeed"))).await, Ok(Execution::InDoubt));
    assert_eq!((runs(), ledger.outcomes()), (0, vec![]));
    let tickets: Vec<_> = ledger.admits.lock().unwrap().iter().map(|admit| admit.ticket.clone()).collect();
    assert!(tickets[0] == tickets[1] && tickets[1] != tickets[2], "{tickets:?}");
}

#[tokio::test]
async fn a_caller_that_leaves_ends_a_wait_but_not_a_run() {
    let (bench, _) = probing::<false>();
    bench.abandoned.cancel();
    let waiting = bench.execute(&Scripted::answering([Admission::Running]), call("probe", act("Succeed"))).await;
    assert!(waiting.unwrap_err().is_transient());
    let ledger = Scripted::default();
    assert_eq!(bench.output(&ledger, "probe", act("OutlastLease")).await, done());
    assert!(*ledger.renewals.lock().unwrap() > 0);
}

#[tokio::test]
async fn a_call_does_not_start_on_a_lease_that_has_lapsed() {
    let lapsing = || Scripted {
        first_delay: LEASE,
        loses_leases: true,
        ..Scripted::answering([Admission::Admitted { attempt: 1 }, Admission::InDoubt])
    };
    let ((once, once_runs), (again, again_runs)) = (probing::<false>(), probing::<true>());
    let (once_ledger, again_ledger) = (lapsing(), lapsing());
    let executions = tokio::join!(
        once.execute(&once_ledger, call("probe", act("Succeed"))),
        again.execute(&again_ledger, call("probe", act("Succeed")))
    );
    assert_eq!(executions, (Ok(Execution::InDoubt), Ok(Execution::InDoubt)), "the ledger has the last word");
    assert_eq!((once_runs(), again_runs()), (0, 0));
    assert!(once_ledger.outcomes()[0].text.contains("did not run"));
    assert_eq!(again_ledger.outcomes(), []);
}

#[tokio::test]
async fn a_lost_lease_stops_only_a_call_that_can_run_again() {
    let standing = ToolOutput::report("the result that stands");
    let answers = [Admission::Admitted { attempt: 1 }, Admission::Finished { output: standing.clone() }];
    let losing = || Scripted { loses_leases: true, ..Scripted::answering(answers.clone()) };

    let ledger = losing();
    assert_eq!(probing::<true>().0.output(&ledger, "probe", act("AwaitStop")).await, standing);
    assert_eq!(ledger.outcomes(), []);

    let ledger = losing();
    assert_eq!(probing::<false>().0.output(&ledger, "probe", act("OutlastLease")).await, standing);
    assert_eq!(ledger.outcomes(), [done()], "a late outcome is recorded");
}

#[tokio::test]
async fn a_time_out_says_what_is_known_of_the_effect() {
    let (mut bench, _) = probing::<false>();
    bench.time_limit = Duration::from_millis(10);
    bench.fails("probe", act("AwaitStop"), "the call timed out after 10ms: nothing was done").await;
    bench.fails("probe", act("IgnoreStop"), "timed out after 10ms, and may have taken effect").await;
    assert_eq!(bench.ok("probe", act("SucceedOnStop")).await, "done");
}

#[tokio::test]
async fn a_cancel_stops_a_call_or_keeps_it_from_starting() {
    let (bench, runs) = probing::<true>();
    let cancel = async {
        while runs() == 0 {
            tokio::task::yield_now().await;
        }
        bench.cancelled.cancel();
    };
    tokio::join!(bench.fails("probe", act("AwaitStop"), "the call was cancelled: nothing was done"), cancel);
    bench.fails("probe", act("Succeed"), "cancelled before it started").await;
    assert_eq!(runs(), 1);
}

#[tokio::test]
async fn a_panic_an_unknown_name_and_a_flood_are_results() {
    let (bench, _) = probing::<false>();
    bench.refuses("probe", act("Panic"), "the tool panicked").await;
    bench.refuses("fs_raed", json!({}), "no tool named \"fs_raed\"; the tools are [fs_read, ").await;
    assert!(bench.ok("probe", act("Flood")).await.len() <= MAX_RESULT_BYTES);
}

#[tokio::test]
async fn arguments_are_refused_and_never_repaired() {
    let bench = Bench::new();
    bench.put("a", "text");
    for (arguments, cause) in [
        (json!({}), "\"path\" is a required property"),
        (json!(["a"]), "is not of type \"object\""),
        (json!({"path": 7}), "`path` is not of type \"string\""),
        (json!({"path": "a", "offset": "1"}), "`offset` is not of type"),
        (json!({"path": "a", "limit": 0}), "`limit` is less than the minimum of 1"),
        (json!({"path": "a", "mode": "fast"}), "'mode' was unexpected"),
        (json!({"path": "a", "limit": (1u64 << 53) + 1}), "smaller than 2^53"),
        (json!({"path": "a", "limit": 1e30}), "smaller than 2^53"),
    ] {
        bench.refuses("fs_read", arguments, cause).await;
    }
    assert_eq!(bench.ok("fs_read", json!({"path": "a", "offset": null, "limit": (1u64 << 53) - 1})).await, "text");
}

#[tokio::test]
async fn a_question_ends_its_attempt_with_no_outcome_and_the_next_attempt_has_the_answer() {
    let (bench, asking) = (Bench::new(), json!({"question": "Which?", "choices": ["a"]}));
    let (question_id, expires_at) = (schemas::QuestionId::generate(), schemas::Timestamp::default());
    let parked = Admission::Parked { question_id: question_id.clone(), expires_at };
    let resumption = schemas::questions::Resumption { answer: Some("b".into()), memo: None };
    let resumed = Admission::Resumed { attempt: 2, resumption };
    let ledger = Scripted::answering([Admission::Admitted { attempt: 1 }, parked, resumed]);
    let execution = bench.execute(&ledger, call("ask_user", asking.clone())).await;
    assert_eq!((execution, ledger.outcomes()), (Ok(Execution::Parked { question_id, expires_at }), vec![]));
    assert_eq!(bench.output(&ledger, "ask_user", asking).await, ToolOutput::report("b"));
    assert_eq!(ledger.questions.lock().unwrap().len(), 1);

    bench.refuses("ask_user", json!({"question": "€".repeat(6000)}), "the limit is 16384").await;
    bench.refuses("ask_user", json!({"question": "Which?", "choices": ["a", " "]}), "choice 2 is empty").await;
    bench.refuses("ask_user", json!({"question": "Which?", "choices": vec!["a"; 51]}), "51 choices").await;
}
