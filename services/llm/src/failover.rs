//! The order of one call's attempts. Each model that is awake is tried in turn, then each that is resting, and then
//! they take their retries, whichever is due first.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use schemas::{
    Problem,
    models::{Outage, PassedOver},
};

use crate::{
    failure::{Failure, Kind},
    models::Model,
    rest::Pass,
};

pub(crate) struct Failover<'a> {
    candidates: Vec<Candidate<'a>>,
    /// The one that was last handed out.
    current: usize,
    began: Instant,
    /// Held while the current one has not been given up for the next.
    pass: Option<Pass<'a>>,
}

struct Candidate<'a> {
    model: &'a Model,
    failures: u16,
    /// When it may be tried next, if ever.
    due: Option<Instant>,
    failure: Option<Failure>,
    outage: Option<Outage>,
}

impl<'a> Failover<'a> {
    pub(crate) fn new(models: Vec<&'a Model>, now: Instant) -> Self {
        let candidate = |model| Candidate { model, failures: 0, due: Some(now), failure: None, outage: None };
        Self { candidates: models.into_iter().map(candidate).collect(), current: 0, began: now, pass: None }
    }

    /// The model to try, and how long to wait first.
    pub(crate) fn next(&mut self, now: Instant) -> Option<(&'a Model, Duration)> {
        if self.pass.is_none() {
            self.current = self.first_awake(now).or_else(|| self.first_due())?;
        }
        let candidate = &self.candidates[self.current];
        self.began = candidate.due?.max(now);
        Some((candidate.model, self.began - now))
    }

    /// Whether the current model was taken for awake, and another is yet to be tried.
    pub(crate) fn has_stand_in(&self) -> bool {
        self.pass.is_some() && self.candidates[self.current + 1..].iter().any(|it| it.failures == 0)
    }

    fn first_awake(&mut self, now: Instant) -> Option<usize> {
        for (index, candidate) in self.candidates.iter_mut().enumerate().filter(|(_, it)| it.failures == 0) {
            match candidate.model.rest.pass(now) {
                Ok(pass) => {
                    self.pass = Some(pass);
                    return Some(index);
                }
                Err(outage) => candidate.outage = Some(outage),
            }
        }
        None
    }

    /// A resting model is still tried when no other is left, so resting never fails a call that could have passed.
    fn first_due(&self) -> Option<usize> {
        self.candidates.iter().enumerate().filter_map(|(index, it)| Some((it.due?, index))).min().map(|due| due.1)
    }

    /// The current model's provider dealt with the request, if only to refuse it. Returns those that it stood in for.
    pub(crate) fn answered(self) -> Vec<PassedOver> {
        let model = self.candidates[self.current].model;
        if model.rest.answered(self.began) {
            tracing::info!(model = model.settings.name, "the model answers again");
        }
        let passed = |it: &Candidate| Some(PassedOver { model: it.model.settings.name.clone(), cause: it.outage? });
        self.candidates[..self.current].iter().filter_map(passed).collect()
    }

    /// Gives the current model up, through no fault of its provider's, unless it is the first choice.
    pub(crate) fn drop_stand_in(&mut self) -> bool {
        if self.current > 0 {
            let candidate = &mut self.candidates[self.current];
            (candidate.failures, candidate.due, self.pass) = (candidate.failures + 1, None, None);
        }
        self.current > 0
    }

    /// `jitter` is from 0 to 1.
    pub(crate) fn failed(&mut self, failure: Failure, outage: Outage, now: Instant, jitter: f64) {
        let candidate = &mut self.candidates[self.current];
        let model = candidate.model;
        let retry = u8::try_from(candidate.failures).ok().filter(|retry| *retry < model.settings.retries);
        candidate.due = retry.and_then(|retry| failure.pause(retry, jitter)).map(|pause| now + pause);
        candidate.failures += 1;
        // One dropped connection is not worth a move, which leaves the provider's cache of the prompt behind.
        let may_be_a_blip = candidate.failures == 1 && matches!(failure.kind, Kind::Broken | Kind::Unreachable);
        self.pass = self.pass.take().filter(|pass| may_be_a_blip && candidate.due.is_some() && !pass.is_probe());
        if self.pass.is_none()
            && let Some(rest) = model.rest.failed(outage, failure.asked(), self.began, now)
        {
            tracing::warn!(model = model.settings.name, ?rest, "resting the model: {failure}");
        }
        (candidate.failure, candidate.outage) = (Some(failure), Some(outage));
    }

    /// Once every model is given up. A rate limit comes first, since its task is parked and may yet be answered.
    pub(crate) fn problem(self) -> Problem {
        let named = |it: Candidate<'a>| Some((&it.model.settings.name, it.failure?));
        let failures: Vec<_> = self.candidates.into_iter().filter_map(named).collect();
        let urgency = |failure: &&Failure| (!matches!(failure.kind, Kind::Busy(_)), failure.asked());
        let Some(chief) = failures.iter().map(|(_, failure)| failure).min_by_key(urgency) else {
            return Problem::internal("a call was given up with no attempt");
        };
        if failures.len() == 1 {
            return chief.clone().into();
        }
        let each: Vec<_> = failures.iter().map(|(name, failure)| format!("[{name}] {failure}")).collect();
        Failure::new(chief.kind, format!("no model answered: {}", each.join(". "))).into()
    }
}
