//! Which stream holds a session's log. A log stays in the partition where it began, so none is ever moved.

use serde::{Deserialize, Serialize};

use crate::{Digest, SessionId, subject::SESSIONS_STREAM};

const MOST: u8 = 16;
/// A position in a log is a sequence of its partition's stream, beneath the partition's number.
const SEQUENCE_BITS: u32 = 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition(u8);

impl Partition {
    pub const FIRST: Self = Self(0);

    /// Every one that an installation could have.
    pub fn possible() -> impl Iterator<Item = Self> {
        (0..MOST).map(Self)
    }

    pub fn is_stream(name: &str) -> bool {
        Self::possible().any(|partition| partition.stream() == name)
    }

    /// The partition of a position, and the sequence within it.
    pub fn at(position: u64) -> (Self, u64) {
        (Self((position >> SEQUENCE_BITS) as u8), position & ((1 << SEQUENCE_BITS) - 1))
    }

    pub fn position(self, sequence: u64) -> u64 {
        (u64::from(self.0) << SEQUENCE_BITS) | sequence
    }

    pub fn stream(self) -> String {
        if self == Self::FIRST { SESSIONS_STREAM.into() } else { format!("{SESSIONS_STREAM}_{}", self.0) }
    }

    /// Of one session's log or, given a wildcard, of all.
    pub fn subject(self, session: impl std::fmt::Display) -> String {
        if self == Self::FIRST { format!("session.{session}") } else { format!("logs.{}.{session}", self.0) }
    }
}

/// Over how many streams new logs are spread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Partitions(u8);

impl Default for Partitions {
    fn default() -> Self {
        Self(1)
    }
}

impl TryFrom<i64> for Partitions {
    type Error = String;

    fn try_from(count: i64) -> Result<Self, String> {
        let allowed = u8::try_from(count).ok().filter(|count| (1..=MOST).contains(count));
        allowed.map(Self).ok_or_else(|| format!("there can be 1 to {MOST} partitions, not {count}"))
    }
}

/// Each number of partitions that an installation has had, the present one last.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout(Vec<Partitions>);

impl Layout {
    pub fn new(count: Partitions) -> Self {
        Self(vec![count])
    }

    pub fn changed_to(&self, count: Partitions) -> Self {
        Self(self.0.iter().copied().filter(|&earlier| earlier != count).chain([count]).collect())
    }

    /// Every one that may hold a log.
    pub fn partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        (0..self.0.iter().map(|count| count.0).max().unwrap_or(1)).map(Partition)
    }

    /// Where the session's log would begin now, and then the other places where it may have begun.
    pub fn homes(&self, session: &SessionId) -> Vec<Partition> {
        let [high, low, ..] = *Digest::of(session.as_str()).as_bytes();
        let mut homes = Vec::new();
        for count in self.0.iter().rev() {
            let home = Partition((u16::from_be_bytes([high, low]) % u16::from(count.0)) as u8);
            if !homes.contains(&home) {
                homes.push(home);
            }
        }
        homes
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Stored logs are found by this sum, so it can never change.
    #[test]
    fn a_home_is_the_start_of_the_ids_digest_modulo_the_count() {
        // SHA-256 of `abc` starts with ba78.
        let home = |count| Layout::new(Partitions(count)).homes(&"abc".parse().unwrap());
        assert_eq!([1, 5, 7, 16].map(home), [0, 1, 3, 8].map(|number| vec![Partition(number)]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_change_loses_a_log(id in "[a-z0-9]{1,20}", counts in vec(1..=MOST, 1..8)) {
            let (id, mut layout) = (id.parse().unwrap(), Layout::new(Partitions::default()));
            let mut begun = layout.homes(&id);
            for count in counts.into_iter().map(Partitions) {
                layout = layout.changed_to(count);
                let homes = layout.homes(&id);
                prop_assert_eq!(homes[0], Layout::new(count).homes(&id)[0]);
                begun.push(homes[0]);
                prop_assert!(begun.iter().all(|home| homes.contains(home) && layout.partitions().any(|it| it == *home)));
            }
        }

        #[test]
        fn a_position_names_its_partition_and_sequence(number in 0..MOST, sequence in 0..1u64 << SEQUENCE_BITS) {
            prop_assert_eq!(Partition::at(Partition(number).position(sequence)), (Partition(number), sequence));
        }
    }
}
