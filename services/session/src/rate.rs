//! Tasks a minute for each organisation, as this replica counts them.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, clock::Clock};
use schemas::{Code, OrgId, Problem};

pub(crate) struct RateLimit {
    usual: NonZeroU32,
    meters: Mutex<HashMap<OrgId, Meter>>,
}

struct Meter {
    limiter: DefaultDirectRateLimiter,
    quota: Option<NonZeroU32>,
}

impl RateLimit {
    pub(crate) fn per_minute(usual: NonZeroU32) -> Self {
        Self { usual, meters: Mutex::default() }
    }

    /// A change starts the count afresh.
    pub(crate) fn set(&self, org: &OrgId, quota: Option<NonZeroU32>) {
        let mut meters = self.meters();
        if meters.get(org).and_then(|meter| meter.quota) != quota {
            meters.insert(org.clone(), self.meter(quota));
        }
    }

    /// Counts one task, or says how long it must wait.
    pub(crate) fn take(&self, org: &OrgId) -> Result<(), Duration> {
        let mut meters = self.meters();
        let Meter { limiter, .. } = meters.entry(org.clone()).or_insert_with(|| self.meter(None));
        limiter.check().map_err(|refusal| refusal.wait_time_from(limiter.clock().now()))
    }

    pub(crate) fn refusal(&self, org: &OrgId, wait: Duration) -> Problem {
        let detail = match self.meters().get(org).and_then(|meter| meter.quota) {
            Some(quota) => format!("more than {quota} tasks a minute; the installation's owner sets that quota"),
            None => format!("more than {} tasks a minute; `limits.tasks_per_minute` raises that", self.usual),
        };
        Problem::new(Code::RateLimited, detail).retry_after(wait)
    }

    fn meter(&self, quota: Option<NonZeroU32>) -> Meter {
        Meter { limiter: DefaultDirectRateLimiter::direct(Quota::per_minute(quota.unwrap_or(self.usual))), quota }
    }

    fn meters(&self) -> MutexGuard<'_, HashMap<OrgId, Meter>> {
        self.meters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
