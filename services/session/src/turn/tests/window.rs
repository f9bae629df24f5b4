//! Conversations in a small window, and sessions that forget.

use std::collections::BTreeSet;

use schemas::{event::Event, models::Traits};

use super::*;

const FRAME: u64 = 600;
const ROOMY: Limits = Limits { model_calls: 1000, tokens: u64::MAX, ..LIMITS };

fn window(tokens: u64) -> Traits {
    Traits { context_tokens: Some(tokens), ..Traits::default() }
}

/// Text of about this weight.
fn words(weight: usize) -> String {
    "abc ".repeat(weight.max(1))
}

impl Run {
    fn say(&mut self, prompt: String) {
        let Input::Task { submission, tools } = task(&format!("t{}", self.log.len())) else { unreachable!() };
        self.deliver(Input::Task { submission: Submission { prompt, ..submission }, tools });
    }

    fn conclude(&mut self, outcome: Outcome) {
        let (done, driver) = (Input::Done(self.session.actions().remove(0), outcome), self.session.driver().unwrap());
        self.append(self.session.plan(&[done], driver, self.now, &ROOMY).unwrap().unwrap());
    }

    fn fit(&self, tokens: u64) -> Fit {
        self.session.conversation().unwrap().fit(&window(tokens), || FRAME)
    }

    fn after_turns(turns: usize, weight: usize) -> Self {
        let mut run = Self::new();
        for _ in 0..turns {
            run.say(words(weight));
            run.conclude(reply(&words(weight), &[]));
        }
        run
    }
}

#[test]
fn at_seventy_per_cent_all_but_the_last_eight_messages_go() {
    let mut run = Run::after_turns(10, 91);
    run.say(words(91));
    assert!(matches!(run.fit(3859), Fit::Send { weight: Some(2700), .. }));
    assert!(matches!(run.fit(3858), Fit::Compact { replaces: 13, forks: false }));
}

#[test]
fn a_cut_that_would_part_a_call_from_its_result_keeps_both() {
    let mut run = Run::after_turns(1, 900);
    run.say(words(1));
    for round in 0..6 {
        run.conclude(reply("", &["read"]));
        run.conclude(found(&round.to_string()));
    }
    // Calls and results come in pairs, so it takes an odd message for the eighth from the end to be a result.
    run.session.history.push(Message::user("Again").into());
    let history = run.session.history();
    let Fit::Compact { replaces, .. } = run.fit(3500) else { panic!("{:?}", run.fit(3500)) };
    assert_eq!((history[history.len() - 8].role, history.len() - replaces), (Role::Tool, 9));
}

#[test]
fn still_over_ninety_per_cent_a_new_task_forks_from_the_summary_unless_there_is_none() {
    for (outcome, has_moved) in [(reply("In short.", &[]), true), (failure(Code::ModelUnreachable), false)] {
        let mut run = Run::after_turns(2, 700);
        run.say(words(400));
        let Fit::Compact { replaces: 4, forks: true } = run.fit(4096) else { panic!("{:?}", run.fit(4096)) };
        run.conclude(Outcome::Crowded { replaces: 4, forks: true });
        run.conclude(outcome);
        assert_eq!((run.session.moved_to().is_some(), run.session.history().len()), (has_moved, 2));
    }
}

#[test]
fn a_prompt_that_can_never_fit_costs_no_summary_and_no_fork() {
    let mut run = Run::after_turns(10, 10);
    run.say(words(3500));
    assert!(matches!(run.fit(4096), Fit::TooLong(_)));
}

/// A provider that counts `density` tenths of a token for each of our guess, and a world that answers by `dice`.
fn converse(tokens: u64, density: u64, dice: &[(u8, usize)]) {
    let (mut run, mut is_tainted, mut is_calibrated, mut in_a_row) = (Run::new(), false, false, 0);
    let counted = |weight| weight * density / 10;
    for &(die, size) in dice {
        let Some(action) = run.session.actions().into_iter().next() else {
            run.say(words(if is_calibrated { size / 8 } else { 1 }));
            continue;
        };
        let conversation = run.session.conversation().unwrap();
        let outcome = match action {
            Action::Think { .. } => match run.fit(tokens) {
                Fit::Send { messages, weight } => {
                    assert_valid(&messages);
                    let sent = FRAME + messages.iter().map(|sent| weight::of_message(sent, &window(0))).sum::<u64>();
                    let wrappers = 16 * messages.iter().flat_map(|message| &message.parts).count() as u64;
                    assert!(counted(weight.unwrap()) <= tokens && sent <= weight.unwrap() + wrappers, "{sent}");
                    let prompt = &run.session.current().unwrap().prompt;
                    assert!(messages.iter().any(|message| message.text().ends_with(prompt)));
                    assert_eq!(messages.iter().any(Message::is_tainted), is_tainted);
                    let calls = &["read"; 3][..usize::from(die % 4)];
                    let Outcome::Replied(mut reply) = reply(&words(size / 16), calls) else { unreachable!() };
                    (reply.usage.input_tokens, is_calibrated, in_a_row) = (counted(weight.unwrap()), true, 0);
                    Outcome::Weighed { reply, weight: weight.unwrap() }
                }
                Fit::Compact { replaces, .. } => {
                    in_a_row += 1;
                    assert!(in_a_row <= 3);
                    Outcome::Crowded { replaces, forks: false }
                }
                Fit::TooLong(problem) => {
                    let prompt = weight::of_text(&run.session.current().unwrap().prompt);
                    assert!(counted(FRAME + prompt) > tokens * 8 / 10, "{problem}");
                    in_a_row = 0;
                    Outcome::Failed(problem)
                }
            },
            Action::Summarise { replaces, .. } => {
                let room = conversation.room(&window(tokens));
                let excerpt = compaction::excerpt_within(&conversation.older(replaces), room.excerpt).unwrap();
                assert!(counted(weight::of_text(&(excerpt + &room.instruction())) + room.summary) <= tokens);
                let Outcome::Replied(written) = reply(&words(size), &[]) else { unreachable!() };
                let reply = if die < 4 { Err(Problem::new(Code::ModelUnreachable, "down")) } else { Ok(written) };
                Outcome::Summarised { reply, room }
            }
            _ => {
                is_tainted = true;
                found(&format!("{} {}", run.log.len(), words(if die < 4 { size * 3 } else { size / 20 })))
            }
        };
        run.conclude(outcome);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_request_is_valid_and_fits_and_keeps_its_prompt_and_its_taint(
        tokens in 2000..6000_u64,
        density in 7..20_u64,
        dice in prop::collection::vec((0..16_u8, 0..8000_usize), 1..120),
    ) {
        converse(tokens, density, &dice);
    }

    #[test]
    fn a_session_that_is_stored_and_forgets_after_each_entry_wants_the_same_work(
        moves in prop::collection::vec((0..16_u8, 0..60_usize), 1..80),
    ) {
        let mut run = Run::new();
        let mut stored = run.session.clone();
        for (kind, pick) in moves {
            let seen = run.log.len();
            play(&mut run, kind, pick);
            run.log[seen..].iter().for_each(|entry| stored.apply(entry));
            stored.forget(&stored.past(&[], &BTreeSet::new()));
            stored = serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap();

            let view = |session: &Session| {
                let (task, driver) = (session.current().and_then(|task| session.task(&task.task_id)), session.driver());
                let touched: Vec<_> = driver.iter().flat_map(|driver| session.touched_by(&driver.input)).collect();
                let touched: Vec<_> = touched.into_iter().map(|task| session.task(task)).collect();
                (session.actions(), session.history().to_vec(), task, driver.cloned(), touched, session.deadline(&LIMITS))
            };
            prop_assert_eq!(view(&stored), view(&run.session));
            if run.session.current().is_none() {
                prop_assert!(stored.ended.is_empty() && stored.touched.is_empty() && stored.claims.is_empty());
            }
        }
    }
}

#[test]
fn a_compaction_that_an_earlier_release_logged_folds_as_it_did() {
    let mut run = Run::after_turns(2, 1);
    run.say("Go on".into());
    let (task_id, summary) = (run.session.current().unwrap().task_id.clone(), Message::user("In short"));
    let events = json!([
        {"type": "compaction_started", "task_id": task_id, "replaces": 3},
        {"type": "compacted", "task_id": task_id, "summary": summary, "usage": Usage::default()},
    ]);
    let events: Vec<Event> = serde_json::from_value(events).unwrap();
    run.append(Entry { events, claims: false, ..run.log.last().unwrap().clone() });
    assert_eq!(run.prompt().iter().map(Message::text).collect::<Vec<_>>(), ["In short", "abc ", "Go on"]);
}
