//! Who goes next, and when. Organisations take turns, and each one's calls go in the order that they came.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    num::NonZeroU32,
    time::{Duration, Instant},
};

use schemas::OrgId;

use super::Limits;

pub(super) const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Go,
    /// For another call to go or to end.
    Wait,
    WaitUntil(Instant),
}

/// `W` wakes a waiting call.
pub(super) struct Queue<W> {
    pub limits: Limits,
    lines: HashMap<OrgId, Line<W>>,
    tickets: u64,
    in_flight: u64,
    /// The `served` of the line that went last. A line that was idle starts here, so idleness earns no credit.
    front: u64,
    requests: Window,
    tokens: Window,
}

struct Line<W> {
    /// Each call's tokens, by ticket.
    waiting: BTreeMap<u64, (u64, W)>,
    /// In tokens where those are limited, or else in calls.
    served: u64,
}

impl<W> Queue<W> {
    pub(super) fn new(limits: Limits) -> Self {
        let (requests, tokens) = Default::default();
        Self { limits, lines: HashMap::new(), tickets: 0, in_flight: 0, front: 0, requests, tokens }
    }

    pub(super) fn join(&mut self, org: &OrgId, tokens: u64, waker: W) -> u64 {
        let line = self.lines.entry(org.clone()).or_insert_with(|| Line { waiting: BTreeMap::new(), served: 0 });
        self.tickets += 1;
        line.served = line.served.max(self.front);
        line.waiting.insert(self.tickets, (tokens, waker));
        self.tickets
    }

    pub(super) fn admit(&mut self, ticket: u64, now: Instant) -> Verdict {
        let next = self.lines.values_mut().filter_map(|line| Some((line.place()?, line))).min_by_key(|next| next.0);
        let has_room = self.limits.calls.is_none_or(|calls| self.in_flight < calls.get().into());
        let Some((_, line)) = next.filter(|((_, first), _)| *first == ticket && has_room) else { return Verdict::Wait };
        let tokens = line.waiting[&ticket].0;
        let opens =
            self.requests.opens(self.limits.requests, 1, now).max(self.tokens.opens(self.limits.tokens, tokens, now));
        if let Some(then) = opens {
            return Verdict::WaitUntil(then);
        }
        line.waiting.remove(&ticket);
        self.front = line.served;
        line.served += if self.limits.tokens.is_some() { tokens.max(1) } else { 1 };
        self.in_flight += 1;
        self.requests.add(1, now);
        self.tokens.add(tokens, now);
        Verdict::Go
    }

    /// A call has ended, or has stopped waiting.
    pub(super) fn leave(&mut self, org: &OrgId, ticket: u64) {
        if self.lines.get_mut(org).and_then(|line| line.waiting.remove(&ticket)).is_none() {
            self.in_flight -= 1;
        }
        let is_idle = self.in_flight == 0 && self.waiting() == 0;
        self.lines.retain(|_, line| !is_idle && (!line.waiting.is_empty() || line.served > self.front));
    }

    pub(super) fn charge(&mut self, tokens: u64, now: Instant) {
        self.tokens.add(tokens, now);
    }

    pub(super) fn head(&self) -> Option<&W> {
        let line = self.lines.values().filter(|line| !line.waiting.is_empty()).min_by_key(|line| line.place())?;
        line.waiting.values().next().map(|(_, waker)| waker)
    }

    pub(super) fn waiting(&self) -> usize {
        self.lines.values().map(|line| line.waiting.len()).sum()
    }
}

impl<W> Line<W> {
    /// The least goes first. It ends with the ticket of the line's first call.
    fn place(&self) -> Option<(u64, u64)> {
        Some((self.served, *self.waiting.keys().next()?))
    }
}

/// What was used in the last minute. A token bucket would let twice the limit through in a minute that follows a lull.
#[derive(Default)]
struct Window {
    entries: VecDeque<(Instant, u64)>,
    sum: u64,
}

impl Window {
    fn add(&mut self, amount: u64, now: Instant) {
        self.entries.push_back((now + MINUTE, amount));
        self.sum += amount;
    }

    /// When to ask again, if there is no room for `amount` now. More than the whole limit needs an empty minute.
    fn opens(&mut self, limit: Option<NonZeroU32>, amount: u64, now: Instant) -> Option<Instant> {
        while let Some((_, old)) = self.entries.pop_front_if(|(lapses, _)| *lapses <= now) {
            self.sum -= old;
        }
        let is_full = self.sum + amount > limit?.get().into();
        self.entries.front().filter(|_| is_full).map(|(lapses, _)| *lapses)
    }
}
