//! Jobs that wait on other people's servers. They run side by side, and one organisation's slow ones hold up no other's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bus::Bus;
use kit::chore::Chore;
use schemas::{OrgId, Problem};

const SIZE: usize = 128;
/// An organisation with this many in hand is given no more, and no more than this are claimed at once.
const SHARE: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Crew {
    pub(crate) chore: Chore,
    /// The organisation of each job in hand.
    hands: Arc<Mutex<Vec<OrgId>>>,
}

/// Which jobs may be claimed.
pub(crate) struct Room {
    pub(crate) count: usize,
    pub(crate) but_for: Vec<OrgId>,
}

impl Crew {
    fn hands(&self) -> MutexGuard<'_, Vec<OrgId>> {
        self.hands.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn room(&self) -> Option<Room> {
        let mut hands = self.hands();
        hands.sort();
        let but_for =
            hands.chunk_by(OrgId::eq).filter(|jobs| jobs.len() >= SHARE).map(|jobs| jobs[0].clone()).collect();
        (hands.len() < SIZE).then_some(Room { count: SHARE, but_for })
    }

    /// A job that fails, or is cut off, is claimed again when its lease ends.
    pub(crate) fn put(&self, bus: &Bus, org: OrgId, job: impl Future<Output = Result<(), Problem>> + Send + 'static) {
        let (crew, stopping) = (self.clone(), bus.stopping().clone());
        self.hands().push(org.clone());
        bus.spawn(async move {
            if let Some(Err(problem)) = stopping.run_until_cancelled(job).await {
                tracing::warn!(%problem, "a job will be tried again");
            }
            let mut hands = crew.hands();
            if let Some(place) = hands.iter().position(|other| *other == org) {
                hands.swap_remove(place);
            }
            crew.chore.nudge();
        });
    }
}
