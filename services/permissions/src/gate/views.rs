//! The rules as they apply to one place's catalogue. Each replica keeps them for a moment.

use std::{collections::HashSet, sync::Arc, time::Duration};

use schemas::{
    CallId, Context, Problem,
    outside::{GetOutsideTool, is_outside},
    tools::GetCatalogue,
};

use super::{Gate, PATIENCE};
use crate::policy::Policy;

/// All that it takes to allow a call by its tier, with no query.
pub(crate) struct View {
    pub(crate) policy: Policy,
    /// The calls that have a request although this policy may allow them, because another policy made it.
    pub(super) held_by_another: HashSet<CallId>,
}

impl Gate {
    pub(crate) async fn view(&self, context: &Context, patience: Duration) -> Result<Arc<View>, Problem> {
        let load = || async {
            let context = &context.without_access();
            let catalogue = self.bus.call(context, &GetCatalogue {}, Duration::ZERO).await?;
            let policy = Policy::new(context.org.clone(), self.rules.clone(), catalogue);
            let held_by_another = self.store(context).held_by_another(&policy.digest()).await?;
            Ok(View { policy, held_by_another })
        };
        // Retried outside the cache, so that an impatient caller never queues behind a patient one.
        let place = context.place();
        bus::retry(patience, || self.views.get(&place, load)).await
    }

    /// With every tool that the API has listed by now.
    pub(crate) async fn fresh_view(&self, context: &Context, patience: Duration) -> Result<Arc<View>, Problem> {
        self.views.forget(&context.place());
        self.view(context, patience).await
    }

    pub(crate) async fn patient_view(&self, context: &Context) -> Result<Arc<View>, Problem> {
        self.view(context, PATIENCE).await
    }

    /// One that has `tool` as it is now. Outside tools come and change at any time, and a ruling on an old definition
    /// would deny a sound call for good, or give leave that the ledger then refuses.
    pub(crate) async fn view_with(&self, context: &Context, tool: &str) -> Result<Arc<View>, Problem> {
        let view = self.patient_view(context).await?;
        if !is_outside(tool) {
            return Ok(view);
        }
        let current = self.bus.call(&context.without_access(), &GetOutsideTool { name: tool.into() }, PATIENCE).await?;
        if view.policy.spec(tool) == current.as_ref() {
            return Ok(view);
        }
        self.fresh_view(context, PATIENCE).await
    }
}
