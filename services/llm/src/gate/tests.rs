use std::{pin::pin, time::Duration};

use futures::{FutureExt, poll};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{queue::MINUTE, *};

fn limits([calls, requests, tokens]: [u32; 3]) -> Limits {
    let [calls, requests, tokens] = [calls, requests, tokens].map(NonZeroU32::new);
    Limits { calls, requests, tokens }
}

fn org(name: char) -> OrgId {
    name.to_string().parse().unwrap()
}

/// Each call's waker is its ticket and its organisation.
struct Desk {
    queue: Queue<(u64, char)>,
    tickets: u64,
    now: Instant,
}

impl Desk {
    fn new(set: [u32; 3]) -> Self {
        Self { queue: Queue::new(limits(set)), tickets: 0, now: Instant::now() }
    }

    fn join(&mut self, name: char, calls: usize, tokens: u64) {
        for _ in 0..calls {
            self.tickets += 1;
            assert_eq!(self.queue.join(&org(name), tokens, (self.tickets, name)), self.tickets);
        }
    }

    /// Lets the next call in, after as long a wait as it takes, unless another has to end first.
    fn admit(&mut self) -> Option<(u64, char)> {
        let head = *self.queue.head()?;
        loop {
            match self.queue.admit(head.0, self.now) {
                Verdict::Go => return Some(head),
                Verdict::Wait => return None,
                Verdict::WaitUntil(then) => self.now = then,
            }
        }
    }

    fn serve(&mut self, calls: usize) -> String {
        let serve = |_| {
            let (ticket, name) = self.admit().unwrap();
            self.queue.leave(&org(name), ticket);
            name
        };
        (0..calls).map(serve).collect()
    }
}

#[test]
fn a_latecomer_takes_turns_with_a_backlog_and_has_no_credit_for_its_idleness() {
    for set in [[1, 0, 0], [0, 2, 0]] {
        let mut desk = Desk::new(set);
        desk.join('a', 100, 10);
        assert_eq!(desk.serve(20), "a".repeat(20));
        desk.join('b', 3, 10);
        desk.join('c', 1, 10);
        assert_eq!(desk.serve(8), "bcababaa");
    }
}

#[test]
fn limited_tokens_are_shared_as_tokens() {
    let mut desk = Desk::new([0, 0, 1000]);
    desk.join('a', 10, 300);
    desk.join('b', 10, 100);
    assert_eq!(desk.serve(8), "abbbabbb");
}

#[test]
fn output_counts_once_it_is_known_and_an_outsize_call_gets_an_empty_minute() {
    let mut desk = Desk::new([0, 0, 1000]);
    let start = desk.now;
    desk.queue.charge(950, start);
    for (tokens, minutes) in [(50, 0), (1, 1), (5000, 2), (1, 3)] {
        desk.join('a', 1, tokens);
        desk.serve(1);
        assert_eq!(desk.now - start, MINUTE * minutes, "{tokens}");
    }
}

#[test]
fn replicas_together_stay_within_a_limit_that_is_not_below_their_number() {
    assert_eq!(limits([2, 100, 0]).share(NonZeroU32::new(3).unwrap()), limits([1, 33, 0]));
    assert_eq!(limits([2, 100, 0]).stricter(limits([5, 50, 7])), limits([2, 50, 7]));
}

#[tokio::test]
async fn a_call_that_stops_waiting_hands_its_turn_on() {
    let (gate, a) = (Gate::new(limits([1, 0, 0])), org('a'));
    let first = gate.enter(&a, 0).await;
    let (mut second, mut third) = (gate.enter(&a, 0).boxed(), pin!(gate.enter(&a, 0)));
    assert!(poll!(&mut second).is_pending() && poll!(&mut third).is_pending());
    drop(first);
    assert!(poll!(&mut third).is_pending());
    drop(second);
    assert!(poll!(&mut third).is_ready());
    assert_eq!(gate.waiting(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_limit_is_ever_passed_and_every_call_goes(
        set in (1..5_u32, 1..9_u32, 100..500_u32),
        steps in prop::collection::vec((prop::char::range('a', 'c'), 1..100_u64, 0..40_u64, any::<bool>()), 1..60),
    ) {
        let (mut desk, mut open, mut sent) = (Desk::new(set.into()), Vec::new(), Vec::new());
        for step in 0..steps.len() * 2 {
            let step = steps.get(step);
            if let Some(&(name, tokens, seconds, _)) = step {
                desk.join(name, 1, tokens);
                desk.now += Duration::from_secs(seconds);
            }
            if step.is_none_or(|step| step.3) && let Some((ticket, name)) = open.pop() {
                desk.queue.leave(&org(name), ticket);
            }
            while let Some(call) = desk.admit() {
                open.push(call);
                sent.push((desk.now, steps[usize::try_from(call.0).unwrap() - 1].1));
                let minute: Vec<_> = sent.iter().filter(|call| call.0 + MINUTE > desk.now).map(|call| call.1).collect();
                prop_assert!(open.len() <= set.0 as usize && minute.len() <= set.1 as usize);
                prop_assert!(minute.iter().sum::<u64>() <= set.2.into());
            }
        }
        prop_assert_eq!(sent.len(), steps.len());
    }
}
