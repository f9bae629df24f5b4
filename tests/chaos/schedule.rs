//! Which faults strike, on whom and for how long. It follows from the seed alone.

use std::{fmt, time::Duration};

use rand::{Rng, RngExt, seq::IndexedRandom};
use schemas::ServiceName;

use crate::network::Host;

const NATS_NODES: usize = chancery_tests::NODES.len();
const REPLICAS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Nats,
    Postgres,
    Service(ServiceName),
}

/// One process, alone on its host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) role: Role,
    /// Among those of its role, from 0.
    pub(crate) replica: usize,
    pub(crate) host: Host,
}

pub(crate) fn members() -> Vec<Member> {
    let services = ServiceName::ALL.iter().map(|&service| (Role::Service(service), REPLICAS));
    let roles = [(Role::Nats, NATS_NODES), (Role::Postgres, 1)].into_iter().chain(services);
    let all = roles.flat_map(|(role, count)| (0..count).map(move |replica| (role, replica)));
    all.zip(0..).map(|((role, replica), host)| Member { role, replica, host: Host(host) }).collect()
}

impl Member {
    /// Those who hold state or run effects are struck more often.
    fn weight(&self) -> u32 {
        match self.role {
            Role::Nats | Role::Postgres | Role::Service(ServiceName::Tools) => 4,
            Role::Service(ServiceName::Session | ServiceName::Receipts) => 3,
            Role::Service(_) => 1,
        }
    }

    fn talks_to(&self, other: &Self) -> bool {
        match (self.role, other.role) {
            (Role::Service(_), Role::Service(_)) | (Role::Nats, Role::Postgres) | (Role::Postgres, Role::Nats) => false,
            _ => self != other,
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.role {
            Role::Nats => write!(f, "nats-{}", self.replica + 1),
            Role::Postgres => f.write_str("postgres"),
            Role::Service(service) => write!(f, "{service}-{}", self.replica + 1),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Harm {
    /// SIGKILL, then a new process.
    Kill,
    /// SIGSTOP, then SIGCONT.
    Pause,
    Partition {
        from: Vec<Member>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) victim: Member,
    pub(crate) harm: Harm,
    /// From the start of its round's burst of tasks.
    pub(crate) after: Duration,
    pub(crate) lasts: Duration,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { victim, lasts, .. } = self;
        match &self.harm {
            Harm::Kill => write!(f, "kill {victim}, and start it after {lasts:.1?}"),
            Harm::Pause => write!(f, "pause {victim} for {lasts:.1?}"),
            Harm::Partition { from } if from.len() > NATS_NODES => {
                write!(f, "cut {victim} off from {} hosts for {lasts:.1?}", from.len())
            }
            Harm::Partition { from } => {
                let names: Vec<_> = from.iter().map(Member::to_string).collect();
                write!(f, "cut {victim} off from {} for {lasts:.1?}", names.join(", "))
            }
        }
    }
}

/// The three harms take turns, and the one in the middle of the run kills PostgreSQL.
pub(crate) fn faults(count: usize, members: &[Member], random: &mut impl Rng) -> Vec<Fault> {
    let fault = |index: usize| {
        let mut victim = *members.choose_weighted(random, Member::weight).expect("a cluster has members");
        let harm = match index % 3 {
            _ if index == count / 2 => {
                victim = members[NATS_NODES];
                Harm::Kill
            }
            0 => Harm::Kill,
            1 => Harm::Pause,
            _ => {
                let peers: Vec<_> = members.iter().copied().filter(|peer| victim.talks_to(peer)).collect();
                let size = if random.random() { peers.len() } else { random.random_range(1..peers.len()) };
                Harm::Partition { from: peers.sample(random, size).copied().collect() }
            }
        };
        // Leases and unacknowledged messages lapse after 3 s, so pauses and partitions fall on both sides of that.
        let lasts = if harm == Harm::Kill { 100..3000 } else { 500..8000 };
        let [after, lasts] = [50..900, lasts].map(|millis| Duration::from_millis(random.random_range(millis)));
        Fault { victim, harm, after, lasts }
    };
    (0..count).map(fault).collect()
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn a_seed_fixes_the_faults_and_postgres_is_always_killed() {
        let of = |seed| faults(10, &members(), &mut StdRng::seed_from_u64(seed));
        for seed in 0..50 {
            assert_eq!(of(seed), of(seed));
            assert_ne!(of(seed), of(seed + 1));
            assert!(of(seed).iter().any(|fault| fault.victim.role == Role::Postgres && fault.harm == Harm::Kill));
        }
    }
}
