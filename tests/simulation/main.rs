//! A seeded simulation of the pure cores: the turn loop, the policy, the ledger, the book and the verifier.
//!
//! The cores are the real ones. [`shells`] models the code around them step for step, [`world`] supplies time, a network
//! and faults, and [`witness`] holds the invariants. `CHANCERY_SEED=7` replays one run and prints its trace.

mod catalogue;
mod people;
mod run;
mod scenario;
mod shells;
mod witness;
mod world;

use std::{collections::BTreeMap, env, ops::Range, str::FromStr};

use strum::VariantArray;

use crate::{
    run::{Report, run},
    scenario::{Bug, Scenario},
    witness::{Invariant, Sight},
};

const QUICK_SEEDS: Range<u64> = 0..150;
const FULL_SEEDS: u64 = 5000;
/// How many seeds a planted bug may survive.
const HUNT: Range<u64> = 0..300;

fn setting<T: FromStr>(name: &str) -> Option<T> {
    env::var(name).ok().map(|value| value.trim().parse().unwrap_or_else(|_| panic!("{name} is not a whole number")))
}

fn passed(scenario: Scenario) -> Report {
    let report = run(scenario);
    if let Some(violation) = &report.violation {
        let last = &report.trace[report.trace.len().saturating_sub(40)..];
        panic!("{violation}\nReplay it with: {scenario}\nIts trace ends:\n{}", last.join("\n"));
    }
    report
}

/// A run that meets no trouble proves nothing, so each kind of trouble must turn up in one run of a hundred.
fn explore(seeds: Range<u64>) {
    let mut runs_with: BTreeMap<_, u64> = Sight::VARIANTS.iter().map(|&sight| (sight, 0)).collect();
    let (runs, mut steps, mut effects) = (seeds.end - seeds.start, 0, 0);
    for seed in seeds {
        let report = passed(Scenario::stormy(seed));
        report.sights.iter().for_each(|&sight| *runs_with.entry(sight).or_default() += 1);
        (steps, effects) = (steps + report.steps, effects + report.effects);
    }
    println!("{runs} runs, {steps} steps, {effects} effects. Runs with each sight: {runs_with:#?}");
    runs_with.retain(|_, count| *count * 100 < runs);
    assert!(runs_with.is_empty(), "too few of {runs} runs reach these states: {runs_with:?}");
}

fn crash_after_each_step(seed: u64) {
    let crash_points = passed(Scenario::calm(seed, None)).crash_points;
    for &step in &crash_points {
        assert!(passed(Scenario::calm(seed, Some(step))).sights.contains(&Sight::Crash));
    }
    println!("seed {seed}: {} crash points", crash_points.len());
    assert!(!crash_points.is_empty());
}

#[test]
fn the_invariants_hold_through_any_storm() {
    let Some(seed) = setting("CHANCERY_SEED") else { return explore(QUICK_SEEDS) };
    let crash = setting("CHANCERY_CRASH_AFTER");
    let report = run(crash.map_or(Scenario::stormy(seed), |step| Scenario::calm(seed, Some(step))));
    println!("{}", report.trace.join("\n"));
    report.violation.inspect(|violation| panic!("{violation}"));
}

#[test]
#[ignore = "make test-full"]
fn the_invariants_hold_for_many_more_seeds() {
    explore(QUICK_SEEDS.end..QUICK_SEEDS.end + setting("CHANCERY_SEEDS").unwrap_or(FULL_SEEDS));
}

#[test]
fn a_run_survives_a_crash_after_each_of_its_steps() {
    (0..2).for_each(crash_after_each_step);
}

#[test]
#[ignore = "make test-full"]
fn many_more_runs_survive_a_crash_after_each_of_their_steps() {
    (2..40).for_each(crash_after_each_step);
}

#[test]
fn a_seed_always_gives_the_same_trace() {
    let trace = |seed| run(Scenario::stormy(seed)).trace;
    for seed in 0..5 {
        assert_eq!(trace(seed), trace(seed));
    }
    assert_ne!(trace(0), trace(1));
}

fn is_caught(bug: Bug, invariant: Invariant) {
    let plant = |seed| run(Scenario { bug: Some(bug), ..Scenario::stormy(seed) });
    let breaks = |report: &Report| report.violation.as_ref().is_some_and(|found| found.invariant == invariant);
    let caught = HUNT.map(|seed| (seed, plant(seed))).find(|(_, report)| breaks(report));
    let (seed, report) =
        caught.unwrap_or_else(|| panic!("no seed in {HUNT:?} shows that {bug:?} breaks {invariant:?}"));
    println!("{bug:?}, seed {seed}: {}", report.trace.last().expect("a violation is traced"));
    assert_eq!(plant(seed).trace, report.trace, "a failing seed replays");
    passed(Scenario::stormy(seed));
}

#[test]
fn an_effect_without_an_allow_is_caught() {
    is_caught(Bug::LedgerAdmitsWhileAsking, Invariant::NoEffectWithoutAllow);
    is_caught(Bug::ExpiryApproves, Invariant::NoEffectWithoutAllow);
}

#[test]
fn a_repeated_effect_is_caught() {
    is_caught(Bug::LapsedCallRunsAgain, Invariant::NoEffectTwice);
}

#[test]
fn a_second_result_is_caught() {
    is_caught(Bug::AppendIgnoresSequence, Invariant::OneResultPerCall);
    is_caught(Bug::LateOutcomeOverrulesPerson, Invariant::OneResultPerCall);
}

#[test]
fn a_stranded_task_is_caught() {
    is_caught(Bug::AckBeforeCommit, Invariant::EveryTaskEndsOrWaits);
    is_caught(Bug::ResolutionWakesNoOne, Invariant::EveryTaskEndsOrWaits);
    is_caught(Bug::AnswerWakesNoOne, Invariant::EveryTaskEndsOrWaits);
}

#[test]
fn an_orphan_is_caught() {
    is_caught(Bug::CancelSparesSubagents, Invariant::SubagentsStayInBounds);
}

#[test]
fn a_forked_chain_is_caught() {
    is_caught(Bug::ReplicaCachesHeads, Invariant::EveryChainVerifies);
}
