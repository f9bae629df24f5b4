//! A failing model is rested, and then probed by one real call at a time.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use schemas::models::{Health, Outage};

/// Each failed probe doubles the rest, up to this many times the first.
const LONGEST_MULTIPLE: u32 = 10;
/// However long a pause the provider asks for, it is probed this often.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);

pub(crate) struct Rest {
    first: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_answered: bool,
    spell: Option<Spell>,
    is_probed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Spell {
    pub outage: Outage,
    pub until: Instant,
    since: Instant,
    multiple: u32,
}

/// Leave to call a model first. While a probe's lives, no other is given.
pub(crate) struct Pass<'a>(Option<&'a Rest>);

impl Rest {
    pub(crate) fn new(first: Duration) -> Self {
        Self { first, state: Mutex::default() }
    }

    pub(crate) fn pass(&self, now: Instant) -> Result<Pass<'_>, Outage> {
        let mut state = self.state();
        match state.spell {
            None => Ok(Pass(None)),
            Some(spell) if now < spell.until || state.is_probed => Err(spell.outage),
            Some(_) => {
                state.is_probed = true;
                Ok(Pass(Some(self)))
            }
        }
    }

    /// The provider dealt with a request that was sent at `began`. Says whether that ended a rest.
    pub(crate) fn answered(&self, began: Instant) -> bool {
        let mut state = self.state();
        state.has_answered = true;
        // A long reply that began before the trouble says nothing of now.
        state.spell.take_if(|spell| began >= spell.since).is_some()
    }

    /// Returns the length of the rest, if this begins one. Calls that fail together count once.
    pub(crate) fn failed(
        &self,
        outage: Outage,
        asked: Option<Duration>,
        began: Instant,
        now: Instant,
    ) -> Option<Duration> {
        let mut state = self.state();
        let asked = asked.map(|asked| asked.min(LONGEST_ASKED));
        if let Some(spell) = state.spell.as_mut().filter(|spell| began < spell.until) {
            spell.until = spell.until.max(now + asked.unwrap_or_default());
            return None;
        }
        let multiple = state.spell.map_or(1, |spell| (spell.multiple * 2).min(LONGEST_MULTIPLE));
        let length = asked.unwrap_or(self.first * multiple);
        state.spell = Some(Spell { outage, until: now + length, since: now, multiple });
        Some(length)
    }

    pub(crate) fn health(&self, now: Instant) -> (Health, Option<Spell>) {
        let state = self.state();
        let health = match state.spell {
            Some(spell) if now < spell.until => Health::Resting,
            Some(_) => Health::Probing,
            None if state.has_answered => Health::Healthy,
            None => Health::Untried,
        };
        (health, state.spell)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pass<'_> {
    pub(crate) fn is_probe(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if let Some(rest) = self.0 {
            rest.state().is_probed = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> (Rest, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        (Rest::new(Duration::from_secs(30)), move |seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn one_call_at_a_time_probes_once_the_rest_is_over() {
        let (rest, at) = clock();
        rest.failed(Outage::TimedOut, None, at(0), at(10));
        assert_eq!(rest.pass(at(39)).err(), Some(Outage::TimedOut));
        let abandoned = rest.pass(at(40)).unwrap();
        assert!(abandoned.is_probe() && rest.pass(at(41)).is_err());
        drop(abandoned);
        let probe = rest.pass(at(42)).unwrap();
        assert!(probe.is_probe() && rest.answered(at(42)));
        assert_eq!(rest.health(at(43)).0, Health::Healthy);
        assert!(!rest.pass(at(43)).unwrap().is_probe());
    }

    #[test]
    fn failed_probes_lengthen_the_rest_and_stragglers_change_nothing() {
        let (rest, at) = clock();
        let fail = |began, now| rest.failed(Outage::ServerError, None, at(began), at(now)).map(|rest| rest.as_secs());
        assert_eq!([fail(0, 1), fail(0, 2), fail(0, 100)], [Some(30), None, None]);
        assert!(!rest.answered(at(0)));
        assert_eq!([1000, 2000, 3000, 4000, 5000].map(|now| fail(now, now).unwrap()), [60, 120, 240, 300, 300]);
    }

    #[test]
    fn a_pause_that_was_asked_for_is_the_rest_up_to_an_hour() {
        for (asked, length) in [(2, 2), (600, 600), (u64::MAX, 3600)] {
            let (rest, at) = clock();
            rest.failed(Outage::RateLimited, Some(Duration::from_secs(asked)), at(0), at(0));
            assert_eq!([length - 1, length].map(|now| rest.health(at(now)).0), [Health::Resting, Health::Probing]);
        }
    }
}
