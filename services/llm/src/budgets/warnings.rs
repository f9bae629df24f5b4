//! The warning that a budget is nearly spent: one line in the log for each period, and a gauge until it resets.

use std::sync::Arc;

use kit::metrics::sample;
use schemas::{
    Context, Problem, Timestamp,
    budgets::{Period, Scope, Source, WARNING_PERCENT},
    catalogue::{metrics::BUDGET_WARNINGS, readings::Sample},
};

use super::Budgets;
use crate::store::Payer;

impl Budgets {
    /// A warning that is missed here is given after the next call.
    pub(super) async fn warn(self: Arc<Self>, payer: Payer) {
        if let Err(problem) = self.warn_at(&payer, Timestamp::now()).await {
            tracing::debug!(%problem, "the budgets could not be checked for warnings");
        }
    }

    pub(super) async fn warn_at(&self, payer: &Payer, now: Timestamp) -> Result<(), Problem> {
        let context = Context::system(payer.org.clone());
        let ledger = self.store.of(&context);
        for cap in self.caps(payer).await? {
            let spent = ledger.balance(&cap.terms, &cap.subject, now).await?.spent;
            let (_, until) = cap.terms.period.unwrap_or(Period::Day).around(now);
            if cap.terms.warns_at(spent) && ledger.note_warning(&cap, until, now).await? {
                let (budget, spent) = (cap.describe(), cap.terms.limit.with_units(spent));
                tracing::warn!(org = %payer.org, "{budget} has reached {WARNING_PERCENT}%, with {spent} spent");
            }
        }
        Ok(())
    }

    pub(super) async fn count_warnings(&self) -> Result<Vec<Sample>, Problem> {
        let mut warnings = self.store.warnings(Timestamp::now()).await?;
        warnings.retain(|(rule, _)| rule.source == Source::Api || self.configured.contains(rule));
        let count = |scope: Scope| {
            let subjects: u32 = warnings.iter().filter(|(rule, _)| rule.terms.scope == scope).map(|(_, n)| n).sum();
            sample(BUDGET_WARNINGS, [scope.into()], subjects.into())
        };
        Ok([Scope::Org, Scope::Person, Scope::Agent, Scope::Task].map(count).into())
    }
}
