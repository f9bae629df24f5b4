//! What goes wrong, and how often.

use std::{rc::Rc, time::Duration};

use super::{Node, Role, World};
use crate::witness::Sight;

/// Longer than a short task's working time and its driver's grace together.
const OUTAGE: Duration = Duration::from_secs(90);
const VICTIM_FRAILTY: f64 = 12.0;

/// Probabilities. The default is calm.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Weather {
    /// For each message.
    pub loss: f64,
    pub duplication: f64,
    pub delay: f64,
    /// For each step.
    crash: f64,
    pause: f64,
    outage: f64,
    /// Its processes crash and stall far more often than the rest, which so stay up to meet the consequences.
    victim: Option<Role>,
    /// For each call that was not allowed: `session` asks `tools` to run it all the same.
    pub trespass: f64,
}

impl Weather {
    /// Each seed leaves some faults out, since one kind in plenty can hide another.
    pub(crate) fn draw(world: &World) -> Self {
        use Role::*;
        let up_to = |most: f64| most * world.pick(&[0.0, 0.3, 1.0, 1.0]);
        Self {
            loss: up_to(0.05),
            duplication: up_to(0.3),
            delay: up_to(0.08),
            crash: up_to(0.004),
            pause: up_to(0.008),
            outage: up_to(0.0005),
            victim: Some(world.pick(&[Session, Session, Permissions, Tools, Tools, Tools, Receipts, Broker])),
            trespass: up_to(0.5),
        }
    }
}

impl Node {
    /// Called after each of this process's steps.
    pub(crate) fn tempt_fate(&self) {
        let weather = self.weather.get();
        let frailty = if weather.victim == Some(self.process.role) { VICTIM_FRAILTY } else { 1.0 };
        if self.chance(weather.crash * frailty) {
            self.crash(self.millis(100..4000));
        } else if self.chance(weather.pause * frailty) {
            self.saw(Sight::Pause);
            self.process.paused_until.set(self.scheduler.elapsed() + self.millis(500..12_000));
        } else if self.chance(weather.outage) {
            self.saw(Sight::Outage);
            let mut replicas = self.processes.borrow().clone();
            replicas.retain(|process| process.role == self.process.role);
            replicas.into_iter().for_each(|process| self.world.node(process).crash(OUTAGE));
        }
    }

    pub(crate) fn crash(&self, restart_after: Duration) {
        self.saw(Sight::Crash);
        self.scheduler.kill(|process| process.instance == self.process.instance);
        self.processes.borrow_mut().retain(|process| !Rc::ptr_eq(process, &self.process));
        self.world.start(self.process.role, restart_after);
    }

    /// A replica that has started. It may be paused, which no sender can know.
    pub(crate) fn any(&self, role: Role) -> Option<Self> {
        let mut replicas = self.processes.borrow().clone();
        replicas.retain(|process| process.role == role && process.starts_at <= self.scheduler.elapsed());
        (!replicas.is_empty()).then(|| self.world.node(self.pick(&replicas)))
    }
}

impl World {
    pub(crate) fn is_all_running(&self) -> bool {
        self.processes.borrow().iter().all(|process| process.paused_until.get() <= self.scheduler.elapsed())
    }
}
