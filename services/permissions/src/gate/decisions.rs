//! A person's decision. An edit is checked by its tool and assessed by the policy before anything is stored.

use schemas::{
    ApprovalId, Context, Problem, Timestamp,
    permissions::{Approval, Choice, EditPreview, PreviewEdit, ResolveApproval},
    tools::{Preview, PreviewCall},
};
use serde_json::Value;

use super::{Gate, PATIENCE};
use crate::{
    approvals::{
        self,
        edits::{self, Checked},
    },
    store::Content,
};

impl Gate {
    /// Returns the approval of the call that now stands.
    pub(crate) async fn resolve(&self, context: &Context, request: &ResolveApproval) -> Result<Approval, Problem> {
        let store = self.store(context);
        match edits::proposed(&store, request).await? {
            Some(arguments) => {
                let checked = self.check(context, &request.id, arguments).await?;
                edits::store(&store, context, request, checked, Timestamp::now(), self.approval_lifetime).await?;
            }
            None => approvals::resolve(&store, context, request, Timestamp::now()).await?,
        }
        self.outbox.flush();
        let approval = approvals::get(&store, &request.id, Timestamp::now()).await?;
        match &approval.replaced_by {
            Some(replacement) => approvals::get(&store, replacement, Timestamp::now()).await,
            None => Ok(approval),
        }
    }

    pub(crate) async fn preview(&self, context: &Context, edit: &PreviewEdit) -> Result<EditPreview, Problem> {
        let Checked { assessment, content, .. } = self.check(context, &edit.id, &edit.arguments).await?;
        let Content { summary, diff, .. } = content;
        Ok(EditPreview { tier: assessment.tier, reason: assessment.ruling.reason, summary, diff })
    }

    async fn check(&self, context: &Context, id: &ApprovalId, arguments: &Value) -> Result<Checked, Problem> {
        let case = edits::editable(&self.store(context), id, Timestamp::now()).await?;
        // A preview reads the requester's files, so it is only for someone who could then make the edit.
        case.question.require_standing(context, Choice::Once, true)?;
        let tool = case.question.tool;
        let context =
            &Context { workspace: case.workspace, ..Context::new(context.org.clone(), case.question.requester) };
        if !arguments.is_object() {
            return Err(Problem::invalid("`arguments` must be an object"));
        }
        let view = self.view_with(context, &tool).await?;
        let (assessment, _) = self.assess(context, &view.policy, &tool, arguments).await?;
        let call = PreviewCall { tool, arguments: arguments.clone() };
        match self.bus.call(context, &call, PATIENCE).await? {
            Preview::Valid { summary, diff } => {
                let content = Content { arguments: call.arguments, summary, diff };
                Ok(Checked { assessment, policy: view.policy.digest(), content })
            }
            Preview::Invalid { reason } => Err(Problem::invalid(format!("the edited call could not run: {reason}"))),
        }
    }
}
