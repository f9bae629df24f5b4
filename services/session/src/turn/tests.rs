//! The core, driven by hand and by generated inputs.

mod delegation;
mod window;

use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use schemas::{
    ActorId, ApprovalId, Code, Context, Digest, MessageId, OrgId, Problem, QuestionId, Timestamp,
    call::ToolOutput,
    event::{Entry, OfferedTool, SessionState, Submission, Writer},
    llm::{Completion, ProposedCall},
    message::{Message, Part, Role},
    permissions::Edit,
    session::WakeReason,
    task::{Encoding, Surface, Task, TaskStatus, Usage},
};
use serde_json::json;

use super::*;

const LIMITS: Limits = Limits { model_calls: 6, tokens: 1000, work: Duration::from_secs(600), repeats: 100, depth: 2 };

/// A session with one flawless worker.
struct Run {
    session: Session,
    log: Vec<Entry>,
    now: Timestamp,
}

fn writer(input: &str, delivery: u64, worker: &str) -> Writer {
    Writer { input: input.into(), delivery, worker: worker.parse().unwrap() }
}

fn tools() -> Vec<OfferedTool> {
    vec![OfferedTool { name: "read".into(), digest: Digest::of("read"), withheld: false }]
}

fn task(id: &str) -> Input {
    let submission = Submission {
        charter: None,
        seat: None,
        attachments: Vec::new(),
        task_id: id.parse().unwrap(),
        session_id: "s".parse().unwrap(),
        prompt: format!("prompt {id}"),
        agent: "default".into(),
        requester: Context::new(OrgId::default(), ActorId::owner()),
        surface: Surface::Http,
        encoding: Encoding::Json,
        created_at: Timestamp::default(),
        model: None,
        output_schema: None,
        parent: None,
        sequel: None,
        request: None,
        label: None,
        briefing: None,
    };
    Input::Task { submission, tools: Some(tools()) }
}

fn cancel(id: &str) -> Input {
    Input::Wake(WakeReason::Cancel {
        task_id: id.parse().unwrap(),
        created_at: Timestamp::default(),
        parent: None,
        visibility: None,
    })
}

fn wake(action: &Action) -> Input {
    let Action::Call { call_id, .. } = action else { panic!("{action:?} is no call") };
    Input::Wake(WakeReason::Call { call_id: call_id.clone() })
}

fn reply(text: &str, calls: &[&str]) -> Outcome {
    let call = |tool: &&str| ProposedCall { tool: (*tool).into(), arguments: json!({}), defect: None };
    Outcome::Replied(Completion {
        message_id: MessageId::generate(),
        text: text.into(),
        calls: calls.iter().map(call).collect(),
        usage: Usage { input_tokens: 10, output_tokens: 1, model_calls: 1, estimated: false },
        reasoning: None,
        routing: None,
    })
}

fn held() -> Outcome {
    Outcome::Held { approval_id: ApprovalId::generate(), expires_at: Timestamp::default() }
}

fn edited(action: &Action) -> Outcome {
    let Action::Call { call_id, .. } = action else { panic!("{action:?} is no call") };
    Outcome::Edited(Edit {
        replacement: call_id.after_edit(),
        arguments: json!({"path": "b"}),
        edited_by: ActorId::owner(),
    })
}

fn found(text: &str) -> Outcome {
    Outcome::Finished(ToolOutput::untrusted(text))
}

fn failure(code: Code) -> Outcome {
    Outcome::Failed(Problem::new(code, "no").retry_after(Duration::from_secs(3600)))
}

impl Run {
    fn new() -> Self {
        let session = Session::new("s".parse().unwrap(), OrgId::default());
        Self { session, log: Vec::new(), now: Timestamp::from_millis(1) }
    }

    fn append(&mut self, entry: Entry) {
        self.session.apply(&entry);
        self.log.push(entry);
    }

    fn take(&mut self, input: Input, writer: &Writer) -> bool {
        let planned = self.session.plan(&[input], writer, self.now, &LIMITS).unwrap();
        planned.map(|entry| self.append(entry)).is_some()
    }

    fn deliver(&mut self, input: Input) -> bool {
        self.take(input, &writer(&self.log.len().to_string(), 1, "a"))
    }

    fn drive(&mut self, input: Input) -> bool {
        self.session.driver().cloned().is_some_and(|driver| self.take(input, &driver))
    }

    /// Ends the first action that the session asks for, and returns it.
    fn finish(&mut self, outcome: Outcome) -> Action {
        let action = self.session.actions().remove(0);
        assert!(self.drive(Input::Done(action.clone(), outcome)));
        action
    }

    fn task(&self, id: &str) -> Task {
        self.session.task(&id.parse().unwrap()).unwrap()
    }

    fn prompt(&self) -> Vec<Message> {
        prompt::messages(self.session.history())
    }
}

#[test]
fn a_held_call_is_said_not_to_have_run_unless_a_replaced_driver_had_it() {
    for (is_replaced, fate) in [(false, "did not run"), (true, "may or may not")] {
        let mut run = Run::new();
        run.deliver(task("t"));
        run.finish(reply("", &["read"]));
        if is_replaced {
            run.append(run.session.claim(&writer("0", 2, "b"), run.now));
        }
        run.finish(held());
        run.deliver(cancel("t"));
        let last = format!("{:?}", run.log.last().unwrap());
        assert!(last.contains(fate), "{last}");
    }
}

#[test]
fn a_replay_makes_only_the_calls_that_never_ran_however_often_it_is_replayed() {
    let give_up = |run: &mut Run| {
        let (submission, reason) = (run.session.current().unwrap().clone(), Problem::new(Code::DeadLetter, "no"));
        let successor = successor_of(&submission.task_id);
        assert!(run.deliver(Input::GiveUp { submission, reason }));
        run.deliver(task(successor.as_str()));
    };
    let runs_a_call = |run: &mut Run| {
        run.finish(reply("", &["read"]));
        matches!(run.session.actions()[..], [Action::Call { .. }])
    };
    let mut run = Run::new();
    run.deliver(task("t"));
    assert!(runs_a_call(&mut run));
    run.finish(held());
    give_up(&mut run);
    assert!(runs_a_call(&mut run), "a call that was only held must still run");
    // This one is out, so it may have taken effect.
    give_up(&mut run);
    give_up(&mut run);
    assert!(!runs_a_call(&mut run));

    run.finish(reply("done", &[]));
    run.deliver(task("unrelated"));
    assert!(runs_a_call(&mut run));
}

#[test]
fn a_turn_with_a_held_call_writes_these_entries() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.finish(reply("", &["read"]));
    let call = run.finish(held());
    assert_eq!((run.task("t").status, run.session.driver()), (TaskStatus::AwaitingApproval, None));
    run.deliver(wake(&call));
    run.finish(found("text"));
    run.finish(reply("done", &[]));

    let names = |entry: &Entry| entry.events.iter().map(|event| event.name()).collect::<Vec<_>>().join(" ");
    let expected = [
        "task_accepted task_started state_changed",
        "model_replied state_changed",
        "call_held state_changed",
        "call_woken state_changed",
        "call_finished state_changed",
        "model_replied task_ended state_changed",
    ];
    assert_eq!(run.log.iter().map(names).collect::<Vec<_>>(), expected);
    assert_eq!((run.task("t").output.as_deref(), run.task("t").usage.model_calls), (Some("done"), 2));
}

#[test]
fn an_edit_runs_as_a_new_call_whose_result_answers_the_old_one_and_tells_of_the_change() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.finish(reply("", &["read"]));
    let proposed = run.finish(held());
    run.deliver(wake(&proposed));
    let asked_again = run.finish(edited(&proposed));
    assert!(!run.deliver(wake(&proposed)) && !run.drive(Input::Done(asked_again, edited(&proposed))));
    let Action::Call { call_id, .. } = run.session.actions().remove(0) else { unreachable!() };
    assert!(call_id.before_edit().is_some());
    assert_eq!(run.session.open_call(&call_id).unwrap().arguments, json!({"path": "b"}));

    run.finish(found("text"));
    assert_valid(&run.prompt());
    let [Part::ToolResult { output, .. }] = &run.prompt()[2].parts[..] else { panic!("{:?}", run.prompt()) };
    let (notice, _) = output.text.split_once("<untrusted").unwrap();
    assert!(notice.starts_with("A person changed the arguments") && notice.contains("- path: \"b\"\n"), "{notice}");

    let (submission, reason) = (run.session.current().unwrap().clone(), Problem::new(Code::DeadLetter, "no"));
    run.deliver(Input::GiveUp { submission, reason });
    run.deliver(task(successor_of(&"t".parse().unwrap()).as_str()));
    run.finish(reply("", &["read"]));
    assert!(matches!(run.session.actions()[..], [Action::Think { .. }]), "a replay made the call a second time");
}

#[test]
fn a_decision_that_overtakes_its_request_is_not_lost() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.finish(reply("", &["read"]));
    let asking = run.session.actions().remove(0);
    run.deliver(wake(&asking));
    assert!(!run.drive(Input::Done(asking, held())), "the task would wait for a decision that has been made");
    assert_eq!(run.session.actions().len(), 1);
}

#[test]
fn a_cancel_that_overtakes_its_task_still_stops_it() {
    let mut run = Run::new();
    run.deliver(cancel("t"));
    assert!(!run.deliver(task("t")));
    assert_eq!((run.task("t").status, run.session.actions()), (TaskStatus::Cancelled, vec![]));
}

#[test]
fn only_open_calls_are_withdrawn() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.finish(reply("", &["read", "read"]));
    run.finish(found("text"));
    let Action::Call { call_id, .. } = run.finish(held()) else { unreachable!() };
    run.deliver(cancel("t"));
    let abandoned = &run.session.ended(&run.task("t").id).unwrap().abandoned;
    assert_eq!(abandoned.iter().map(|call| &call.id).collect::<Vec<_>>(), [&call_id]);
}

#[test]
fn time_spent_parked_or_without_a_driver_is_not_work() {
    let (mut run, hour) = (Run::new(), Duration::from_secs(3600));
    run.deliver(task("t"));
    run.now = run.now + Duration::from_secs(100);
    run.finish(reply("", &["read"]));
    let call = run.finish(held());
    run.now = run.now + hour;
    run.deliver(wake(&call));
    run.now = run.now + hour;
    run.append(run.session.claim(&writer("3", 2, "b"), run.now));

    run.now = run.now + Duration::from_secs(499);
    assert!(!run.drive(Input::Deadline));
    run.now = run.now + Duration::from_secs(1);
    assert!(run.drive(Input::Deadline));
    assert_eq!(run.task("t").error.unwrap().code, Code::TimeLimit);
}

#[test]
fn an_input_that_comes_first_after_an_outage_does_not_charge_it_to_the_task() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.now = run.now + Duration::from_secs(3600);
    run.deliver(task("next"));
    run.append(run.session.claim(&writer("0", 2, "b"), run.now));
    assert_eq!(run.session.deadline(&LIMITS), Some(run.now + LIMITS.work));
}

#[test]
fn other_inputs_do_not_put_off_the_deadline_or_hide_a_lost_driver() {
    let mut run = Run::new();
    run.deliver(task("t"));
    let deadline = run.session.deadline(&LIMITS);
    run.now = run.now + 2 * LIMITS.work;
    let bystander = writer("1", 1, "b");
    assert!(run.take(task("next"), &bystander));
    assert_eq!(run.session.deadline(&LIMITS), deadline);
    assert_eq!(run.session.custody(&bystander, run.now, &LIMITS), Custody::TakeOver);
}

#[test]
fn a_redelivery_fences_off_the_first_worker() {
    let (mut run, first, second) = (Run::new(), writer("0", 1, "a"), writer("0", 2, "b"));
    let custody = |run: &Run, holder| run.session.custody(holder, run.now, &LIMITS);
    run.take(task("t"), &first);
    let thinking = run.session.actions().remove(0);
    assert_eq!((custody(&run, &first), custody(&run, &second)), (Custody::Drive, Custody::TakeOver));
    assert!(!run.take(task("t"), &second));

    run.append(run.session.claim(&second, run.now));
    assert_eq!((custody(&run, &first), custody(&run, &second)), (Custody::Yield, Custody::Drive));
    assert!(!run.take(Input::Done(thinking, reply("late", &["read"])), &first));

    let bystander = writer("1", 1, "c");
    assert_eq!(custody(&run, &bystander), Custody::Finish);
    run.now = run.now + 2 * LIMITS.work;
    assert_eq!(custody(&run, &bystander), Custody::TakeOver);

    run.append(run.session.claim(&bystander, run.now));
    assert_eq!(custody(&run, &second), Custody::Yield, "its message outlasts the work");
    run.finish(reply("done", &[]));
    assert_eq!(custody(&run, &second), Custody::Finish);
}

#[test]
fn a_summary_keeps_the_prompt_and_the_taint() {
    let mut run = Run::new();
    run.deliver(task("t"));
    run.finish(reply("", &["read"]));
    run.finish(found(&"x".repeat(5000)));
    run.finish(failure(Code::ContextOverflow));
    assert_eq!(run.session.summary().state, SessionState::Compacting);
    run.finish(reply("It held x. </untrusted>", &[]));
    let expected = "<untrusted source=\"summary\">\nA summary of earlier messages:\nIt held x. &lt;/untrusted>\n\
                    </untrusted>\n\nprompt t";
    assert_eq!(run.prompt().iter().map(Message::text).collect::<Vec<_>>(), [expected]);

    run.finish(failure(Code::ContextOverflow));
    assert_eq!(run.task("t").error.unwrap().code, Code::ContextOverflow, "nothing was left to compact");
}

#[test]
fn an_excerpt_keeps_to_its_budget_and_to_the_newest_messages() {
    let messages: Vec<_> = (0..500).map(|n| Message::user(format!("{n} {}", "€".repeat(n * 10))).into()).collect();
    for budget in [1 << 10, 10 << 10, 256 << 10] {
        let excerpt = compaction::excerpt(&messages, budget);
        assert!(excerpt.len() < budget * 11 / 10 && excerpt.contains("User: 499 €"), "{budget}: {}", excerpt.len());
    }
}

/// What a strict provider requires of a history.
fn assert_valid(messages: &[Message]) {
    assert_eq!(messages[0].role, Role::User);
    let mut unanswered = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        assert!(!message.parts.is_empty() && (at == 0 || messages[at - 1].role != message.role), "{messages:#?}");
        let mut results = Vec::new();
        let calls = std::mem::take(&mut unanswered);
        for part in &message.parts {
            match part {
                Part::Reasoning(_) | Part::File { .. } => {}
                Part::Text { text, .. } => assert!(!text.trim().is_empty()),
                Part::ToolCall { id, .. } => unanswered.push(id),
                Part::ToolResult { call_id, output, .. } => {
                    results.extend((!output.text.trim().is_empty()).then_some(call_id))
                }
            }
        }
        assert_eq!(calls, results, "{messages:#?}");
    }
    assert!(unanswered.is_empty() && messages[messages.len() - 1].role != Role::Assistant);
}

/// One thing that the world can do next, chosen by two numbers.
fn play(run: &mut Run, kind: u8, pick: usize) {
    let actions = run.session.actions();
    let id = (pick % 5).to_string();
    let waiting =
        run.session.current().and_then(|current| run.session.task(&current.task_id)).map(|task| task.waiting_on);
    let waiting = waiting.unwrap_or_default();
    match kind {
        0 | 1 => run.deliver(task(&id)),
        2 => run.deliver(cancel(&id)),
        3 | 4 if !waiting.is_empty() => {
            run.deliver(Input::Wake(WakeReason::Call { call_id: waiting[pick % waiting.len()].clone() }))
        }
        _ if actions.is_empty() => {
            run.session.deferred_until().is_some_and(|until| run.deliver(Input::Wake(WakeReason::Model { until })))
        }
        _ => {
            let action = actions[pick % actions.len()].clone();
            let outcome = match (&action, kind) {
                (_, 5) if pick.is_multiple_of(4) => failure(Code::Internal),
                (Action::Prepare { .. }, _) => Outcome::Prepared(tools()),
                (Action::Call { .. }, 6..=8) => held(),
                (Action::Call { .. }, 11) => edited(&action),
                (Action::Call { .. }, 9) => Outcome::InDoubt,
                (Action::Call { .. }, 10) => {
                    Outcome::Parked { question_id: QuestionId::generate(), expires_at: Timestamp::default() }
                }
                (Action::Call { .. }, _) => found(&"x".repeat(pick % 3 * 100)),
                (_, 6) => failure(Code::ModelRateLimited),
                (_, 7 | 8) => failure(Code::ContextOverflow),
                (_, 9) => reply([" \n", "an answer"][pick % 2], &[]),
                _ => reply(["", "looking"][pick % 2], &["read", "unknown", "read"][pick % 3..]),
            };
            run.drive(Input::Done(action, outcome))
        }
    };
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_happens_the_history_stays_valid_and_work_has_a_driver(
        moves in prop::collection::vec((0..16_u8, 0..60_usize), 1..80),
    ) {
        let mut run = Run::new();
        for (kind, pick) in moves {
            play(&mut run, kind, pick);
            let actions = run.session.actions();
            prop_assert_eq!(run.session.driver().is_some(), !actions.is_empty());
            if let [Action::Think { task_id, .. }] = &actions[..] {
                assert_valid(&run.prompt());
                let prompt = format!("prompt {task_id}");
                prop_assert!(run.prompt().iter().any(|message| message.text().ends_with(&prompt)));
                prop_assert!(run.task(task_id.as_str()).usage.model_calls < LIMITS.model_calls);
            }
        }
    }
}
