use Admission::{Admitted, Finished, InDoubt, Refused, Running};
use Decision::{Allow, Ask, Deny};
use proptest::prelude::*;
use schemas::{
    questions::{AnswerQuestion, Inquiry, ParkCall, Resumption},
    receipts::EffectStatus,
};
use serde_json::json;

use super::*;
use crate::fixtures::{Call, at, output, read, seeded, write};

/// A ledger with a clock, which keeps what its steps give out.
#[derive(Default)]
struct Bench {
    ledger: Ledger,
    seconds: i64,
    receipts: Vec<Draft>,
    wakes: u32,
}

impl Bench {
    fn running(call: &Call) -> Self {
        let mut bench = Self::default();
        assert_eq!(bench.start(call), Admitted { attempt: 1 });
        bench
    }

    fn in_doubt(call: &Call) -> Self {
        let mut bench = Self::running(call);
        bench.seconds += 3;
        assert_eq!(bench.admit(call, "after the lapse"), InDoubt);
        bench
    }

    fn keep<Reply>(&mut self, step: Step<Reply>) -> Reply {
        self.receipts.extend(step.receipt);
        self.wakes += u32::from(step.wake);
        step.reply
    }

    fn start(&mut self, call: &Call) -> Admission {
        assert_eq!(self.decide(call, Allow), Allow);
        self.admit(call, "first")
    }

    fn decide(&mut self, call: &Call, decision: Decision) -> Decision {
        let step = self.ledger.decide(&call.decision(decision), &ActorId::owner(), &[7; 32], at(self.seconds));
        self.keep(step.unwrap())
    }

    fn admit(&mut self, call: &Call, ticket: &str) -> Admission {
        let step = self.ledger.admit(&call.admit(ticket), at(self.seconds));
        self.keep(step)
    }

    fn finish(&mut self, call: &Call, attempt: u32) -> Result<(), Code> {
        let step = self.ledger.record_outcome(&call.outcome(attempt));
        step.map(|step| self.keep(step)).map_err(|problem| problem.code)
    }

    fn resolve(&mut self, call: &Call, resolution: Resolution, ticket: &str) -> Result<(), Code> {
        let step = self.ledger.resolve(&call.resolution(resolution, ticket), &ActorId::owner());
        step.map(|step| self.keep(step)).map_err(|problem| problem.code)
    }

    fn sweep(&mut self, call: &Call) {
        let step = self.ledger.sweep(&call.call.id, at(self.seconds));
        self.keep(step);
    }

    fn status(&self, call: &Call) -> Option<EffectStatus> {
        self.ledger.calls.get(&call.call.id)?.status()
    }

    fn kinds(&self) -> Vec<String> {
        self.receipts.iter().map(|draft| json!(draft.fact)["kind"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn a_call_is_admitted_once_and_repeats_get_the_first_result() {
    let call = write("s", "a");
    let mut bench = Bench::running(&call);
    assert_eq!(bench.start(&call), Admitted { attempt: 1 }, "the same ticket");
    assert_eq!(bench.admit(&call, "second"), Running);
    assert_eq!((bench.finish(&call, 1), bench.finish(&call, 1)), (Ok(()), Ok(())));
    assert_eq!(bench.start(&call), Finished { output: output(1) });
    assert_eq!(bench.finish(&call, 2), Err(Code::NotFound));
    assert_eq!(bench.kinds(), ["decision", "admission", "outcome"]);
    assert_eq!(bench.wakes, 0);
}

#[test]
fn only_a_standing_allow_admits() {
    for (decisions, standing, receipts) in [
        (&[][..], None, 0),
        (&[Ask, Ask], Some(Ask), 1),
        (&[Ask, Allow, Ask], Some(Allow), 2),
        (&[Ask, Deny, Allow], Some(Deny), 2),
        (&[Allow, Deny, Allow, Deny], Some(Deny), 2),
    ] {
        let (mut bench, call) = (Bench::default(), write("s", "a"));
        let replies: Vec<_> = decisions.iter().map(|&decision| bench.decide(&call, decision)).collect();
        assert_eq!((replies.last().copied(), bench.receipts.len()), (standing, receipts), "{decisions:?}");
        assert_eq!(matches!(bench.admit(&call, "t"), Refused { .. }), standing != Some(Allow), "{decisions:?}");
    }
}

#[test]
fn an_allow_is_for_one_call_and_fingerprint() {
    let (mut bench, call) = (Bench::default(), write("s", "a"));
    bench.decide(&call, Allow);
    let changes: [fn(&mut Call); 5] = [
        |other| other.call.arguments = json!({"path": "elsewhere"}),
        |other| other.call.tool = "shell".into(),
        |other| other.call.session_id = "another".parse().unwrap(),
        |other| other.call.position.reply = 9,
        |other| other.version = 2,
    ];
    for change in changes {
        let mut other = call.clone();
        change(&mut other);
        assert!(matches!(bench.admit(&other, "t"), Refused { .. }), "{other:?}");
        if other.version == 1 {
            let reused = bench.ledger.decide(&other.decision(Allow), &ActorId::owner(), &[0; 32], at(0));
            assert_eq!(reused.unwrap_err().code, Code::IdempotencyConflict);
        }
    }
    assert_eq!(bench.admit(&call, "t"), Admitted { attempt: 1 });
}

#[test]
fn an_upgraded_tool_is_decided_afresh_but_keeps_an_earlier_result() {
    let (mut bench, call) = (Bench::default(), write("s", "a"));
    let upgraded = Call { version: 2, ..call.clone() };
    bench.decide(&call, Allow);
    assert_eq!(bench.decide(&upgraded, Ask), Ask);
    assert_eq!(bench.start(&upgraded), Admitted { attempt: 1 });
    bench.finish(&call, 1).unwrap();
    assert_eq!(bench.start(&Call { version: 3, ..call }), Finished { output: output(1) });
}

#[test]
fn a_renewed_lease_holds_and_a_lapsed_one_is_swept() {
    let call = write("s", "a");
    let mut bench = Bench::running(&call);
    assert!(bench.ledger.renew(&call.renewal(1), at(2)));
    bench.seconds = 4;
    bench.sweep(&call);
    assert_eq!(bench.admit(&call, "second"), Running);
    bench.seconds = 5;
    bench.sweep(&call);
    assert_eq!(bench.status(&call), Some(EffectStatus::Unknown));
    assert!(!bench.ledger.renew(&call.renewal(1), at(5)));
    assert_eq!(bench.start(&call), InDoubt);
    assert_eq!(bench.kinds(), ["decision", "admission", "doubt"]);
}

#[test]
fn an_idempotent_call_runs_again_after_a_lapse_unless_it_is_denied() {
    let call = read("s", "a");
    let mut bench = Bench::running(&call);
    bench.seconds = 3;
    bench.sweep(&call);
    assert_eq!(bench.admit(&call, "second"), Admitted { attempt: 2 });
    assert!(!bench.ledger.renew(&call.renewal(1), at(3)));
    bench.finish(&call, 1).unwrap();
    assert_eq!(bench.decide(&call, Deny), Allow, "its caller has yet to learn the outcome");
    assert_eq!(bench.admit(&call, "third"), Running);
    bench.seconds = 6;
    assert_eq!(bench.admit(&call, "third"), InDoubt);
}

#[test]
fn the_model_is_told_what_the_person_said() {
    for (resolution, is_error, words) in
        [(Resolution::Happened, false, "it did."), (Resolution::Failed, true, "did not")]
    {
        let call = write("s", "a");
        let mut bench = Bench::in_doubt(&call);
        assert_eq!((bench.resolve(&call, resolution, "r"), bench.resolve(&call, resolution, "r")), (Ok(()), Ok(())));
        assert_eq!(bench.resolve(&call, Resolution::Retry, "another"), Err(Code::AlreadyDecided));
        bench.finish(&call, 1).unwrap();
        let Finished { output } = bench.start(&call) else { panic!("the call has ended") };
        assert!(output.is_error == is_error && output.text.contains(words), "{output:?}");
        assert_eq!(bench.kinds(), ["decision", "admission", "doubt", "resolution", "outcome"]);
        assert_eq!((bench.wakes, bench.status(&call)), (1, Some(EffectStatus::Succeeded)));
    }
}

#[test]
fn one_retry_buys_one_attempt() {
    let call = write("s", "a");
    let mut bench = Bench::in_doubt(&call);
    bench.resolve(&call, Resolution::Retry, "r").unwrap();
    assert_eq!(bench.admit(&call, "second"), Admitted { attempt: 2 });
    bench.seconds += 3;
    bench.sweep(&call);
    bench.resolve(&call, Resolution::Retry, "r").unwrap();
    assert_eq!(bench.admit(&call, "third"), InDoubt);
}

#[test]
fn a_denial_stops_a_retry_whichever_comes_first() {
    for deny_first in [true, false] {
        let call = write("s", "a");
        let mut bench = Bench::in_doubt(&call);
        bench.decide(&call, if deny_first { Deny } else { Allow });
        bench.resolve(&call, Resolution::Retry, "r").unwrap();
        bench.decide(&call, Deny);
        assert!(matches!(bench.start(&call), Finished { output } if output.text.contains("denied")));
    }
}

#[test]
fn a_late_outcome_ends_the_doubt_and_forestalls_a_retry() {
    for retried in [false, true] {
        let call = write("s", "a");
        let mut bench = Bench::in_doubt(&call);
        if retried {
            bench.resolve(&call, Resolution::Retry, "r").unwrap();
        }
        bench.finish(&call, 1).unwrap();
        assert!(matches!(bench.receipts.last().unwrap().fact, Fact::Outcome { late: true, .. }));
        assert_eq!(bench.start(&call), Finished { output: output(1) });
        assert_eq!(bench.wakes, 1 + u32::from(retried));
    }
}

#[test]
fn a_log_that_has_lost_replies_is_in_doubt_until_it_has_passed_them() {
    let mut bench = Bench::running(&write("s", "a").in_reply(3, "lost"));
    assert_eq!(bench.start(&write("s", "sibling").in_reply(3, "lost")), Admitted { attempt: 1 });
    assert_eq!(bench.start(&write("other", "a").in_reply(1, "own")), Admitted { attempt: 1 });
    let lower = write("s", "b").in_reply(2, "anew");
    assert_eq!(bench.start(&lower), InDoubt);
    bench.resolve(&lower, Resolution::Retry, "r").unwrap();
    assert_eq!(bench.start(&lower), Admitted { attempt: 1 });
    assert_eq!(bench.start(&write("s", "c").in_reply(3, "again")), InDoubt);
    assert_eq!(bench.start(&write("s", "d").in_reply(4, "beyond")), Admitted { attempt: 1 });
}

#[test]
fn only_routine_reads_go_unsigned() {
    let signed = |call: &Call, decision| {
        let mut bench = Bench::default();
        bench.decide(call, decision);
        bench.admit(call, "t");
        bench.receipts.iter().map(|draft| draft.signed).collect::<Vec<_>>()
    };
    assert_eq!(signed(&read("s", "a"), Allow), [false, false]);
    assert_eq!(signed(&read("s", "a"), Deny), [true]);
    assert_eq!(signed(&write("s", "a"), Allow), [true, true]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn in_any_order_each_attempt_has_leave_and_the_result_never_changes(
        moves in prop::collection::vec((0..12_u8, 0..3_u32), 1..50),
    ) {
        let (mut bench, call) = (Bench::default(), write("s", "a"));
        let mut result = None;
        for (kind, pick) in moves {
            let ticket = pick.to_string();
            match kind {
                0..2 => _ = bench.decide(&call, [Allow, Allow, Ask][pick as usize]),
                2 if pick == 0 => _ = bench.decide(&call, Deny),
                2..6 => _ = bench.admit(&call, &ticket),
                6 => _ = bench.finish(&call, pick),
                7 => _ = bench.resolve(&call, Resolution::Retry, &ticket),
                8 if pick == 0 => _ = bench.resolve(&call, Resolution::Happened, &ticket),
                9 => bench.sweep(&call),
                _ => bench.seconds += 2,
            }
            let now = bench.ledger.calls.get(&call.call.id).and_then(Entry::result);
            prop_assert!(result.is_none() || result == now);
            result = now;
        }
        let (mut leave, mut denied) = (0, false);
        for draft in &bench.receipts {
            match draft.fact {
                Fact::Decision { decision: Allow, .. } | Fact::Resolution { resolution: Resolution::Retry, .. } => leave += 1,
                Fact::Decision { decision: Deny, .. } => denied = true,
                Fact::Admission { .. } => {
                    prop_assert!(leave == 1 && !denied, "{:?}", bench.kinds());
                    leave = 0;
                }
                _ => {}
            }
        }
    }
}

#[test]
fn an_outage_does_not_cost_a_call_its_lease() {
    let call = write("s", "a");
    let (mut bench, late) = (Bench::running(&call), at(60));
    assert_eq!(bench.ledger.admit_after_outage(&call.admit("second"), late), Step::quiet(Running));
    assert_eq!(bench.ledger.admit_after_outage(&call.admit("first"), late).reply, Admitted { attempt: 1 });
}

impl Bench {
    fn parked(call: &Call) -> Self {
        let mut bench = Self::running(call);
        bench.park(call, 1);
        bench
    }

    fn park(&mut self, call: &Call, attempt: u32) {
        let memo = Some(format!("memo {attempt}"));
        let inquiry = Inquiry { text: "Which?".into(), choices: Vec::new(), expire_seconds: 60, memo };
        let (session_id, call_id) = (call.call.session_id.clone(), call.call.id.clone());
        let step = self.ledger.park(&ParkCall { session_id, call_id, attempt, inquiry }, at(self.seconds));
        self.keep(step.unwrap());
    }

    /// Answers the latest question with its ticket's text.
    fn answer(&mut self, call: &Call, ticket: &str) -> Result<(), Code> {
        let id = self.ledger.calls[&call.call.id].questions.last().unwrap().id.clone();
        let request = AnswerQuestion { id, answer: ticket.into(), ticket: ticket.into() };
        let step = self.ledger.answer(&call.call.id, &request, &ActorId::owner(), at(self.seconds));
        step.map(|step| self.keep(step)).map_err(|problem| problem.code)
    }
}

fn resumed(attempt: u32, answer: Option<&str>, asked_by: u32) -> Admission {
    let resumption = Resumption { answer: answer.map(Into::into), memo: Some(format!("memo {asked_by}")) };
    Admission::Resumed { attempt, resumption }
}

#[test]
fn a_parked_call_holds_no_lease_and_each_answer_buys_one_attempt() {
    let call = write("s", "a");
    let mut bench = Bench::parked(&call);
    assert!(!bench.ledger.renew(&call.renewal(1), at(0)));
    bench.seconds = 59;
    bench.sweep(&call);
    assert!(matches!(bench.start(&call), Admission::Parked { expires_at, .. } if expires_at == at(60)));
    assert_eq!(
        ["red", "red", "blue"].map(|text| bench.answer(&call, text)),
        [Ok(()), Ok(()), Err(Code::AlreadyDecided)]
    );
    bench.park(&call, 1);
    assert_eq!([bench.admit(&call, "second"), bench.admit(&call, "third")], [resumed(2, Some("red"), 1), Running]);
    bench.park(&call, 1);
    bench.park(&call, 2);
    bench.answer(&call, "large").unwrap();
    assert_eq!(bench.admit(&call, "third"), resumed(3, Some("large"), 2));
    assert_eq!(bench.kinds()[2..], ["question", "answer", "admission"].repeat(2));
    assert_eq!(bench.wakes, 2);
}

#[test]
fn an_expired_question_takes_no_answer_and_its_call_goes_on() {
    let call = write("s", "a");
    let mut bench = Bench::parked(&call);
    bench.seconds = 60;
    assert_eq!(bench.answer(&call, "late"), Err(Code::AlreadyDecided));
    bench.sweep(&call);
    bench.sweep(&call);
    assert_eq!((bench.admit(&call, "second"), bench.wakes), (resumed(2, None, 1), 1));
}

#[test]
fn a_denial_ends_a_call_before_its_question_during_it_and_after_its_answer() {
    for (steps_before, status) in [(0, "withdrawn"), (1, "withdrawn"), (2, "answered")] {
        let call = write("s", "a");
        let mut bench = Bench::running(&call);
        for step in 0..3 {
            if step == steps_before {
                bench.decide(&call, Deny);
            }
            match step {
                0 => bench.park(&call, 1),
                _ => assert_eq!(bench.answer(&call, "red").is_ok(), status == "answered"),
            }
        }
        assert!(matches!(bench.admit(&call, "second"), Finished { output } if output.is_error));
        let entry = &bench.ledger.calls[&call.call.id];
        assert_eq!((entry.questions[0].status.to_string(), entry.due_at()), (status.into(), None));
    }
}

#[test]
fn a_late_question_ends_a_doubt_unless_its_attempt_was_replaced() {
    let call = write("s", "a");
    let mut bench = Bench::in_doubt(&call);
    bench.park(&call, 1);
    assert!(matches!(bench.admit(&call, "second"), Admission::Parked { .. }) && bench.wakes == 1);

    let call = read("s", "a");
    let mut bench = Bench::running(&call);
    bench.seconds = 3;
    assert_eq!(bench.admit(&call, "second"), Admitted { attempt: 2 });
    bench.park(&call, 1);
    assert_eq!(bench.kinds(), ["decision", "admission", "admission"]);
}

#[test]
fn an_allow_from_an_earlier_epoch_admits_nothing_until_it_is_decided_again() {
    let call = write("s", "a");
    let decide = |bench: &mut Bench, decision, epoch| {
        let request = RecordDecision { epoch: Some(epoch), ..call.decision(decision) };
        bench
            .ledger
            .decide(&request, &ActorId::owner(), &[7; 32], at(0))
            .map(|step| step.reply)
            .map_err(|problem| problem.code)
    };
    for (again, admission) in [(Allow, "Admitted"), (Ask, "waits for approval"), (Deny, "denied")] {
        let mut bench = Bench::default();
        assert_eq!(decide(&mut bench, Allow, 0), Ok(Allow));
        bench.ledger.restraint.epoch = 5;
        assert_eq!(bench.admit(&call, "first"), Admission::Undecided);
        assert_eq!(decide(&mut bench, Allow, 4), Err(Code::Outdated));
        assert_eq!(decide(&mut bench, again, 5), Ok(again));
        assert!(format!("{:?}", bench.admit(&call, "first")).contains(admission), "{again}");
    }
}

#[test]
fn an_alarm_stops_a_call_that_is_allowed_and_lets_one_that_has_run_be_read() {
    let (ran, allowed) = (write("s", "a"), write("s", "b"));
    let mut bench = Bench::running(&ran);
    bench.decide(&allowed, Allow);
    bench.ledger.restraint.is_alarmed = true;
    assert!(matches!(bench.admit(&allowed, "first"), Refused { reason } if reason.contains("alarm")));
    assert!(bench.ledger.record_outcome(&ran.outcome(1)).is_ok());
    assert_eq!(bench.start(&ran), Finished { output: output(1) });
}
