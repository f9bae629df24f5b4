//! Carrying out faults, and undoing them.

use std::{cell::Cell, collections::HashMap, time::Duration};

use chancery_tests::{Cluster, Daemon, Signal};
use schemas::ServiceName;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    network::{Host, Network},
    schedule::{Fault, Harm, Member, Role},
};

const SUPERVISION: Duration = Duration::from_millis(500);

pub(crate) struct Havoc<'a> {
    cluster: &'a Cluster,
    network: &'a Network,
    /// A member suffers one fault at a time.
    turns: HashMap<Host, (Member, Mutex<()>)>,
    began: Instant,
    tools_resume_at: Cell<Instant>,
    /// How often a process has ended by itself.
    pub(crate) exits: Cell<usize>,
}

impl<'a> Havoc<'a> {
    pub(crate) fn new(cluster: &'a Cluster, network: &'a Network, members: &[Member]) -> Self {
        let turns = members.iter().map(|&member| (member.host, (member, Mutex::default()))).collect();
        let began = Instant::now();
        Self { cluster, network, turns, began, tools_resume_at: began.into(), exits: 0.into() }
    }

    /// Returns once the fault is over. A process that was killed has then been started, and may not be ready.
    pub(crate) async fn strike(&self, fault: &Fault, in_flight: impl Fn() -> usize) {
        let Fault { victim, harm, after, lasts } = fault;
        sleep(*after).await;
        let _turn = self.turns[&victim.host].1.lock().await;
        println!("{:6.1} s {:4} in flight  {fault}", self.began.elapsed().as_secs_f32(), in_flight());
        let daemon = self.daemon(victim);
        match harm {
            Harm::Kill => {
                daemon.kill().await;
                sleep(*lasts).await;
                daemon.start();
            }
            Harm::Pause => {
                if victim.role == Role::Service(ServiceName::Tools) {
                    self.tools_resume_at.update(|at| at.max(Instant::now() + *lasts));
                }
                daemon.signal(Signal::SIGSTOP);
                sleep(*lasts).await;
                daemon.signal(Signal::SIGCONT);
            }
            Harm::Partition { from } => {
                let peers: Vec<_> = from.iter().map(|peer| peer.host).collect();
                self.network.cut(victim.host, &peers).await;
                sleep(*lasts).await;
                self.network.heal(victim.host, &peers).await;
            }
        }
    }

    /// When the latest pause of a `tools` replica ended, or will end.
    pub(crate) fn tools_resume_at(&self) -> Instant {
        self.tools_resume_at.get()
    }

    /// Starts again what has ended by itself, as an orchestrator would.
    pub(crate) async fn supervise(&self) {
        loop {
            for (member, _) in self.turns.values().filter(|(_, turn)| turn.try_lock().is_ok()) {
                let daemon = self.daemon(member);
                if let Some(exit) = daemon.exit() {
                    println!("{member} ended by itself ({exit}): {}", daemon.log().lines().last().unwrap_or_default());
                    self.exits.update(|count| count + 1);
                    daemon.start();
                }
            }
            sleep(SUPERVISION).await;
        }
    }

    fn daemon(&self, member: &Member) -> &Daemon {
        if member.role == Role::Postgres {
            &self.cluster.postgres.daemon
        } else {
            self.cluster.member(&member.to_string())
        }
    }
}
