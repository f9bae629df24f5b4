//! How many wait for tasks or follow sessions here. Each costs memory, and each asks again now and then.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use schemas::OrgId;

/// Between any two members' questions, on average.
const SPACING: Duration = Duration::from_millis(4);

#[derive(Clone, Default)]
pub(crate) struct Crowd(Arc<Mutex<Count>>);

#[derive(Default)]
struct Count {
    all: u32,
    by_org: HashMap<OrgId, u32>,
}

/// Counted until it is dropped.
pub(crate) struct Member {
    crowd: Crowd,
    org: OrgId,
}

impl Crowd {
    fn count(&self) -> MutexGuard<'_, Count> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn join(&self, org: &OrgId) -> Member {
        let mut count = self.count();
        count.all += 1;
        *count.by_org.entry(org.clone()).or_default() += 1;
        Member { crowd: self.clone(), org: org.clone() }
    }

    pub(crate) fn of(&self, org: &OrgId) -> u32 {
        self.count().by_org.get(org).copied().unwrap_or_default()
    }
}

impl Member {
    /// How long to wait before asking for what a lost announcement would have said. It grows with the crowd, whose
    /// questions would otherwise take the time of the work that it waits for.
    pub(crate) fn pause(&self, usual: Duration) -> Duration {
        usual.max(SPACING * self.crowd.count().all)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut count = self.crowd.count();
        count.all -= 1;
        count.by_org.entry(self.org.clone()).and_modify(|members| *members -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_asks_no_more_often_for_being_large_and_each_organisation_is_counted_apart() {
        let (crowd, second) = (Crowd::default(), Duration::from_secs(1));
        let [few, many] = ["few", "many"].map(|org| org.parse::<OrgId>().unwrap());
        let (one, others) = (crowd.join(&few), Vec::from_iter((1..5000).map(|_| crowd.join(&many))));
        assert_eq!((crowd.of(&few), crowd.of(&many), one.pause(second)), (1, 4999, 20 * second));
        drop(others);
        assert_eq!((crowd.of(&many), one.pause(second)), (0, second));
    }
}
