use std::time::Duration;

use futures::future::join_all;
use proptest::{prelude::*, test_runner::RngSeed};
use schemas::{
    Timestamp,
    budgets::{Amount, Period, Terms},
    money::Money,
    task::Usage,
};
use serde_json::{Value, json};

use super::*;
use crate::{
    prices::Peak,
    store::{
        Claim, Entry, LEASE,
        tests::{empty_store, entry},
    },
};

const DAY: Duration = Duration::from_hours(24);
const PEAK: Peak = Peak { input: Money::from_nanos(1_234_567), output: Money::from_nanos(7_654_321) };

fn payer(org: &str, actor: &str, tasks: &[&str]) -> Payer {
    let tasks = tasks.iter().map(|task| task.parse().unwrap()).collect();
    Payer { agent: "default".into(), tasks, ..Payer::new(&Context::new(org.parse().unwrap(), actor.parse().unwrap())) }
}

async fn budgets(folder: &tempfile::TempDir, configured: Value) -> Arc<Budgets> {
    Budgets::new(&serde_json::from_value(json!({"budgets": configured})).unwrap(), &empty_store(folder).await)
}

fn worst(input_tokens: u64, output_tokens: u64) -> Worst {
    Worst { input_tokens, output_tokens, peak: Some(PEAK) }
}

impl Budgets {
    async fn claim(&self, entry: &Entry, worst: Worst) -> Verdict {
        let caps = self.caps(&entry.payer).await.unwrap();
        self.store.reserve(Claim { entry: entry.clone(), worst, caps }).await.unwrap()
    }

    async fn balances(&self, payer: &Payer, now: Timestamp) -> Vec<(Cap, Balance)> {
        let (context, mut balances) = (Context::system(payer.org.clone()), Vec::new());
        for cap in self.caps(payer).await.unwrap() {
            let balance = self.store.of(&context).balance(&cap.terms, &cap.subject, now).await.unwrap();
            balances.push((cap, balance));
        }
        balances
    }
}

#[tokio::test]
async fn a_budget_binds_its_own_subjects_and_a_named_one_replaces_the_general() {
    let folder = tempfile::tempdir().unwrap();
    let configured = json!({
        "each": {"scope": "person", "period": "day", "limit": {"tokens": 1}},
        "ann": {"scope": "person", "subject": "ann", "period": "day", "limit": {"tokens": 2}},
        "task": {"scope": "task", "limit": {"tokens": 1}},
        "child": {"scope": "task", "subject": "child", "limit": {"tokens": 1}},
        "agent": {"scope": "agent", "period": "day", "limit": {"tokens": 1}},
        "theirs": {"scope": "org", "subject": "theirs", "period": "day", "limit": {"tokens": 1}},
    });
    let (budgets, ours) = (budgets(&folder, configured).await, Context::system("ours".parse().unwrap()));
    let limit = Amount::Tokens(9);
    let terms = Terms { scope: Scope::Person, subject: Some("bob".into()), period: Some(Period::Day), limit };
    budgets.store.of(&ours).set_budget(&"bob".parse().unwrap(), &terms).await.unwrap();

    for (payer, expected) in [
        (payer("ours", "ann", &["root", "child", "leaf"]), "agent:default ann:ann child:child task:root"),
        (payer("ours", "bob", &["root"]), "agent:default each:bob task:root bob:bob"),
        (Payer { agent: String::new(), ..payer("theirs", "bob", &[]) }, "each:bob theirs:theirs"),
    ] {
        let caps = budgets.caps(&payer).await.unwrap();
        assert_eq!(Vec::from_iter(caps.iter().map(|cap| format!("{}:{}", cap.id, cap.subject))).join(" "), expected);
    }
}

#[tokio::test]
async fn a_call_that_ends_after_midnight_is_paid_for_by_the_day_that_let_it_in() {
    let folder = tempfile::tempdir().unwrap();
    let budgets = budgets(&folder, json!({"b": {"scope": "org", "period": "day", "limit": {"tokens": 15}}})).await;
    let (payer, tomorrow) = (payer("ours", "ann", &["t"]), Timestamp::default() + DAY);
    let late = entry(payer.clone(), Timestamp::from_millis(tomorrow.millis() - 1));
    assert_eq!(budgets.claim(&late, worst(10, 5)).await, Verdict::Granted(worst(10, 5)));
    assert_eq!(budgets.claim(&entry(payer.clone(), late.started_at), worst(1, 0)).await, Verdict::Crowded);
    budgets.store.settle(Entry { ended_at: tomorrow, ..late.clone() }).await.unwrap();

    let refused = budgets.claim(&entry(payer.clone(), late.started_at), worst(1, 0)).await;
    assert!(matches!(refused, Verdict::Refused(Scope::Org, _)), "{refused:?}");
    assert_eq!(budgets.claim(&entry(payer, tomorrow), worst(10, 5)).await, Verdict::Granted(worst(10, 5)));
}

#[tokio::test]
async fn a_reservation_is_charged_once_and_only_when_no_one_keeps_it() {
    let folder = tempfile::tempdir().unwrap();
    let budgets = budgets(&folder, json!({"b": {"scope": "task", "limit": {"tokens": 1000}}})).await;
    let (call, now) = (entry(payer("ours", "ann", &["t"]), Timestamp::now()), Timestamp::now());
    let hold = budgets.reserve(&call, worst(100, 50), DAY, &Default::default()).await.unwrap();
    let after_tending = async |at, may_charge| {
        budgets.tend(at, may_charge).await.unwrap();
        let Balance { spent, reserved, .. } = budgets.balances(&call.payer, at).await[0].1;
        (spent, reserved)
    };
    assert_eq!(after_tending(now + DAY, true).await, (0, 150));
    drop(hold);
    assert_eq!(after_tending(now + LEASE / 2, true).await, (0, 150));
    assert_eq!(after_tending(now + DAY, false).await, (0, 150));
    assert_eq!(after_tending(now + DAY, true).await, (150, 0));
    assert_eq!(budgets.store.settle(call.clone()).await, Ok(false));
    assert_eq!(after_tending(now + DAY, true).await, (150, 0));
}

#[derive(Debug, Clone)]
enum Step {
    /// At once, so that they share a transaction: who, the input, and the output.
    Reserve(Vec<(usize, u64, u64)>),
    /// Which call, and what percentage of its room it used.
    Settle(prop::sample::Index, u64),
    Release(prop::sample::Index),
    /// Every open reservation loses its replica.
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => prop::collection::vec((0..4_usize, 1..900_u64, 0..900_u64), 1..5).prop_map(Step::Reserve),
        6 => (any::<prop::sample::Index>(), 0..=100_u64).prop_map(|(call, used)| Step::Settle(call, used)),
        1 => any::<prop::sample::Index>().prop_map(Step::Release),
        1 => Just(Step::Crash),
    ]
}

async fn play(limits: [u64; 3], steps: Vec<Step>) {
    let folder = tempfile::tempdir().unwrap();
    let configured = json!({
        "org": {"scope": "org", "period": "month", "limit": {"tokens": limits[0] * 2}},
        "person": {"scope": "person", "period": "day", "limit": {"dollars": Money::from_nanos(limits[1] * 4)}},
        "task": {"scope": "task", "limit": {"tokens": limits[2]}},
    });
    let (budgets, now) = (budgets(&folder, configured).await, Timestamp::now());
    let payers = [
        ("ours", "ann", &["a"][..]),
        ("ours", "ann", &["a", "child"]),
        ("ours", "bob", &["b"]),
        ("theirs", "ann", &["a"]),
    ];
    let payers = payers.map(|(org, actor, tasks)| payer(org, actor, tasks));
    let (mut open, mut charged) = (Vec::<(Entry, Worst)>::new(), Vec::new());
    for step in steps {
        match step {
            Step::Reserve(wanted) => {
                let calls =
                    Vec::from_iter(wanted.iter().map(|&(who, i, o)| (entry(payers[who].clone(), now), worst(i, o))));
                let verdicts = join_all(calls.iter().map(|(call, worst)| budgets.claim(call, *worst))).await;
                let is_crowded = verdicts.contains(&Verdict::Crowded);
                for ((call, worst), verdict) in calls.into_iter().zip(verdicts) {
                    if let Verdict::Granted(room) = verdict {
                        assert!(room.input_tokens == worst.input_tokens && room.output_tokens <= worst.output_tokens);
                        open.push((call, room));
                    }
                }
                assert!(!(is_crowded && open.is_empty()), "a call would wait for nothing");
            }
            Step::Settle(call, percent) if !open.is_empty() => {
                let (call, room) = open.swap_remove(call.index(open.len()));
                let used = worst(room.input_tokens * percent / 100, room.output_tokens * percent / 100);
                let row =
                    Entry { usage: Usage { estimated: false, ..used.usage() }, cost: used.cost(), ..call.clone() };
                for is_new in [true, false] {
                    assert_eq!(budgets.store.settle(row.clone()).await, Ok(is_new));
                }
                charged.push((call, used));
            }
            Step::Release(call) if !open.is_empty() => {
                budgets.store.release(open.swap_remove(call.index(open.len())).0.message_id).await.unwrap();
            }
            Step::Crash => {
                budgets.tend(now + DAY, true).await.unwrap();
                charged.append(&mut open);
            }
            Step::Settle(..) | Step::Release(_) => {}
        }
        for payer in &payers[1..] {
            for (cap, Balance { spent, reserved, .. }) in budgets.balances(payer, now).await {
                let sum = |calls: &[(Entry, Worst)]| -> u64 {
                    let own = calls.iter().filter(|(call, _)| call.payer.org == payer.org && cap.counts(&call.payer));
                    own.map(|(_, room)| room.units(cap.terms.limit).unwrap()).sum()
                };
                assert_eq!((spent, reserved), (sum(&charged), sum(&open)), "{cap:?}");
                assert!(spent + reserved <= cap.terms.limit.units(), "{cap:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(80), ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_the_books_balance_and_no_limit_is_passed(
        limits in prop::array::uniform3(0..6000_u64),
        steps in prop::collection::vec(step(), 1..30),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(play(limits, steps));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(80), ..ProptestConfig::default() })]

    #[test]
    fn a_lowered_ceiling_is_the_highest_that_fits(nanos in 0..100_000_u64, input in 0..20_000_u64) {
        let room = Amount::Dollars(Money::from_nanos(nanos));
        let fits = |output| worst(input, output).units(room) <= Some(nanos);
        match worst(input, 0).output_within(room) {
            Some(output) => prop_assert!(fits(output) && !fits(output + 1)),
            None => prop_assert!(!fits(0)),
        }
    }
}
