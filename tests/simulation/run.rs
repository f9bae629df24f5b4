//! One run: a storm, during which the operator leaves, and then a calm, during which the operator comes back.

use std::{cell::Cell, collections::BTreeSet, rc::Rc, time::Duration};

use schemas::Timestamp;

use crate::{
    people,
    scenario::{Faults, Scenario},
    witness::{Invariant, Sight, Violation, audit},
    world::{Node, Role, Weather, World},
};

/// Outlasts every client's last word.
const STORM: Duration = Duration::from_secs(70);
const TIME_TO_SETTLE: Duration = Duration::from_secs(900);
/// A timer that is further off than this is the day-long expiry of an approval or a question.
const SOON: Duration = Duration::from_secs(3600);

pub(crate) struct Report {
    pub violation: Option<Violation>,
    pub trace: Vec<String>,
    pub sights: BTreeSet<Sight>,
    pub steps: u64,
    /// The steps that a process took while there was work in hand.
    pub crash_points: Vec<u64>,
    pub effects: usize,
}

struct Run {
    node: Node,
    steps: u64,
    crash_points: Vec<u64>,
}

pub(crate) fn run(scenario: Scenario) -> Report {
    let mut run = Run { node: World::new(scenario).outside(), steps: 0, crash_points: Vec::new() };
    let violation = run.play().err();
    let witness = &run.node.witness;
    Report {
        violation,
        trace: run.node.trace.take(),
        sights: witness.sights.take(),
        steps: run.steps,
        crash_points: std::mem::take(&mut run.crash_points),
        effects: witness.effects(),
    }
}

impl Run {
    fn play(&mut self) -> Result<(), Violation> {
        let (node, is_operator_present) = (self.node.clone(), Rc::new(Cell::new(true)));
        let is_stormy = node.scenario.faults == Faults::Storm;
        if is_stormy {
            node.weather.set(Weather::draw(&node));
        }
        node.note(format_args!("{:?}", node.weather.get()));
        for number in 0..if is_stormy { 6 } else { 2 } {
            node.spawn(|node| people::client(node, number));
        }
        node.spawn(|node| people::operator(node, is_operator_present.clone()));
        let operator_leaves_at = node.millis(10_000..STORM.as_millis() as u64);
        self.until(|node| node.scheduler.elapsed() >= operator_leaves_at)?;

        node.note("the operator leaves");
        is_operator_present.set(false);
        self.until(|node| node.scheduler.elapsed() >= STORM)?;

        node.note("the storm is over");
        node.weather.take();
        self.until(is_at_rest)?;
        audit::tasks(&node);
        node.witness.verdict()?;

        node.note("the operator is back");
        is_operator_present.set(true);
        self.until(|node| is_at_rest(node) && !audit::is_anything_asked(node))?;
        audit::tasks(&node);
        audit::chains(&node);
        node.witness.verdict()
    }

    fn until(&mut self, is_done: impl Fn(&Node) -> bool) -> Result<(), Violation> {
        let limit = self.node.scheduler.elapsed() + TIME_TO_SETTLE;
        loop {
            self.node.witness.verdict()?;
            if is_done(&self.node) {
                return Ok(());
            } else if self.node.scheduler.elapsed() > limit {
                self.node.violate(Invariant::EveryTaskEndsOrWaits, "the system never comes to rest");
            } else {
                self.step();
            }
        }
    }

    fn step(&mut self) {
        let stepped = self.node.world.node(self.node.scheduler.step());
        self.steps += 1;
        if stepped.process.role == Role::Outside {
            return;
        }
        if !stepped.stores.broker.borrow().queue.is_empty() {
            self.crash_points.push(self.steps);
        }
        if stepped.scenario.faults == Faults::CrashAfter(Some(self.steps)) {
            stepped.crash(Duration::from_secs(1));
        } else {
            stepped.tempt_fate();
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // The jobs own the world that owns them.
        self.node.scheduler.kill(|_| true);
        if std::thread::panicking() {
            eprintln!("Replay it with: {}", self.node.scenario);
        }
    }
}

/// Whether nothing more will happen soon unless a person acts.
fn is_at_rest(node: &Node) -> bool {
    let is_far = |due: Timestamp| due.since(node.now()) > SOON;
    node.stores.broker.borrow().queue.is_empty()
        && node.is_all_running()
        && node.stores.outbox.borrow().values().copied().all(is_far)
        && node.stores.receipts.borrow().ledger.calls.values().all(|entry| entry.due_at().is_none_or(is_far))
}
