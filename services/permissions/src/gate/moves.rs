//! A request for leave names its call's directory. One from before a restore stays good where that has moved to.

use kit::config::Tools;
use schemas::{Context, OrgId, call::ToolCall};

use super::Gate;
use crate::{
    policy::{Assessment, Policy},
    store::Case,
};

impl Gate {
    pub(super) fn rebind(
        &self,
        case: &mut Case,
        context: &Context,
        policy: &Policy,
        call: &ToolCall,
        now: &Assessment,
    ) {
        let place = context.place();
        let restores = self.restores.iter().filter(|restore| case.created_at <= restore.at);
        let mut former = restores.map(|restore| match &place {
            (org, None) if *org == OrgId::default() => restore.origin.root.clone(),
            _ => restore.origin.tenants.join(Tools::tenant_root(&place)),
        });
        let asked = Some(case.question.fingerprint);
        if former.any(|directory| policy.fingerprint_in(&directory.to_string_lossy(), call) == asked) {
            case.question.fingerprint = now.fingerprint;
        }
    }
}
