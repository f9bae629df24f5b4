//! When to give up on a silent child, and how long to wait before starting the next.

use std::time::Duration;

use crate::process::Condition;

/// Silence is counted in the supervisor's own ticks, not read from a clock, so a pause that it shares counts as one.
pub(super) const TICK: Duration = Duration::from_millis(500);

/// Shorter than a caller waits before it asks again, so that the second request finds the replacement.
const SILENT: Duration = Duration::from_secs(2);
/// A loaded machine or a slow disk is no fault of the child, and a replacement would fare no better.
const SILENT_BUT_BUSY: Duration = Duration::from_secs(30);
/// Recovering streams or migrating a store can take long.
const STARTING: Duration = Duration::from_secs(600);

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// A child that lasted this long was not in a crash loop.
const SETTLED: Duration = Duration::from_secs(5);

/// The time since a child's last sign of life.
#[derive(Debug, Default)]
pub(super) struct Silence {
    total: Duration,
    unexplained: Duration,
}

impl Silence {
    /// Counts one silent tick, and says whether the child should now be replaced.
    pub(super) fn is_too_long_after(&mut self, condition: Condition, ready: bool) -> bool {
        self.total += TICK;
        let explained = condition == Condition::Busy || (!ready && condition == Condition::Waiting);
        if !explained {
            self.unexplained += TICK;
        }
        self.unexplained >= SILENT || self.total >= if ready { SILENT_BUT_BUSY } else { STARTING }
    }
}

#[derive(Debug, Default)]
pub(super) struct Backoff {
    next: Duration,
}

impl Backoff {
    /// The wait after a child that ran for `lifetime`. A single fault costs none.
    pub(super) fn after(&mut self, lifetime: Duration) -> Duration {
        let delay = if lifetime >= SETTLED { Duration::ZERO } else { self.next };
        self.next = (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tolerated(condition: Condition, ready: bool) -> Duration {
        let mut silence = Silence::default();
        while !silence.is_too_long_after(condition, ready) {}
        silence.total
    }

    #[test]
    fn silence_is_tolerated_for_longer_when_it_has_a_reason() {
        assert_eq!(tolerated(Condition::Stopped, true), SILENT);
        assert_eq!(tolerated(Condition::Waiting, true), SILENT);
        assert_eq!(tolerated(Condition::Busy, true), SILENT_BUT_BUSY);
        assert_eq!(tolerated(Condition::Stopped, false), SILENT);
        assert_eq!(tolerated(Condition::Waiting, false), STARTING);
    }

    #[test]
    fn a_crash_loop_slows_down_and_a_settled_child_starts_afresh() {
        let mut backoff = Backoff::default();
        let delays = [(); 9].map(|()| backoff.after(Duration::ZERO).as_millis());
        assert_eq!(delays, [0, 50, 100, 200, 400, 800, 1600, 2000, 2000]);
        assert_eq!(backoff.after(SETTLED), Duration::ZERO);
        assert_eq!(backoff.after(Duration::ZERO), FIRST_DELAY);
    }
}
