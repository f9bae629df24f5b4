//! A service's copy of the safeguards, and its reports to the breakers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bus::Bus;
use kit::cache::Cache;
use schemas::{
    Context, OrgId, Problem,
    containment::{GetSafeguards, ReportSignal},
    policy::{PolicyFinding, Setting},
};

use crate::{Guard, Subject};

/// No copy is used for longer. `permissions` waits this out before it confirms a change, so none goes unheeded.
pub const LIFETIME: Duration = Duration::from_millis(500);
/// How often running work looks for a halt.
const GLANCE: Duration = Duration::from_millis(300);
/// Covers a restart of `permissions`.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Guards {
    bus: Bus,
    current: Cache<OrgId, Arc<Guard>>,
    /// Spares the transfer and the compiling while the epoch stays.
    latest: Mutex<HashMap<OrgId, Arc<Guard>>>,
}

impl Guards {
    pub fn new(bus: Bus) -> Self {
        Self { bus, current: Cache::new(LIFETIME), latest: Mutex::default() }
    }

    /// Fails while `permissions` is away, so that nothing goes on unguarded.
    pub async fn of(&self, org: &OrgId) -> Result<Arc<Guard>, Problem> {
        bus::retry(PATIENCE, || self.current.get(org, || self.load(org))).await.map(Arc::unwrap_or_clone)
    }

    /// Returns only once running work must stop.
    pub async fn halted(&self, org: &OrgId, setting: &Setting, subject: Subject<'_>) -> PolicyFinding {
        loop {
            tokio::time::sleep(GLANCE).await;
            if let Some(halt) = Box::pin(self.of(org)).await.ok().and_then(|guard| guard.halt(setting, subject)) {
                return halt;
            }
        }
    }

    pub async fn report(&self, context: &Context, report: &ReportSignal) -> Result<(), Problem> {
        self.bus.call(&context.without_access(), report, PATIENCE).await
    }

    /// For work that is done, whose result must not be lost with its report.
    pub async fn mention(&self, context: &Context, report: &ReportSignal) {
        if let Err(problem) = self.report(context, report).await {
            tracing::warn!(%problem, key = report.key, "a signal did not reach the breakers");
        }
    }

    async fn load(&self, org: &OrgId) -> Result<Arc<Guard>, Problem> {
        let known = self.latest().get(org).cloned();
        let request = GetSafeguards { known_epoch: known.as_ref().map(|guard| guard.safeguards().epoch) };
        let Some(changed) = self.bus.call(&Context::system(org.clone()), &request, Duration::ZERO).await? else {
            return known.ok_or_else(|| Problem::internal("`permissions` sent no safeguards"));
        };
        let guard = Arc::new(Guard::new(changed)?);
        self.latest().insert(org.clone(), guard.clone());
        Ok(guard)
    }

    fn latest(&self) -> MutexGuard<'_, HashMap<OrgId, Arc<Guard>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
