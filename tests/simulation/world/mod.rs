//! The simulated installation: its processes, its clock, its dice and what survives a crash.

mod faults;
mod network;
mod scheduler;

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
    ops::{Deref, Range},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::future::{Either, select};
use permissions::policy::Policy;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use schemas::{InstanceId, Timestamp, tools::Catalogue};
use session::turn::Limits;

pub(crate) use self::faults::Weather;
use self::scheduler::Scheduler;
use crate::{
    catalogue,
    scenario::{Bug, Scenario},
    shells::{Stores, clerk},
    witness::{Sight, Witness},
};

const EPOCH_MILLIS: i64 = 1_800_000_000_000;
const MAX_SKEW_MILLIS: u64 = 800;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Session,
    Permissions,
    Tools,
    Receipts,
    Broker,
    /// People, timers and messages on their way, none of which can crash.
    Outside,
}

/// One life of one replica.
pub(crate) struct Process {
    pub role: Role,
    pub instance: InstanceId,
    /// How far its clock is ahead.
    skew: Duration,
    starts_at: Duration,
    paused_until: Cell<Duration>,
}

pub(crate) struct World {
    pub scenario: Scenario,
    pub scheduler: Scheduler,
    pub weather: Cell<Weather>,
    pub catalogue: Catalogue,
    pub policy: Policy,
    pub limits: Limits,
    pub approval_lifetime: Duration,
    pub stores: Stores,
    pub witness: Witness,
    pub trace: RefCell<Vec<String>>,
    dice: RefCell<Xoshiro256PlusPlus>,
    processes: RefCell<Vec<Rc<Process>>>,
}

impl World {
    pub(crate) fn new(scenario: Scenario) -> Rc<Self> {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(scenario.seed);
        let model_calls = if dice.random_bool(0.5) { 4 } else { 16 };
        let mut either = |short, long| Duration::from_secs(if dice.random_bool(0.5) { short } else { long });
        let world = Rc::new(Self {
            scenario,
            scheduler: Scheduler::new(),
            weather: Cell::default(),
            catalogue: catalogue::catalogue(),
            policy: catalogue::policy(),
            limits: Limits { model_calls, tokens: 1000, work: either(15, 120), repeats: 3, depth: 2 },
            approval_lifetime: either(6, 86_400),
            stores: Stores::default(),
            witness: Witness::default(),
            trace: RefCell::default(),
            dice: RefCell::new(dice),
            processes: RefCell::default(),
        });
        let replicas = [(Role::Session, 3), (Role::Permissions, 2), (Role::Tools, 2), (Role::Receipts, 2)];
        for (role, count) in [(Role::Outside, 1), (Role::Broker, 1)].into_iter().chain(replicas) {
            (0..count).for_each(|_| world.start(role, Duration::ZERO));
        }
        world
    }

    fn start(self: &Rc<Self>, role: Role, after: Duration) {
        let instance = format!("{role:?}-{}", self.scheduler.serial()).parse().expect("the name is an id");
        let (skew, starts_at) = (self.millis(0..MAX_SKEW_MILLIS), self.scheduler.elapsed() + after);
        let process = Rc::new(Process { role, instance, skew, starts_at, paused_until: Cell::new(starts_at) });
        self.processes.borrow_mut().push(process.clone());
        if role == Role::Receipts {
            self.node(process).spawn(clerk::boot_and_sweep);
        }
    }

    pub(crate) fn node(self: &Rc<Self>, process: Rc<Process>) -> Node {
        Node { world: self.clone(), process }
    }

    pub(crate) fn outside(self: &Rc<Self>) -> Node {
        self.node(self.processes.borrow()[0].clone())
    }

    pub(crate) fn has(&self, bug: Bug) -> bool {
        self.scenario.bug == Some(bug)
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.dice.borrow_mut().random_bool(probability)
    }

    pub(crate) fn roll(&self, range: Range<u64>) -> u64 {
        self.dice.borrow_mut().random_range(range)
    }

    pub(crate) fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.roll(range))
    }

    pub(crate) fn pick<T: Clone>(&self, among: &[T]) -> T {
        among[self.roll(0..among.len() as u64) as usize].clone()
    }
}

/// The world, as one process meets it.
#[derive(Clone)]
pub(crate) struct Node {
    pub world: Rc<World>,
    pub process: Rc<Process>,
}

impl Deref for Node {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Node {
    /// By this process's clock.
    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_millis(EPOCH_MILLIS) + self.scheduler.elapsed() + self.process.skew
    }

    /// How long ago it started, or came out of its last pause.
    pub(crate) fn age(&self) -> Duration {
        self.scheduler.elapsed() - self.process.paused_until.get()
    }

    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(&self, work: impl FnOnce(Self) -> F) {
        self.scheduler.spawn(self.process.clone(), Box::pin(work(self.clone())));
    }

    pub(crate) async fn sleep(&self, span: Duration) {
        self.scheduler.sleep(span).await;
    }

    /// Ends a step. The process may crash or stall here, and others may run.
    pub(crate) async fn breathe(&self) {
        self.sleep(self.millis(1..10)).await;
    }

    pub(crate) async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.sleep(limit))).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    }

    pub(crate) fn note(&self, what: impl Display) {
        let (seconds, who) = (self.scheduler.elapsed().as_secs_f64(), self.process.instance.as_str());
        self.trace.borrow_mut().push(format!("{seconds:8.3} {who:16} {what}"));
    }

    pub(crate) fn saw(&self, sight: Sight) {
        self.note(format_args!("{sight:?}"));
        self.witness.sights.borrow_mut().insert(sight);
    }
}
